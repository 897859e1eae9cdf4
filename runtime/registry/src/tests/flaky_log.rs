use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use lockgate_log::{
    Error, Log, Offsets, ReadFrom, Reader, Result, StateEntries, TopicSpec, Watermarks, Writer, WriterOptions,
};

/// A log that has only state and the names of topics, and whose next write can be made to fail.
#[derive(Default)]
pub struct FlakyLog {
    pub state: Mutex<BTreeMap<String, String>>,
    /// Each holds a record.
    pub topics: Vec<String>,
    pub next_fault: Mutex<Option<Fault>>,
    pub writes: Mutex<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    BeforeWriting,
    AfterWriting,
}

#[async_trait]
impl Log for FlakyLog {
    async fn load_state(&self, prefix: &str) -> Result<BTreeMap<String, String>> {
        Ok(self.state.lock().unwrap().clone().into_iter().filter(|(key, _)| key.starts_with(prefix)).collect())
    }

    async fn put_states(&self, entries: StateEntries) -> Result<()> {
        *self.writes.lock().unwrap() += 1;
        let fault = self.next_fault.lock().unwrap().take();
        if fault != Some(Fault::BeforeWriting) {
            let mut state = self.state.lock().unwrap();
            for (key, value) in entries {
                match value {
                    Some(value) => state.insert(key, value),
                    None => state.remove(&key),
                };
            }
        }
        tokio::task::yield_now().await;
        fault.map_or(Ok(()), |_| Err(Error::Transient("timed out".to_owned())))
    }

    fn id(&self) -> &str {
        unreachable!()
    }
    async fn ensure_topic(&self, _: &str, _: &TopicSpec) -> Result<()> {
        unreachable!()
    }
    async fn delete_topic(&self, _: &str) -> Result<()> {
        unreachable!()
    }
    async fn topic_config(&self, _: &str) -> Result<BTreeMap<String, String>> {
        unreachable!()
    }
    async fn topics(&self) -> Result<BTreeMap<String, usize>> {
        Ok(self.topics.iter().map(|topic| (topic.clone(), 1)).collect())
    }
    async fn topic_ids(&self, _: &[String]) -> Result<BTreeMap<String, String>> {
        unreachable!()
    }
    async fn kept_since_ms(&self, _: &str, _: &str) -> Result<Option<i64>> {
        unreachable!()
    }
    async fn watermarks(&self, _: &str) -> Result<Vec<Watermarks>> {
        Ok(vec![Watermarks { start: 0, end: 1 }])
    }
    async fn writer(&self, _: &str, _: WriterOptions) -> Result<Box<dyn Writer>> {
        unreachable!()
    }
    async fn source_offset(&self, _: &str) -> Result<Option<String>> {
        unreachable!()
    }
    async fn reader(&self, _: &BTreeMap<(Arc<str>, i32), ReadFrom>, _: usize) -> Result<Box<dyn Reader>> {
        unreachable!()
    }
    async fn group_offsets(&self, _: &str, _: &[String]) -> Result<Offsets> {
        unreachable!()
    }
    async fn commit_group_offsets(&self, _: &str, _: &Offsets) -> Result<()> {
        unreachable!()
    }
    async fn delete_group_offsets(&self, _: &str) -> Result<()> {
        unreachable!()
    }
    async fn delete_partition_offsets(&self, _: &str, _: &[(Arc<str>, i32)]) -> Result<()> {
        unreachable!()
    }
    async fn register_reader(&self, _: &str, _: &[String]) -> Result<()> {
        unreachable!()
    }
}
