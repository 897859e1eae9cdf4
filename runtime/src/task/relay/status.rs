//! What a relay's task tells about each destination.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use serde::Serialize;

use crate::config::{DestinationSpec, RelaySpec};
use crate::task::Monitor;

#[derive(Default)]
pub struct DestinationMonitor {
    name: String,
    is_disabled: bool,
    /// As that of a sink's task.
    pub sink: Arc<Monitor>,
    pub(super) is_open: AtomicBool,
    pub(super) refused: AtomicU64,
    retries: AtomicU64,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct DestinationReport {
    name: String,
    state: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<String>,
    delivered: u64,
    refused: u64,
    retries: u64,
}

impl DestinationMonitor {
    pub fn note_outage(&self, cause: String) {
        self.retries.fetch_add(1, Ordering::Relaxed);
        self.sink.set_waiting(Some(cause));
    }

    fn report(&self, task_has_failed: bool) -> DestinationReport {
        let sink = self.sink.report();
        let (state, cause) = match (sink.condition.trace, sink.condition.waiting) {
            _ if self.is_disabled => ("disabled", None),
            (Some(cause), _) => ("failed", Some(cause)),
            (_, Some(cause)) => ("waiting", Some(cause)),
            _ if self.is_open.load(Ordering::Relaxed) => ("running", None),
            _ if task_has_failed => ("stopped", None),
            _ => ("starting", None),
        };
        let [refused, retries] = [&self.refused, &self.retries].map(|count| count.load(Ordering::Relaxed));
        DestinationReport { name: self.name.clone(), state, cause, delivered: sink.records, refused, retries }
    }
}

impl DestinationReport {
    /// What the task as a whole is waiting for, if it is this destination.
    pub fn wait(&self) -> Option<String> {
        self.cause
            .as_ref()
            .filter(|_| self.state == "waiting")
            .map(|cause| format!("destination {}: {cause}", self.name))
    }
}

/// They outlast a task's attempts, as its own counts do.
#[derive(Default)]
pub struct Destinations(OnceLock<Vec<Arc<DestinationMonitor>>>);

impl Destinations {
    pub fn of(&self, relay: &RelaySpec, wanted: &DestinationSpec) -> Arc<DestinationMonitor> {
        let all = self.0.get_or_init(|| {
            let enabled = relay.all().map(|it| (&it.name, false));
            let all = enabled.chain(relay.disabled.iter().map(|name| (name, true)));
            all.map(|(name, is_disabled)| DestinationMonitor { name: name.clone(), is_disabled, ..Default::default() })
                .map(Arc::new)
                .collect()
        });
        all.iter().find(|it| it.name == wanted.name).expect("it is one of the relay's").clone()
    }

    pub fn report(&self, task_has_failed: bool) -> Vec<DestinationReport> {
        self.0.get().into_iter().flatten().map(|destination| destination.report(task_has_failed)).collect()
    }
}
