//! Which topics the source reads, and whether its positions still hold in them. Every call blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lockgate_connector::{Options, Share};
use lockgate_kafka_client::admin::{Admin, End};
use lockgate_kafka_client::common::check_topic_name;
use lockgate_kafka_client::{Brokers, Error, KAFKAS_OWN_TOPICS, Offsets, Result};
use lockgate_messaging::{Route, Template};
use regex::Regex;

use super::offset::{Offset, Position};

/// The offset has an entry for each partition, and must fit in one record of the log.
const MAX_OFFSET_BYTES: usize = 900_000;
/// An entry, without its topic's name.
const POSITION_BYTES: usize = 60;

pub struct Selection {
    pub listed: Vec<Route>,
    pattern: Option<Regex>,
    template: Template,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Topic {
    pub id: String,
    pub partitions: usize,
    pub travels_as: Arc<str>,
}

pub type Topics = BTreeMap<Arc<str>, Topic>;

impl Selection {
    pub fn read(options: &Options) -> Self {
        let listed = Route::read(options, "topics", |name| name);
        if listed.is_empty() != options.is_set("topics.regex") {
            options.reject("topics", "set exactly one of topics and topics.regex");
        }
        for why in listed.iter().filter_map(|route| check_topic_name(&route.from).err()) {
            options.reject("topics", why);
        }
        let pattern = options.get("topics.regex").and_then(|pattern| {
            let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
            whole.inspect_err(|error| options.reject("topics.regex", error.to_string())).ok()
        });
        Self { listed, pattern, template: Template::read(options, Route::TOPIC.name) }
    }

    fn travel_name(&self, topic: &str) -> Option<Arc<str>> {
        match &self.pattern {
            Some(pattern) if pattern.is_match(topic) && !KAFKAS_OWN_TOPICS.contains(&topic) => {
                Some(self.template.fill(topic).into())
            }
            _ => self.listed.iter().find(|route| route.from == topic).map(|route| route.topic.clone()),
        }
    }

    pub fn includes(&self, topic: &str) -> bool {
        self.travel_name(topic).is_some()
    }

    pub fn find(&self, brokers: &Brokers) -> Result<Topics> {
        let mut found = Topics::new();
        for (name, partitions) in brokers.ask("list the topics", Admin::topics)? {
            let topic = self.travel_name(&name).map(|travels_as| Topic { id: String::new(), partitions, travels_as });
            found.extend(topic.map(|topic| (name.into(), topic)));
        }
        check_offset_size(&found)?;
        let names: Vec<String> = found.keys().map(|name| name.to_string()).collect();
        if !names.is_empty() {
            let mut ids = brokers.ask("read the topics' ids", |admin| admin.topic_ids(&names))?;
            found.iter_mut().for_each(|(name, topic)| topic.id = ids.remove(&**name).unwrap_or_default());
        }
        Ok(found)
    }

    /// A sentence for each listed topic that was not found.
    pub fn missing(&self, found: &Topics) -> Vec<String> {
        let advice = "create it, or set declare=true";
        let missing = self.listed.iter().map(|route| &route.from).filter(|name| !found.contains_key(name.as_str()));
        missing.map(|name| format!("topic `{name}` does not exist, or is hidden from this user; {advice}")).collect()
    }

    /// A sentence on the topics that the pattern has found before, and finds no more.
    pub fn vanished(&self, found: &Topics, offset: &Offset) -> Option<String> {
        let known = offset.positions.keys().map(|(topic, _)| topic).filter(|_| self.pattern.is_some());
        let gone: BTreeSet<_> = known.filter(|topic| !found.contains_key(*topic) && self.includes(topic)).collect();
        let first = gone.first()?;
        let others = if gone.len() > 1 { format!(", as are {} more", gone.len() - 1) } else { String::new() };
        Some(format!(
            "topic `{first}` is deleted or hidden from this user{others}, so records may be missed. To forget it, stop \
             the connector, PATCH its offsets with the offset {{\"{first}\": null}} and resume it"
        ))
    }
}

fn check_offset_size(topics: &Topics) -> Result<()> {
    let offset_bytes = topics.iter().map(|(name, topic)| topic.partitions * (name.len() + POSITION_BYTES));
    if offset_bytes.sum::<usize>() > MAX_OFFSET_BYTES {
        let why = "its topics have too many partitions for one offset; divide them among several connectors";
        return Err(Error::Fatal(why.to_owned()));
    }
    Ok(())
}

fn lost(topic: &str, cause: String, way_out: String) -> Error {
    Error::Fatal(format!(
        "topic `{topic}` {cause}. To go on with what it holds now, stop the connector, PATCH its offsets with the \
         offset {{\"{way_out}\": \"start\"}} and resume it"
    ))
}

/// Where to read the partitions of `share`. Those that `offset` lacks are added to it, at their start.
pub fn resume(brokers: &Brokers, topics: &Topics, share: Share, offset: &mut Offset) -> Result<Offsets> {
    let mut from = Offsets::new();
    for (name, topic) in topics {
        let all_marks = brokers.expected_watermarks(name, End::Written)?;
        let known = offset.positions.range((name.clone(), 0)..=(name.clone(), i32::MAX));
        let is_other = known.map(|(_, position)| &position.topic_id).any(|id| !id.is_empty() && *id != topic.id);
        // One that has lost its id was deleted since it was listed, and the watermarks may be its successor's.
        if all_marks.len() < topic.partitions || (is_other && topic.id.is_empty()) {
            return Err(Error::Transient(format!("topic `{name}` is being made or deleted")));
        }
        if is_other {
            return Err(lost(name, "was deleted and made anew, so records may be missed".into(), name.to_string()));
        }
        for (number, marks) in (0..topic.partitions as i32).zip(all_marks) {
            if !share.holds(name, number) {
                continue;
            }
            let start = Position { next: marks.start, topic_id: topic.id.clone() };
            let position = offset.positions.entry((name.clone(), number)).or_insert(start);
            // A topic may be listed a moment before its id is known.
            if position.topic_id.is_empty() {
                position.topic_id.clone_from(&topic.id);
            }
            let next = position.next;
            if !(marks.start..=marks.end).contains(&next) {
                let why = if next < marks.start { "deleted before they were read" } else { "lost by the cluster" };
                let cause = format!(
                    "no longer has offset {next} in partition {number}, which runs from {} to {}: records were {why}",
                    marks.start, marks.end
                );
                return Err(lost(name, cause, format!("{name}:{number}")));
            }
            from.insert((name.clone(), number), next);
        }
    }
    Ok(from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_holds_ten_thousand_partitions_of_a_topic_with_thirty_characters() {
        let name: Arc<str> = "t".repeat(30).into();
        let check = |partitions: usize| {
            let topic = Topic { id: String::new(), partitions, travels_as: name.clone() };
            check_offset_size(&Topics::from([(name.clone(), topic)]))
        };
        assert_eq!(check(10_000), Ok(()));
        assert!(matches!(check(10_001), Err(Error::Fatal(why)) if why.contains("too many partitions for one offset")));

        let far = Position { next: 999_999_999_999, topic_id: "i".repeat(36) };
        let positions = (0..10_000).map(|number| ((name.clone(), number), far.clone())).collect();
        let offset = Offset { cluster: "c".repeat(22), positions };
        assert!(offset.to_json().to_string().len() <= MAX_OFFSET_BYTES);
    }
}
