//! Notices that a server has fallen silent.
//!
//! A statement may take any time, or wait for a lock. TCP notices a host that is gone, but neither a
//! frozen server nor a proxy that swallows what it gets. So a second connection asks.

use std::sync::Arc;
use std::time::Duration;

use lockgate_connector::{Error, Result};
use tokio::time::{sleep, timeout};

use super::{Settings, classify};

/// How long a call may take before the server is asked about it, and again.
const PROBE_INTERVAL: Duration = Duration::from_secs(10);
const PROBE_TIMEOUT: Duration = Duration::from_secs(8);
/// Once both ends have waited this long for each other, what was sent is lost.
const DEADLOCK_TIME: Duration = Duration::from_secs(30);

impl Settings {
    pub fn silent(&self) -> Error {
        Error::Transient(format!("{self:?} has stopped answering"))
    }
}

#[derive(Clone)]
pub(crate) struct SilenceWatch {
    settings: Arc<Settings>,
    /// The process of the session that makes all calls, if there is only one.
    backend: Option<i32>,
}

impl SilenceWatch {
    pub fn new(settings: &Settings, backend: Option<i32>) -> Self {
        Self { settings: Arc::new(settings.clone()), backend }
    }

    /// After an outage the sessions are to be dropped.
    pub async fn over<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        self.over_unless(|| false, call).await
    }

    /// Leaves the server alone while the call `is_idle`.
    pub async fn over_unless<T>(&self, is_idle: impl Fn() -> bool, call: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            outcome = call => outcome,
            () = self.silence(is_idle) => Err(self.settings.silent()),
        }
    }

    async fn silence(&self, is_idle: impl Fn() -> bool) {
        for probes in 1_u32.. {
            sleep(PROBE_INTERVAL).await;
            if is_idle() {
                continue;
            }
            match timeout(PROBE_TIMEOUT, Box::pin(self.is_at_work())).await {
                Err(_) => return,
                Ok(Ok(false)) if PROBE_INTERVAL * probes >= DEADLOCK_TIME => return,
                // A refusal, such as for too many connections, is an answer.
                Ok(_) => {}
            }
        }
    }

    async fn is_at_work(&self) -> Result<bool> {
        let probe = self.settings.session().await?;
        let Some(backend) = self.backend else { return Ok(true) };
        let at_work = "SELECT FROM pg_stat_activity WHERE pid = $1 \
            AND (wait_event = 'ClientRead' AND state_change < now() - make_interval(secs => $2)) IS NOT TRUE";
        Ok(probe.execute(at_work, &[&backend, &DEADLOCK_TIME.as_secs_f64()]).await.map_err(classify)? > 0)
    }
}
