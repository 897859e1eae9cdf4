//! Where the source stands in each partition.
//!
//! A task also keeps the positions that it was started with and does not read, since their next reader may not
//! have stored anything yet. A position only grows, so of several the greatest is true.

use std::collections::BTreeMap;
use std::sync::Arc;

use lockgate_connector::Result;
use lockgate_connector::advice::{check_offset_format, foreign_offset};
use serde_json::{Map, Value as Json};

const FORMAT: u64 = 1;

pub type Partition = (Arc<str>, i32);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// The offset to read next.
    pub next: i64,
    /// A topic that is made anew has another. Empty before Kafka 2.8.
    pub topic_id: String,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Offset {
    pub cluster: String,
    pub positions: BTreeMap<Partition, Position>,
}

/// Reads `orders:3`. No topic has a colon in its name.
pub fn partition_named(name: &str) -> Option<Partition> {
    let (topic, number) = name.split_once(':')?;
    Some((topic.into(), number.parse().ok().filter(|number| *number >= 0)?))
}

impl Offset {
    pub fn read(stored: &Json) -> Result<Self> {
        check_offset_format(stored, FORMAT)?;
        let cluster = stored["cluster"].as_str().ok_or_else(|| foreign_offset("it names no cluster"))?.to_owned();
        let entry = |(name, value): (&String, &Json)| {
            let (next, topic_id) = value.as_str()?.split_once('@')?;
            Some((partition_named(name)?, Position { next: next.parse().ok()?, topic_id: topic_id.to_owned() }))
        };
        let entries = stored.as_object().into_iter().flatten().filter(|(name, _)| name.contains(':')).map(entry);
        let positions = entries.collect::<Option<_>>().ok_or_else(|| foreign_offset("a position does not read"))?;
        Ok(Self { cluster, positions })
    }

    pub fn to_json(&self) -> Json {
        let head = [("version".to_owned(), FORMAT.into()), ("cluster".to_owned(), self.cluster.clone().into())];
        self.with_positions(Map::from_iter(head), |it| format!("{}@{}", it.next, it.topic_id).into())
    }

    pub fn shown(&self) -> Json {
        self.with_positions(Map::new(), |position| position.next.into())
    }

    fn with_positions(&self, mut fields: Map<String, Json>, form: fn(&Position) -> Json) -> Json {
        fields.extend(self.positions.iter().map(|((topic, number), it)| (format!("{topic}:{number}"), form(it))));
        fields.into()
    }

    pub fn merge(of_tasks: &[Json]) -> Result<Option<Self>> {
        let mut merged: Option<Self> = None;
        for stored in of_tasks {
            let Self { cluster, positions } = Self::read(stored)?;
            let merged = merged.get_or_insert_with(|| Self { cluster, ..Self::default() });
            for (partition, position) in positions {
                if merged.positions.get(&partition).is_none_or(|known| *known < position) {
                    merged.positions.insert(partition, position);
                }
            }
        }
        Ok(merged)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_furthest_position_of_each_partition_wins() {
        let first = json!({"version": 1, "cluster": "c", "a.b:0": "9@x", "a.b:1": "10@x"});
        let second = json!({"version": 1, "cluster": "c", "a.b:0": "10@x", "a.b:1": "2@x", "version:0": "0@"});
        let merged = Offset::merge(&[first, second]).unwrap().unwrap();
        assert_eq!(merged.shown(), json!({"a.b:0": 10, "a.b:1": 10, "version:0": 0}));
        assert_eq!(Offset::read(&merged.to_json()), Ok(merged));
    }

    #[test]
    fn another_format_is_refused() {
        for stored in [json!({"version": 2, "cluster": "c"}), json!({"version": 1, "cluster": "c", "a:0": 5})] {
            assert!(Offset::read(&stored).is_err(), "{stored}");
        }
    }

    #[test]
    fn no_offset_panics() {
        lockgate_fuzz::json(&[json!({"version": 1, "cluster": "c", "a:0": "9@x", "a:1": "0@"})], 2000, |stored| {
            Offset::read(stored).inspect(|it| assert_eq!(Offset::read(&it.to_json()).as_ref(), Ok(it))).is_ok()
        });
    }
}
