//! The topics that have brought plain rows. No envelope's delete comes before their tombstones.
//!
//! They are the sink's memo, since a task's first record may be such a tombstone.

use std::collections::BTreeSet;

use lockgate_connector::{Error, Result, SinkRecord};
use serde_json::{Value as Json, json};

const VERSION: u64 = 1;

#[derive(Default)]
pub struct FlatTopics {
    topics: BTreeSet<String>,
    has_changed: bool,
}

impl FlatTopics {
    pub fn recall(memos: &[Json]) -> Result<Self> {
        if memos.iter().any(|memo| memo["version"].as_u64() > Some(VERSION)) {
            return Err(Error::Fatal("a newer release has run this sink; upgrade this worker".to_owned()));
        }
        let topics = memos.iter().filter_map(|memo| memo["flat_topics"].as_array()).flatten();
        Ok(Self { topics: topics.filter_map(Json::as_str).map(str::to_owned).collect(), has_changed: false })
    }

    pub fn take_memo(&mut self) -> Option<Json> {
        std::mem::take(&mut self.has_changed).then(|| json!({"version": VERSION, "flat_topics": self.topics}))
    }

    pub fn note(&mut self, topic: &str, is_flat: bool) {
        self.has_changed |= if is_flat { self.topics.insert(topic.to_owned()) } else { self.topics.remove(topic) };
    }

    /// Whether a null value is all that there is of its delete. Only an unwrapped delete keeps a schema.
    pub fn is_whole_delete(&self, null: &SinkRecord) -> bool {
        null.value.as_ref().is_some_and(|value| value.schema.is_some()) || self.topics.contains(&*null.topic.original)
    }
}
