//! Reads `relay`: the sinks that a source delivers to, with no log between.

use std::sync::Arc;

use lockgate_connector::{Config, Kind, OptionSpec, Options, Problem, Role, nearest};
use lockgate_registry::{Converter, Side};
use lockgate_transforms::Contract;

use super::connector::Place;
use super::inside::{Inside, KAFKA_SINK};
use super::{Configured, Configurer, Job, SinkJob, SourceJob, payload};

pub(super) const ANY_DESTINATION: &str = "relay.*.";
const MAX_DESTINATIONS: usize = 32;
const MAX_NAME_BYTES: usize = 64;
const DEAD_LETTERS: &str = "errors.deadletterqueue.destination";
const SWEEP: &str = "contracts.sweep";
/// An outbox's destination where `relay` names none.
const OWN_LOG: &str = "log";
/// The starts of a sink's options that a destination has no use for, since its source decides.
const OF_THE_SOURCE: [&str; 4] = ["name", "tasks.max", "errors.", "consumer.override."];

pub(super) const OPTIONS: &[OptionSpec] = &[
    OptionSpec::new("relay", Kind::List, "The names of the destinations to deliver to, in place of the log."),
    OptionSpec::new("relay.*", Kind::Text, "`<name>.connector.class`, `.enabled`, `.since`, and the sink's options."),
    OptionSpec::new(DEAD_LETTERS, Kind::Text, "The one of `relay` that gets the dead letters, and nothing else."),
    OptionSpec::new(
        SWEEP,
        Kind::Choice(&["stop", "skip"]),
        "Whether a relay stops or goes on where a contract's topic would be rid of stale keys, as after a truncate.",
    )
    .default("stop"),
];

/// What each destination takes beside its sink's options.
pub(super) const OF_DESTINATION: &[OptionSpec] = &[
    OptionSpec::new("enabled", Kind::Bool, "Whether it gets anything.").default("true"),
    OptionSpec::new("since", Kind::Text, "Of an outbox: it also gets the finished events since this RFC 3339 time."),
];

pub struct RelaySpec {
    /// Those that are enabled, and get records.
    pub destinations: Vec<DestinationSpec>,
    pub dead_letters: Option<DestinationSpec>,
    pub disabled: Vec<String>,
    pub is_outbox: bool,
    pub skips_sweeps: bool,
}

impl RelaySpec {
    /// With that of the dead letters.
    pub fn all(&self) -> impl Iterator<Item = &DestinationSpec> {
        self.destinations.iter().chain(&self.dead_letters)
    }
}

#[derive(Clone)]
pub struct DestinationSpec {
    pub name: String,
    pub since_ms: Option<i64>,
    /// Its converters read what the source gives as bytes.
    pub sink: Arc<Configured>,
    /// These read the keys and the values that the source's converters have written.
    pub readers: [Converter; 2],
}

impl DestinationSpec {
    pub fn job(&self) -> &SinkJob {
        match &self.sink.job {
            Job::Sink(job) => job,
            Job::Source(_) => unreachable!("a destination is a sink"),
        }
    }

    fn is_choosy(&self) -> bool {
        !self.job().topics.is_empty() || self.job().topics_regex.is_some() || !self.sink.contracts.is_empty()
    }

    /// `contracts` are those that the source publishes.
    pub fn takes(&self, topic: &str, contracts: &[Arc<Contract>]) -> bool {
        !self.is_choosy()
            || self.job().reads(topic)
            || contracts.iter().any(|contract| contract.topic() == topic && self.sink.uses(contract))
    }
}

/// The worker's settings without its converters, which are for the topics that a relay does not have.
pub(super) fn without_converters(worker: &Config) -> Config {
    let is_of_converter =
        |key: &str| ["key", "value", "header"].iter().any(|it| key.starts_with(&format!("{it}.conv")));
    worker.clone().into_iter().filter(|(key, _)| !is_of_converter(key)).collect()
}

