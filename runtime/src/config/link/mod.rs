//! Reads `link.*` and `deduplicate`: which messages a connector passes on, where sites form a network.

mod back;

use lockgate_connector::{Kind, OptionSpec, Options, Plugin};
use regex::RegexSet;

use super::Job;
use super::connector::Place;
use super::topic_creation::patterns;
pub(super) use back::{BACK, BACK_SINK};

const FROM: &str = "link.from";
const TO: &str = "link.to";
const MAX_HOPS: &str = "link.max.hops";
const INCLUDE: &str = "link.include";
const EXCLUDE: &str = "link.exclude";
const TWO_WAY: &str = "link.two.way";
const DEDUPLICATE: &str = "deduplicate";
const WINDOW: &str = "deduplicate.window.ms";
const MAX_IDS: &str = "deduplicate.max.ids";
const MAX_SITE_BYTES: usize = 64;

pub(super) const OPTIONS: &[OptionSpec] = &[
    OptionSpec::new(FROM, Kind::Text, "The site that it takes messages from, in a network of brokers."),
    OptionSpec::new(TO, Kind::Text, "The site that it takes them to. It passes on none that has been there."),
    OptionSpec::new(MAX_HOPS, Kind::Int { min: 1, max: 16 }, "How many links a message may cross, with this one.")
        .default("1"),
    OptionSpec::new(INCLUDE, Kind::List, "Regular expressions, one of which a topic or a routing key must match."),
    OptionSpec::new(EXCLUDE, Kind::List, "Regular expressions that neither may match."),
];

pub(super) const OF_SOURCES: &[OptionSpec] = &[
    OptionSpec::new(TWO_WAY, Kind::Bool, "Whether a relay to one destination also brings messages back from there.")
        .default("false"),
    OptionSpec::new("link.back.*", Kind::Text, "An option of the way back, or after `sink.` one of its sink."),
    OptionSpec::new(DEDUPLICATE, Kind::Bool, "Whether a message is left out if one of its id has been delivered.")
        .default("false"),
    OptionSpec::new(WINDOW, Kind::Int { min: 1000, max: Deduplication::LONGEST_MS }, "How long an id is remembered.")
        .default("3600000"),
    OptionSpec::new(MAX_IDS, Kind::Int { min: 1, max: 1_000_000 }, "How many are remembered, at about 60 bytes each.")
        .default("250000"),
];

pub struct Link {
    pub sites: Option<Sites>,
    /// Empty takes all.
    pub include: RegexSet,
    pub exclude: RegexSet,
}

pub struct Sites {
    pub from: String,
    pub to: String,
    pub max_hops: usize,
}

#[derive(Clone, Copy)]
pub struct Deduplication {
    pub window_ms: i64,
    pub max_ids: usize,
}

fn is_of_messages(plugin: &Plugin, job: &Job) -> bool {
    match job {
        Job::Sink(sink) => sink.connector.takes_bytes(),
        Job::Source(source) => {
            let source = &*source.connector;
            let has_queues = plugin.options.iter().any(|spec| spec.name == "queue");
            has_queues || source.shares_work() || source.reads_copies() || source.tracks_destinations()
        }
    }
}

impl Link {
    pub(super) fn read(plugin: &Plugin, options: &Options, job: &Job, place: Place) -> Option<Self> {
        let given = [FROM, TO, MAX_HOPS, INCLUDE, EXCLUDE].into_iter().find(|option| options.is_set(option))?;
        if place == Place::InRelay {
            options.reject(given, "a destination has none of its own; the source's holds");
        } else if !is_of_messages(plugin, job) {
            options.reject(given, "is only for a connector of messages, such as a broker's");
        } else if matches!(job, Job::Source(source) if !source.connector.reads_copies()) {
            for filter in [INCLUDE, EXCLUDE].into_iter().filter(|option| options.is_set(option)) {
                let fault = "a message that is taken from a queue and left out would be lost; name only the queues \
                             to pass on, or read copies from a topic or an exchange";
                options.reject(filter, fault);
            }
        }
        let has_sites = [FROM, TO, MAX_HOPS].iter().any(|option| options.is_set(option));
        let sites = has_sites.then(|| Sites::read(options));
        Some(Self { sites, include: patterns(options, INCLUDE), exclude: patterns(options, EXCLUDE) })
    }
}

impl Sites {
    fn read(options: &Options) -> Self {
        let [from, to] = [FROM, TO].map(|option| {
            let site = options.text(option);
            let is_plain = site.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
            if !is_plain || !(1..=MAX_SITE_BYTES).contains(&site.len()) {
                let rule = format!("1 to {MAX_SITE_BYTES} ASCII letters, digits, `.`, `_` and `-`");
                options.reject(option, format!("a link needs the names of both its sites, each of {rule}"));
            }
            site.to_owned()
        });
        if from == to && !to.is_empty() {
            options.reject(TO, format!("is the same as {FROM}, so every message would be an echo"));
        }
        Self { from, to, max_hops: options.int(MAX_HOPS) as usize }
    }
}

impl Deduplication {
    pub const LONGEST_MS: i64 = 7 * 86_400_000;

    pub(super) fn read(plugin: &Plugin, options: &Options, job: &Job) -> Option<Self> {
        let Job::Source(source) = job else {
            if options.spec_of(DEDUPLICATE).is_none() && options.with_prefix(DEDUPLICATE).contains_key("") {
                options.reject(DEDUPLICATE, "is an option of a source; set it where the messages come in");
            }
            return None;
        };
        if !options.flag(DEDUPLICATE) {
            return None;
        }
        if source.connector.tracks_destinations() {
            options.reject(DEDUPLICATE, "an outbox notes itself what each destination has; remove it");
        } else if !is_of_messages(plugin, job) {
            options.reject(DEDUPLICATE, "is only for a source of messages with ids, such as a broker's");
        }
        Some(Self { window_ms: options.int(WINDOW), max_ids: options.int(MAX_IDS) as usize })
    }
}
