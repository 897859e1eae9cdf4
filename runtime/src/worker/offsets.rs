//! Changes a stopped connector's offsets.

use lockgate_log::WriterOptions;

use super::{Control, Refusal, TargetState};
use crate::config::Job;
use crate::task;

impl Control<'_> {
    /// Makes a stopped connector start afresh.
    pub async fn reset_offsets(&mut self, name: &str) -> Result<(), Refusal> {
        let catalog = self.worker.catalog();
        let entry = catalog.connector(name)?;
        let configured = entry.configured.as_ref().map_err(|cause| Refusal::Invalid(cause.clone()))?;
        if matches!(&configured.job, Job::Sink(job) if job.connector.keeps_offsets()) {
            return Err(Refusal::Invalid(format!("the sink {name} keeps its offsets in its target; reset them there")));
        }
        if entry.stored.state != TargetState::Stopped {
            return Err(Refusal::Invalid(format!("stop the connector first: PUT /connectors/{name}/stop")));
        }
        let services = &self.worker.services;
        let Some(job) = configured.source() else {
            return Ok(task::reset_group(&*configured.view_of(&services.log), configured).await?);
        };
        let options = WriterOptions { buffer_bytes: services.buffer_bytes, producer: configured.producer.clone() };
        let mut writer = services.log.writer(&task::writer_name(name), options).await?;
        let key = task::offset_key(name, job);
        let removed = tokio::task::spawn_blocking(move || writer.commit(Some((&key, None)))).await;
        Ok(removed.map_err(|error| Refusal::Failed(error.to_string()))??)
    }
}
