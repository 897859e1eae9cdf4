//! Reads the options, once for all topics and again for each topic that overrides some.

mod specs;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lockgate_connector::{Config, OptionSpec, Options, Problem, SinkTopic, nearest};
use lockgate_debezium::truncates::ROUTED_OPTION;

use super::route::{Handler, Mapper, Placeholder, Shaping};
pub use specs::specs;
use specs::{OF_ERRORS, OF_TOPIC, OVERRIDE_PREFIX};

pub struct SinkOptions {
    common: Arc<TopicOptions>,
    overridden: BTreeMap<String, Arc<TopicOptions>>,
    /// Empty if the topics come from a pattern or from contracts.
    listed_topics: Vec<String>,
    has_one_contract: bool,
}

pub struct TopicOptions {
    pub mapper: Mapper,
    pub reading: Reading,
    /// `None` if the config does not say.
    pub tombstones: Option<bool>,
    pub truncates: Option<bool>,
    pub routed_truncates: bool,
    pub placeholder: Placeholder,
    pub time_series: Option<TimeSeries>,
    pub max_statements: usize,
    /// After how many commands to rest, and for how long.
    pub rests: Option<(u64, Duration)>,
    /// A refused record stops the task, although the connector has a dead-letter topic.
    pub is_strict: bool,
}

pub enum Reading {
    Values(Shaping),
    Events(Handler),
}

pub struct TimeSeries {
    pub time_field: String,
    pub meta_field: Option<String>,
    pub granularity: Option<String>,
    pub expiry_seconds: Option<i64>,
}

/// A class's name without its package.
pub fn simple_name(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}

/// Rejects the options that start with one of `prefixes` and differ from their defaults.
pub fn reject_unused(options: &Options, prefixes: &[&str], why: &str) {
    for spec in OF_TOPIC.iter().filter(|spec| prefixes.iter().any(|prefix| spec.name.starts_with(prefix))) {
        if options
            .get(spec.name)
            .is_some_and(|value| !spec.default.is_some_and(|unset| unset.eq_ignore_ascii_case(value)))
        {
            options.reject(spec.name, format!("has no effect {why}; remove it"));
        }
    }
}

impl SinkOptions {
    pub fn read(options: &Options) -> Self {
        let specs = [OF_TOPIC, OF_ERRORS].concat();
        let mut config = options.with_prefix("");
        config.retain(|option, _| specs.iter().any(|spec| spec.name == option));
        let has_dead_letters = options.text("errors.tolerance") == "all";
        let contracts = options.list("contracts").len();
        let read = |config: &Config| {
            let options = Options::new(&specs, config);
            let read = TopicOptions::read(&options, has_dead_letters, contracts > 0);
            (Arc::new(read), options.into_problems())
        };
        let listed_topics: Vec<_> = options.list("topics").into_iter().map(str::to_owned).collect();
        let overrides = overrides(options, &specs, &listed_topics);
        // The runtime has already reported the values that are bad in themselves.
        let reported = Options::new(&specs, &config).into_problems();
        let (common, mut problems) = read(&config);
        if !listed_topics.is_empty() && listed_topics.iter().all(|topic| overrides.contains_key(topic)) {
            problems.clear();
        }
        for Problem { option, message } in problems.iter().filter(|problem| !reported.contains(problem)) {
            options.reject(option, message);
        }
        problems.extend(reported);
        let mut overridden = BTreeMap::new();
        for (topic, own) in overrides {
            let (of_topic, found) = read(&config.clone().into_iter().chain(own.clone()).collect());
            for Problem { option, message } in found.iter().filter(|problem| !problems.contains(problem)) {
                let key = format!("{OVERRIDE_PREFIX}{topic}.{option}");
                match own.contains_key(option) {
                    true => options.reject(&key, message),
                    false => {
                        options.reject(option, format!("{message} (for topic {topic}; {key} sets or blanks it there)"))
                    }
                }
            }
            overridden.insert(topic, of_topic);
        }
        Self { common, overridden, listed_topics, has_one_contract: contracts == 1 }
    }

