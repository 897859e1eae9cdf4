//! An outbox's failed events. They are in its own database, so this works while no task runs.

use std::sync::Arc;

use lockgate_connector::{FailedEvent, SourceConnector};

use super::offsets::ask;
use super::{Refusal, Worker};

impl Worker {
    fn outbox(&self, name: &str) -> Result<Arc<dyn SourceConnector>, Refusal> {
        let source = self.configured(name)?.source().map(|job| job.connector.clone());
        let outbox = source.filter(|source| source.tracks_destinations());
        outbox.ok_or_else(|| Refusal::Invalid(format!("Connector {name} is not an outbox")))
    }

    pub async fn failed_events(
        &self,
        name: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<FailedEvent>, Refusal> {
        ask(name, self.outbox(name)?.failed_events(after, limit)).await
    }

    pub async fn resend(&self, name: &str, ids: Option<&[String]>) -> Result<u64, Refusal> {
        ask(name, self.outbox(name)?.resend(ids)).await
    }
}
