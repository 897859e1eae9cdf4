//! A connection to the target: how it is set up, how it ends those of earlier tasks, and how it
//! notices that the server has fallen silent.

use std::sync::Arc;
use std::time::Duration;

use lockgate_connector::{Error, Result, SinkContext};
use sha2::{Digest, Sha256};
use tokio::time::{sleep, timeout};

use super::jdbc_url::Target;
use crate::connection::{APPLICATION_NAME, CONNECT_TIMEOUT, Session, Settings, classify};

/// A task that is cut off inside a transaction, and has no successor to end it, must not hold its locks
/// for ever; each statement must see what other tasks have committed; compiling costs more than any of
/// our statements; money has the database's own scale; and a commit has to be durable.
const SETUP: &str = "SET idle_in_transaction_session_timeout = '2min'; \
    SET default_transaction_isolation = 'read committed'; SET jit = off; SET lc_monetary TO DEFAULT; \
    SELECT set_config('synchronous_commit', 'local', false) WHERE current_setting('synchronous_commit') = 'off'";

/// How long a call may take before the server is asked about it, and again.
const PROBE_INTERVAL: Duration = Duration::from_secs(10);
const PROBE_TIMEOUT: Duration = Duration::from_secs(8);
/// Once both ends have waited this long for each other, what was sent is lost.
const DEADLOCK_TIME: Duration = Duration::from_secs(30);

/// With `task`, it first ends the sessions that could hold that task's partitions.
pub async fn open(target: &Target, task: Option<&SinkContext>) -> Result<(Session, SilenceWatch)> {
    let session = target.settings.session().await?;
    let set_up = async {
        session.batch_execute(SETUP).await.map_err(classify)?;
        // Before the URL's `role`, which may not signal the sessions of the user.
        if let Some(task) = task.filter(|_| !lockgate_failpoints::fencing_is_off()) {
            end_predecessors(&session, task).await?;
        }
        for (name, value) in &target.session_settings {
            let set = session.execute("SELECT set_config($1, $2, false)", &[name, value]).await;
            set.map_err(|error| classify(error).context(format_args!("cannot set {name} as connection.url asks")))?;
        }
        session.query_one("SELECT pg_backend_pid()", &[]).await.map_err(classify)
    };
    let backend = timeout(CONNECT_TIMEOUT, set_up).await.map_err(|_| silent(&target.settings))??.get(0);
    Ok((session, SilenceWatch { settings: Arc::new(target.settings.clone()), backend }))
}

/// It is the epoch that fences them. But one that is frozen inside a transaction would keep its locks.
async fn end_predecessors(session: &Session, task: &SinkContext) -> Result<()> {
    let digest = Sha256::new().chain_update(&task.log_id).chain_update("\0").chain_update(&task.connector).finalize();
    let family = format!("{APPLICATION_NAME} sink {} ", hex::encode(&digest[..12]));
    let (own, siblings) = (format!("{family}{}", task.share), format!("%/{}", task.share.count));
    session.execute("SELECT set_config('application_name', $1, false)", &[&own]).await.map_err(classify)?;
    let end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
        WHERE datname = current_database() AND usename = session_user AND pid <> pg_backend_pid() \
            AND starts_with(application_name, $1) AND (application_name = $2 OR application_name NOT LIKE $3)";
    match session.execute(end, &[&family, &own, &siblings]).await.map_err(classify) {
        Err(Error::Fatal(cause)) => {
            tracing::warn!("cannot end the sessions of earlier tasks, so this one may have to wait for them: {cause}");
            Ok(())
        }
        other => other.map(drop),
    }
}

fn silent(settings: &Settings) -> Error {
    Error::Transient(format!("{settings:?} has stopped answering"))
}

/// A statement may take any time, or wait for a lock. TCP notices a host that is gone, but neither a
/// frozen server nor a proxy that swallows what it gets. So a second connection asks.
#[derive(Clone)]
pub struct SilenceWatch {
    settings: Arc<Settings>,
    backend: i32,
}

impl SilenceWatch {
    /// After an outage the session is to be dropped.
    pub async fn over<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            outcome = call => outcome,
            () = self.silence() => Err(silent(&self.settings)),
        }
    }

    async fn silence(&self) {
        for probes in 1_u32.. {
            sleep(PROBE_INTERVAL).await;
            match timeout(PROBE_TIMEOUT, self.is_at_work()).await {
                Err(_) => return,
                Ok(Ok(false)) if PROBE_INTERVAL * probes >= DEADLOCK_TIME => return,
                // A refusal, such as for too many connections, is an answer.
                Ok(_) => {}
            }
        }
    }

    async fn is_at_work(&self) -> Result<bool> {
        let at_work = "SELECT FROM pg_stat_activity WHERE pid = $1 \
            AND (wait_event = 'ClientRead' AND state_change < now() - make_interval(secs => $2)) IS NOT TRUE";
        let probe = self.settings.session().await?;
        Ok(probe.execute(at_work, &[&self.backend, &DEADLOCK_TIME.as_secs_f64()]).await.map_err(classify)? > 0)
    }
}
