//! Carries out an order for a source's re-reads.

use lockgate_log::WriterOptions;

use super::{Control, Refusal};
use crate::config::{Configured, scrub};
use crate::task::{self, Order, StoredOffset};

impl Control<'_> {
    /// Restarts the source's task, also one that has failed.
    pub async fn order(&mut self, source: &Configured, order: &Order) -> Result<(), Refusal> {
        let name = &source.name;
        let job = source.source().ok_or_else(|| Refusal::Invalid(format!("{name} is a sink; name a source")))?;
        let key = task::offset_key(name, job);
        // An order that is refused does not disturb the task.
        order.apply(&mut StoredOffset::load(&*self.worker.services.log, &key).await?)?;
        self.stop_task(name).await?;
        let stored = self.store_order(source, key, order).await;
        self.restart(name).await?;
        stored
    }

    async fn store_order(&self, source: &Configured, key: String, order: &Order) -> Result<(), Refusal> {
        let services = &self.worker.services;
        let options = WriterOptions { buffer_bytes: services.buffer_bytes, producer: source.producer.clone() };
        // This fences the task, so the offset that is read next is its last.
        let mut writer = services.log.writer(&task::writer_name(&source.name), options).await?;
        self.confirm().await?;
        let mut offset = StoredOffset::load(&*services.log, &key).await?;
        order.apply(&mut offset)?;
        let written = tokio::task::spawn_blocking(move || writer.commit(Some((&key, Some(&offset.to_text()))))).await;
        Ok(written.map_err(|error| Refusal::Failed(scrub(&error.to_string())))??)
    }
}

#[cfg(test)]
mod tests {
    use lockgate_connector::Selection;

    use crate::task::{Action, Order, StoredOffset, Subject};
    use crate::worker::{Refusal, store};

    /// What a source stores of its re-reads after an order with a filter of this length, in bytes.
    fn stored_bytes(filter_bytes: usize) -> Result<usize, Refusal> {
        let selection = Selection { table: "public.a".to_owned(), filter: Some("x".repeat(filter_bytes)) };
        let subject = Subject::Rows("shop.public.a".to_owned(), selection);
        let mut stored = StoredOffset::default();
        Order { subject, action: Action::Start, rate: None }.apply(&mut stored)?;
        Ok(store::to_text(&stored.rereads().unwrap()).len())
    }

    #[test]
    fn a_source_keeps_128_kib_of_rereads() {
        let room = (128 << 10) - stored_bytes(0).unwrap();
        assert_eq!(stored_bytes(room).unwrap(), 128 << 10);
        let refusal = stored_bytes(room + 1).unwrap_err().to_string();
        assert!(refusal.contains("re-reads may take 131072 bytes"), "{refusal}");
    }
}
