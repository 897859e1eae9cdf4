//! `TopicNameMatches`, `HasHeaderKey` and `RecordIsTombstone`.

use lockgate_connector::transform::{PerTopic, Predicate, Record};
use lockgate_connector::{Kind, OptionSpec, Options};

use super::options::checked;
use crate::java::Pattern;

pub const TOPIC: &[OptionSpec] =
    &[OptionSpec::new("pattern", Kind::Text, "Holds if all of the topic's name matches this regex.").required()];

pub fn topic_name_matches(options: &Options) -> Box<dyn Predicate> {
    let pattern = checked(options, "pattern", Pattern::new(options.text("pattern")));
    Box::new(TopicNameMatches { pattern, verdicts: PerTopic::default() })
}

struct TopicNameMatches {
    pattern: Option<Pattern>,
    verdicts: PerTopic<bool>,
}

impl Predicate for TopicNameMatches {
    /// A search that gives up, after a million steps back, has found no match.
    fn test(&mut self, record: &Record) -> bool {
        let matches = || self.pattern.as_ref().is_some_and(|pattern| pattern.matches(&record.topic) == Ok(true));
        self.verdicts.get(&record.topic, || Ok::<_, ()>(matches())).is_ok_and(|verdict| *verdict)
    }
}

pub const HEADER: &[OptionSpec] =
    &[OptionSpec::new("name", Kind::Text, "Holds if the record has a header of this name.").required()];

pub fn has_header_key(options: &Options) -> Box<dyn Predicate> {
    Box::new(HasHeaderKey(options.text("name").to_owned()))
}

struct HasHeaderKey(String);

impl Predicate for HasHeaderKey {
    fn test(&mut self, record: &Record) -> bool {
        record.header(&self.0).is_some()
    }
}

pub fn record_is_tombstone(_: &Options) -> Box<dyn Predicate> {
    Box::new(RecordIsTombstone)
}

struct RecordIsTombstone;

impl Predicate for RecordIsTombstone {
    fn test(&mut self, record: &Record) -> bool {
        record.is_tombstone()
    }
}
