//! Keeps the two sides' topics apart on one broker.

use lockgate_tests::{Kafka, amend};
use rdkafka::Message;
use serde_json::{Value, json};

use crate::stage::Side;

/// Both sides have one `topic.prefix`, since it appears in their records. The original's topics get this before it.
pub const ORIGINALS: &str = "original.";

/// What one side of one case writes: the topics whose names hold its prefix.
pub struct Topics {
    pub side: Side,
    pub prefix: String,
}

impl Topics {
    /// A source's `config`, so that it writes to these.
    pub fn route(&self, config: Value) -> Value {
        if self.side == Side::Lockgate {
            return config;
        }
        let routing = json!({
            "topic.creation.default.partitions": "1",
            "topic.creation.default.replication.factor": "1",
            "transforms": config["transforms"].as_str().map_or("aside".to_owned(), |own| format!("{own},aside")),
            "transforms.aside.type": "org.apache.kafka.connect.transforms.RegexRouter",
            "transforms.aside.regex": "(.*)",
            "transforms.aside.replacement": format!("{ORIGINALS}$1"),
        });
        amend(config, routing)
    }

    pub async fn names(&self, kafka: &Kafka) -> Vec<String> {
        let is_own = |topic: &String| {
            topic.contains(&self.prefix) && topic.starts_with(ORIGINALS) == (self.side == Side::Original)
        };
        kafka.topics().await.into_iter().filter(is_own).collect()
    }

    /// A topic's name without what tells the side and the case.
    pub fn place(&self, topic: &str) -> String {
        topic.trim_start_matches(ORIGINALS).replace(&self.prefix, "")
    }

    /// Whether a topic whose name holds `place` has a record whose value holds `text`.
    pub async fn hold(&self, kafka: &Kafka, place: &str, text: &str) -> bool {
        for topic in self.names(kafka).await.iter().filter(|topic| topic.contains(place)) {
            let holds = |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).contains(text);
            if kafka.read_committed(topic).await.iter().any(|message| holds(message.payload())) {
                return true;
            }
        }
        false
    }
}