/// Each name that `relay` lists, with the options under it.
pub(super) fn nested(config: &Config) -> impl Iterator<Item = (&str, Config)> {
    let names = config.get("relay").into_iter().flat_map(|list| list.split(',')).map(str::trim);
    names.filter(|name| !name.is_empty()).take(MAX_DESTINATIONS).map(|name| {
        let prefix = format!("relay.{name}.");
        let own = |(key, value): (&String, &String)| Some((key.strip_prefix(&prefix)?.to_owned(), value.clone()));
        (name, config.iter().filter_map(own).collect())
    })
}

/// A source, as far as its destinations depend on it.
pub(super) struct Relaying<'a> {
    pub configurer: &'a Configurer,
    pub config: &'a Config,
    pub options: &'a Options<'a>,
    pub job: &'a SourceJob,
    pub converters: [&'a Converter; 2],
}

impl Relaying<'_> {
    /// `None` for a source that writes to the log.
    pub fn read(&self) -> Option<RelaySpec> {
        let (options, is_outbox) = (self.options, self.job.connector.tracks_destinations());
        let mut listed: Vec<_> = nested(self.config).collect();
        if listed.is_empty() {
            let stray = options.with_prefix("relay.").into_keys().next().map(|rest| format!("relay.{rest}"));
            let given = [DEAD_LETTERS, SWEEP].into_iter().filter(|it| options.is_set(it)).map(str::to_owned);
            stray.into_iter().chain(given).for_each(|it| options.reject(&it, "needs `relay` to list destinations"));
            if !is_outbox {
                return None;
            }
            listed.push((OWN_LOG, Config::from([("connector.class".to_owned(), KAFKA_SINK.to_owned())])));
        }
        self.check_names();
        let mut relay = RelaySpec {
            destinations: Vec::new(),
            dead_letters: None,
            disabled: Vec::new(),
            is_outbox,
            skips_sweeps: options.text(SWEEP) == "skip",
        };
        let (for_letters, mut receivers) = (options.get(DEAD_LETTERS), 0);
        for (name, config) in listed {
            let report = |problems: Vec<Problem>| {
                problems.into_iter().for_each(|it| options.reject(&format!("relay.{name}.{}", it.option), it.message))
            };
            let (common, own): (Config, Config) =
                config.into_iter().partition(|(key, _)| OF_DESTINATION.iter().any(|spec| spec.covers(key)));
            let common = Options::new(OF_DESTINATION, &common);
            let (is_enabled, since_ms) = (common.flag("enabled"), since_ms(&common, is_outbox));
            report(common.into_problems());
            if !is_enabled {
                relay.disabled.push(name.to_owned());
                continue;
            }
            receivers += usize::from(for_letters != Some(name));
            match self.destination(name, own, since_ms) {
                Ok(destination) if for_letters == Some(name) => relay.dead_letters = Some(destination),
                Ok(destination) => relay.destinations.push(destination),
                Err(problems) => report(problems),
            }
        }
        if receivers == 0 {
            options.reject("relay", "no enabled destination would get the records; enable one, or pause the connector");
        }
        self.check_dead_letters(&relay);
        self.check_contracts(&relay);
        Some(relay)
    }

    fn check_names(&self) {
        let names = self.options.list("relay");
        if names.len() > MAX_DESTINATIONS {
            self.options.reject("relay", format!("lists more than {MAX_DESTINATIONS} destinations"));
        }
        for (index, name) in names.iter().enumerate().take(MAX_DESTINATIONS) {
            if name.len() > MAX_NAME_BYTES || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
                let rule = format!("a name has up to {MAX_NAME_BYTES} ASCII letters, digits, `_` and `-`");
                self.options.reject("relay", format!("cannot take \"{}\": {rule}", name.escape_debug()));
            } else if names[..index].contains(name) {
                self.options.reject("relay", format!("lists {name} twice"));
            }
        }
    }

    fn destination(
        &self,
        name: &str,
        mut config: Config,
        since_ms: Option<i64>,
    ) -> Result<DestinationSpec, Vec<Problem>> {
        let problem = |option: &str, message: &str| Problem { option: option.to_owned(), message: message.to_owned() };
        if self.configurer.plugins.plugin_of(&config).is_ok_and(|(plugin, _)| plugin.role == Role::Source) {
            return Err(vec![problem("connector.class", "is a source; a destination is a sink")]);
        }
        let is_misplaced =
            |key: &str| OF_THE_SOURCE.iter().any(|it| key == *it || it.ends_with('.') && key.starts_with(it));
        let misplaced = config.extract_if(.., |key, _| is_misplaced(key));
        let mut problems: Vec<_> =
            misplaced.map(|(key, _)| problem(&key, "a destination has none of its own; the source's holds")).collect();
        for typo in config.keys().filter(|key| nearest(key, ["enabled"]).is_some()) {
            problems.push(problem(typo, "unknown option; did you mean enabled?"));
        }
        config.insert("name".to_owned(), format!("{}/{name}", self.options.text("name")));
        let mut worker = without_converters(&self.configurer.worker);
        worker.extend(self.config.clone().into_iter().filter(|(key, _)| key.starts_with("header.converter")));
        let sink = self.configurer.configure_resolved(&config, &worker, Place::InRelay);
        let mut sink = match sink {
            Ok(sink) if problems.is_empty() => sink,
            sink => return Err([problems, sink.err().unwrap_or_default()].concat()),
        };
        let Job::Sink(job) = &mut sink.job else { unreachable!("its role was checked") };
        job.origin = self.job.connector.origin();
        if let Some(Inside::Log { creation, .. }) = &mut job.inside {
            creation.clone_from(&self.job.raw_topics);
            let inherited = self.options.with_prefix("producer.override.");
            sink.producer = inherited.into_iter().chain(std::mem::take(&mut sink.producer)).collect();
        }
        // A converter that the source names has chosen the form, unless this destination asks for more.
        let passes_on = job.payload.is_some() && sink.chain.is_empty() && !config.contains_key(payload::FORMAT.name);
        let readers = [Side::Key, Side::Value].map(|side| match self.converters[side as usize] {
            written if passes_on && self.options.is_set(&format!("{side}.converter")) => {
                payload::bare("ByteArrayConverter", side, written.registry())
            }
            written => written.clone(),
        });
        Ok(DestinationSpec { name: name.to_owned(), since_ms, sink: Arc::new(sink), readers })
    }

    fn check_dead_letters(&self, relay: &RelaySpec) {
        let options = self.options;
        let Some(name) = options.get(DEAD_LETTERS).filter(|_| options.is_set("relay")) else { return };
        let fault = if relay.is_outbox {
            "an outbox keeps refused events itself, as FAILED; remove it".to_owned()
        } else if !options.list("relay").contains(&name) || relay.disabled.iter().any(|it| it == name) {
            format!("{name} is no enabled destination of `relay`")
        } else if options.text("errors.tolerance") != "all" && !options.is_set("contracts") {
            "a bad record would stop the task all the same; set errors.tolerance=all".to_owned()
        } else if relay.dead_letters.as_ref().is_some_and(DestinationSpec::is_choosy) {
            format!("{name} must take every dead letter; remove its topics or contracts")
        } else {
            return;
        };
        options.reject(DEAD_LETTERS, fault);
    }

    fn check_contracts(&self, relay: &RelaySpec) {
        if !self.options.is_set("contracts") {
            return;
        }
        if relay.is_outbox {
            self.options.reject("contracts", "an outbox yields messages, and no rows for a contract; remove it");
        }
        for destination in &relay.destinations {
            let takes_contracts = !destination.is_choosy() || !destination.sink.contracts.is_empty();
            if takes_contracts && matches!(destination.job().inside, Some(Inside::Log { .. })) {
                let fault = "a relay cannot keep a contract's topic true in the worker's log; publish it without \
                             `relay`, and let sinks read it";
                self.options.reject(&format!("relay.{}.connector.class", destination.name), fault);
            }
        }
    }
}

fn since_ms(options: &Options, is_outbox: bool) -> Option<i64> {
    let given = options.get("since")?;
    if !is_outbox {
        options.reject("since", "only an outbox keeps what it has sent; remove it");
    }
    let time = given.parse::<jiff::Timestamp>();
    let unfit = |_: &_| options.reject("since", format!("\"{given}\" is no time such as 2026-01-31T08:00:00Z"));
    time.inspect_err(unfit).ok().map(jiff::Timestamp::as_millisecond)
}
