//! An outbox's failed events. They are in its own database, so this works while no task runs.

use lockgate_connector::{FailedEvent, SourceConnector};

use super::offsets::ask;
use super::{Refusal, Worker};
use crate::task::{Hosted, apart};

impl Worker {
    fn outbox(&self, name: &str) -> Result<Hosted<dyn SourceConnector>, Refusal> {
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
        let (outbox, after) = (self.outbox(name)?, after.map(str::to_owned));
        ask(name, apart(async move { outbox.failed_events(after.as_deref(), limit).await })).await
    }

    pub async fn resend(&self, name: &str, ids: Option<&[String]>) -> Result<u64, Refusal> {
        let (outbox, ids) = (self.outbox(name)?, ids.map(<[_]>::to_vec));
        ask(name, apart(async move { outbox.resend(ids.as_deref()).await })).await
    }
}
