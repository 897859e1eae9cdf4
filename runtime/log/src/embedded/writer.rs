//! A transaction is gathered in memory, as finished batches, and stored in one synced write: the
//! database is never held while a source is thinking.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::batch::{Batch, BatchBuilder};
use super::store::Store;
use super::topic::Topic;
use crate::common::{key_needed, now_ms, too_large};
use crate::{RecordBuffer, RecordView, Result, Writer};

/// A reader takes whole batches, so this is the grain of its memory bound.
const BATCH_BYTES: usize = 256 << 10;

pub(super) struct EmbeddedWriter {
    store: Arc<Store>,
    name: String,
    epoch: u64,
    max_backlog_bytes: u64,
    /// The open transaction, by topic id.
    pending: BTreeMap<i64, Pending>,
}

struct Pending {
    topic: Arc<Topic>,
    full: Vec<Batch>,
    open: Option<BatchBuilder>,
}

impl Pending {
    fn push(&mut self, record: RecordView<'_>, now_ms: i64) -> Result<()> {
        let (policy, size) = (&self.topic.policy, record.size());
        if size > policy.max_record_bytes {
            return Err(too_large(&self.topic.name, size, policy.max_record_bytes));
        }
        if record.key.is_none() && policy.compaction.is_some() {
            return Err(key_needed(&self.topic.name));
        }
        if self.open.as_ref().is_some_and(|open| open.size() + size > BATCH_BYTES) {
            self.close_batch();
        }
        let open = self.open.get_or_insert_with(|| BatchBuilder::new(now_ms));
        open.push(open.next_delta(), record.timestamp_ms.unwrap_or(now_ms), record.key, record.value, || {
            record.headers()
        });
        Ok(())
    }

    fn close_batch(&mut self) {
        self.full.extend(self.open.take().map(BatchBuilder::finish));
    }
}

impl EmbeddedWriter {
    pub fn new(store: Arc<Store>, name: String, max_backlog_bytes: u64) -> Self {
        let epoch = store.fence(&name);
        Self { store, name, epoch, max_backlog_bytes, pending: BTreeMap::new() }
    }
}

impl Writer for EmbeddedWriter {
    fn max_record_bytes(&self, topic: &str) -> Result<usize> {
        Ok(self.store.topic(topic)?.policy.max_record_bytes)
    }

    fn held_back(&self, records: &RecordBuffer) -> Result<Option<String>> {
        let topics: Vec<_> = records.topics().iter().filter_map(|name| self.store.find_topic(name)).collect();
        let limit = self.max_backlog_bytes;
        Ok(self.store.claims.lock().behind(&topics, limit).map(|(group, backlog)| {
            format!(
                "`{group}` has {backlog} bytes left to read, and the log keeps at most {limit} for a reader: \
                 let it catch up, or delete it"
            )
        }))
    }

    fn append(&mut self, records: &RecordBuffer) -> Result<()> {
        let now_ms = now_ms();
        let mut ids = vec![None; records.topics().len()];
        for record in records.iter() {
            let id = match ids[record.topic] {
                Some(id) => id,
                None => {
                    let topic = self.store.topic(&records.topics()[record.topic])?;
                    let id = *ids[record.topic].insert(topic.id);
                    self.pending.entry(id).or_insert(Pending { topic, full: Vec::new(), open: None });
                    id
                }
            };
            self.pending.get_mut(&id).expect("added when its id was noted").push(record, now_ms)?;
        }
        Ok(())
    }

    fn commit(&mut self, offset: Option<(&str, Option<&str>)>) -> Result<()> {
        let appends = std::mem::take(&mut self.pending).into_values().map(|mut pending| {
            pending.close_batch();
            (pending.topic, pending.full)
        });
        self.store.commit((&self.name, self.epoch), appends.collect(), offset)
    }
}
