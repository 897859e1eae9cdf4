//! The settings with which a source creates each of its raw topics.

use lockgate_connector::{Config, Options};
use lockgate_log::TopicSpec;
use regex::RegexSet;

const DEFAULT_GROUP: &str = "default";
const MOST: i64 = 10_000;

#[derive(Clone, Default)]
pub struct TopicCreation {
    groups: Vec<Group>,
    default: TopicSpec,
}

#[derive(Clone)]
struct Group {
    include: RegexSet,
    exclude: RegexSet,
    spec: TopicSpec,
}

impl TopicCreation {
    /// A worker that creates no topics leaves them all to the broker, as Connect does.
    pub fn read(options: &Options, worker: &Config) -> Self {
        let default = spec(options, DEFAULT_GROUP, &TopicSpec::default());
        let names = options.list("topic.creation.groups");
        let group = |name: &&str| Group {
            include: patterns(options, &format!("topic.creation.{name}.include")),
            exclude: patterns(options, &format!("topic.creation.{name}.exclude")),
            spec: spec(options, name, &default),
        };
        let groups = names.iter().filter(|name| **name != DEFAULT_GROUP).map(group).collect();
        let is_off = worker.get("topic.creation.enable").is_some_and(|flag| flag.trim().eq_ignore_ascii_case("false"));
        if is_off { Self::default() } else { Self { groups, default } }
    }

    /// That of the first group that takes the topic.
    pub fn spec_of(&self, topic: &str) -> &TopicSpec {
        let group = self.groups.iter().find(|group| group.include.is_match(topic) && !group.exclude.is_match(topic));
        group.map_or(&self.default, |group| &group.spec)
    }
}

/// A group inherits the two counts, and no topic setting.
fn spec(options: &Options, group: &str, default: &TopicSpec) -> TopicSpec {
    let prefix = format!("topic.creation.{group}.");
    let mut config = options.with_prefix(&prefix);
    config.retain(|name, _| !matches!(name.as_str(), "partitions" | "replication.factor" | "include" | "exclude"));
    config.values_mut().for_each(|value| *value = value.trim().to_owned());
    let count = |name: &str, inherited| {
        let option = format!("{prefix}{name}");
        match options.get(&option).map(str::parse) {
            None => inherited,
            Some(Ok(-1)) => None,
            Some(Ok(count @ 1..=MOST)) => Some(count as u32),
            Some(_) => {
                options.reject(&option, format!("must be from 1 to {MOST}, or -1 for the broker's default"));
                None
            }
        }
    };
    let replicas = count("replication.factor", default.replication_factor.map(u32::from));
    TopicSpec {
        partitions: count("partitions", default.partitions),
        replication_factor: replicas.map(|count| count as u16),
        config,
    }
}

/// Each matches whole names.
pub(super) fn patterns(options: &Options, option: &str) -> RegexSet {
    let patterns = options.list(option);
    let whole = RegexSet::new(&patterns).and_then(|_| RegexSet::new(patterns.iter().map(|one| format!("^(?:{one})$"))));
    whole.inspect_err(|error| options.reject(option, error.to_string())).unwrap_or_default()
}