    pub fn of(&self, topic: &str) -> &Arc<TopicOptions> {
        self.overridden.get(topic).unwrap_or(&self.common)
    }

    pub fn truncates(&self) -> bool {
        self.overridden.values().chain([&self.common]).any(|options| options.truncates == Some(true))
    }

    /// Whether the config sends another topic to the same collection.
    pub fn shares_collection(&self, topic: &SinkTopic) -> bool {
        let own = self.of(&topic.name).mapper.usual(topic);
        let goes_there = |other: &String| {
            let other = SinkTopic::new(other.as_str(), 1);
            other.name != topic.original && self.of(&other.name).mapper.usual(&other) == own
        };
        match self.listed_topics.is_empty() && !self.has_one_contract {
            true => self.overridden.keys().any(goes_there) || self.common.mapper.gathers_in(&own),
            false => self.listed_topics.iter().any(goes_there),
        }
    }
}

/// Each topic's own options. Both a topic and an option have dots, so the longest option's name decides.
fn overrides(options: &Options, specs: &[OptionSpec], listed_topics: &[String]) -> BTreeMap<String, Config> {
    let mut overrides = BTreeMap::<_, Config>::new();
    for (key, value) in options.with_prefix(OVERRIDE_PREFIX) {
        let reject = |message: String| options.reject(&format!("{OVERRIDE_PREFIX}{key}"), message);
        let splits = specs.iter().filter_map(|spec| Some((key.strip_suffix(spec.name)?.strip_suffix('.')?, spec.name)));
        let is_listed = |topic: &str| listed_topics.iter().any(|listed| listed == topic);
        match splits.min_by_key(|(topic, _)| (!is_listed(topic), topic.len())) {
            None => reject("must be topic.override.<topic>.<option>, with an option that a topic can have".to_owned()),
            Some((topic, option)) => match nearest(topic, listed_topics.iter().map(String::as_str)) {
                Some(near) if !is_listed(topic) => {
                    reject(format!("the sink reads no topic {topic}; did you mean {near}?"))
                }
                _ => drop(overrides.entry(topic.to_owned()).or_default().insert(option.to_owned(), value)),
            },
        }
    }
    overrides
}

impl TopicOptions {
    fn read(options: &Options, has_dead_letters: bool, on_contract: bool) -> Self {
        let said = |name| options.is_set(name).then(|| options.flag(name));
        let tolerance =
            if options.is_set("mongo.errors.tolerance") { "mongo.errors.tolerance" } else { "errors.tolerance" };
        let is_tolerant = options.get(tolerance).is_some_and(|tolerance| tolerance != "none");
        if is_tolerant && !has_dead_letters {
            options.reject(tolerance, "needs errors.tolerance=all on the connector, so that bad records are kept");
        }
        let (commands, rest) =
            (options.int("rate.limiting.every.n") as u64, options.int("rate.limiting.timeout") as u64);
        Self {
            mapper: Mapper::read(options),
            reading: Handler::read(options)
                .map_or_else(|| Reading::Values(Shaping::read(options, on_contract)), Reading::Events),
            tombstones: said("delete.on.null.values"),
            truncates: said("truncate.enabled"),
            routed_truncates: options.flag(ROUTED_OPTION.name),
            placeholder: Placeholder::read(options),
            time_series: TimeSeries::read(options),
            max_statements: match options.int("max.batch.size") {
                0 => usize::MAX,
                limit => limit as usize,
            },
            rests: (commands > 0 && rest > 0).then(|| (commands, Duration::from_millis(rest))),
            is_strict: has_dead_letters && !is_tolerant,
        }
    }
}

impl TimeSeries {
    fn read(options: &Options) -> Option<Self> {
        let Some(time_field) = options.get("timeseries.timefield") else {
            reject_unused(options, &["timeseries."], "without timeseries.timefield");
            return None;
        };
        Some(Self {
            time_field: time_field.to_owned(),
            meta_field: options.get("timeseries.metafield").map(str::to_owned),
            granularity: options.get("timeseries.granularity").map(str::to_owned),
            expiry_seconds: Some(options.int("timeseries.expire.after.seconds")).filter(|seconds| *seconds > 0),
        })
    }
}
