//! Turns a connector's config into the job that its task runs, with no I/O but its providers'.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use lockgate_connector::{AnyPlugin, Config, Connector, Files, Options, Problem, SinkConnector, SourceConnector};
use lockgate_log::TopicSpec;
use lockgate_registry::{Converter, HeaderConverter, Registry, Side};

use super::errors::ErrorPolicy;
use super::inside::{self, Inside};
use super::job::{Configured, ContractRef, DeadLetterPolicy, Job, SinkJob, SourceJob};
use super::overrides;
use super::payload::{self, PayloadFormat};
use super::providers::{Providers, Resolved};
use super::relay::{self, Relaying};
use super::scrub::scrub;
use super::topic_creation::TopicCreation;
use super::{ChainSpec, Deduplication, Link, Plugins};
use crate::task::BUG;

const MAX_NAME_BYTES: usize = 200;
pub const ALWAYS_AVRO: &str = "contract topics are always Avro, in the worker's registry; remove it";

pub struct Configurer {
    pub plugins: Plugins,
    providers: Providers,
    files: Files,
    pub(super) worker: Config,
    registry: Arc<Registry>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Alone,
    InRelay,
    /// The way back of a two-way link.
    Back,
}

impl Configurer {
    pub fn new(plugins: Vec<AnyPlugin>, worker: Config, registry: Arc<Registry>) -> Self {
        let providers = Providers::read(&worker).expect("the settings were checked");
        let files = super::files::read(&Options::new(&super::Settings::options(), &worker));
        Self { plugins: Plugins::new(plugins), providers, files, worker, registry }
    }

    /// Resolves the placeholders anew, so a task that starts from the result has the secrets of this moment.
    pub fn configure(&self, stored: &Config) -> Result<Configured, Vec<Problem>> {
        let scrub_one = |problem: Problem| Problem { message: scrub(&problem.message), ..problem };
        let scrubbed = |problems: Vec<Problem>| problems.into_iter().map(scrub_one).collect::<Vec<_>>();
        let Resolved { config, secrets } =
            self.providers.resolve(self.plugins.options_of(stored), stored).map_err(scrubbed)?;
        let configured = self.configure_resolved(&config, &self.worker, Place::Alone).map_err(scrubbed)?;
        Ok(Configured { _secrets: Some(secrets), ..configured })
    }

    pub(super) fn configure_resolved(
        &self,
        config: &Config,
        worker: &Config,
        place: Place,
    ) -> Result<Configured, Vec<Problem>> {
        let (plugin, options) = self.plugins.read(config)?;
        let options = options.with_files(&self.files);
        let name = options.text("name").to_owned();
        if place == Place::Alone && (name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control))
        {
            options.reject("name", format!("must have 1 to {MAX_NAME_BYTES} bytes, and no control characters"));
        }
        let worker = if relay::nested(config).next().is_some() { &relay::without_converters(worker) } else { worker };
        let (contracts, inside) = (contract_refs(&options), Inside::read(plugin, &options));
        let configure = if inside.is_some() { inside::stand_in } else { plugin.configure };
        let bug = |_| vec![Problem { option: "connector.class".to_owned(), message: BUG.to_owned() }];
        let mut job = match catch_unwind(AssertUnwindSafe(|| configure(&options))).map_err(bug)? {
            Connector::Source(connector) => Job::Source(source_job(connector, &options, worker)),
            Connector::Sink(connector) => {
                check_inputs(&options, place);
                Job::Sink(SinkJob { inside, ..sink_job(connector, &options, &contracts, &self.registry) })
            }
        };
        let [key_converter, value_converter] =
            [Side::Key, Side::Value].map(|side| self.converter(side, &options, worker, &mut job, place));
        if let Job::Source(source) = &mut job {
            let converters = [&key_converter, &value_converter];
            source.relay =
                Relaying { configurer: self, config, options: &options, job: source, converters }.read().map(Arc::new);
        }
        let (producer, group, clients) = overrides::read(&options, &name, worker);
        let dead_letters = dead_letter_policy(&options, &name, &job);
        let header_converter = HeaderConverter::configure(&options, worker);
        let chain = ChainSpec::read(&self.plugins, &options, &job);
        let errors = ErrorPolicy::read(&options, worker);
        let link = Link::read(plugin, &options, &job, place);
        let deduplication = Deduplication::read(plugin, &options, &job);
        let back = self.way_back(plugin, config, &options, &job);
        let shares_work = match &job {
            Job::Source(source) => {
                let mut sinks = source.relay.iter().flat_map(|relay| relay.all()).map(|it| &it.job().connector);
                source.connector.shares_work() && contracts.is_empty() && sinks.all(|sink| sink.shares_work())
            }
            Job::Sink(sink) => sink.connector.shares_work(),
        };
        let tasks = if shares_work { options.int("tasks.max") as usize } else { 1 };
        let problems = options.into_problems();
        if !problems.is_empty() {
            return Err(problems);
        }
        Ok(Configured {
            name,
            job,
            tasks,
            contracts,
            key_converter,
            value_converter,
            header_converter,
            chain,
            producer,
            group,
            clients,
            dead_letters,
            errors,
            link,
            deduplication,
            back,
            _secrets: None,
        })
    }

    fn converter(&self, side: Side, options: &Options, worker: &Config, job: &mut Job, place: Place) -> Converter {
        let option = if side == Side::Key { "key.converter" } else { "value.converter" };
        let converter = Converter::configure(options, side, worker, &self.registry);
        let is_other = options.is_set(option) && !converter.is_default_avro();
        match job {
            // Whether it reads a layer over some other topic depends on the catalog.
            Job::Sink(sink) if is_other => sink.other_converter = Some(option),
            Job::Sink(sink) if !options.is_set(option) => {
                let passes_on =
                    sink.payload.is_some() && !options.is_set("contracts") && !options.is_set(payload::FORMAT.name);
                if passes_on || place == Place::InRelay {
                    return payload::bare("ByteArrayConverter", side, &self.registry);
                }
            }
            Job::Source(source) if !source.raw => {
                if is_other {
                    options.reject(option, ALWAYS_AVRO);
                }
                return Converter::avro(side, &self.registry);
            }
            _ => {}
        }
        converter
    }
}

pub(super) fn contract_refs(options: &Options) -> Vec<ContractRef> {
    let parse = |item: &str| {
        let Some((name, version)) = item.split_once('@') else {
            return Some(ContractRef { name: item.to_owned(), version: None });
        };
        let Ok(version) = version.trim_start_matches('v').parse() else {
            options.reject("contracts", format!("\"{item}\" needs a version number after the @, as in {name}@2"));
            return None;
        };
        Some(ContractRef { name: name.to_owned(), version: Some(version) })
    };
    options.list("contracts").into_iter().filter_map(parse).collect()
}

/// `None` for -1, which leaves the number to the broker.
fn count<T: TryFrom<i64>>(options: &Options, name: &str) -> Option<T> {
    if options.int(name) == 0 {
        options.reject(name, "must be at least 1, or -1 for the broker's default");
    }
    T::try_from(options.int(name)).ok()
}

fn source_job(connector: Arc<dyn SourceConnector>, options: &Options, worker: &Config) -> SourceJob {
    let raw_topics = TopicCreation::read(options, worker);
    let no_contracts = options.list("contracts").is_empty();
    let raw_is_explicit = options.is_set("contracts.raw");
    if no_contracts && raw_is_explicit && !options.flag("contracts.raw") {
        options.reject("contracts.raw", "with no contracts, nothing would be published; name some, or remove it");
    }
    SourceJob {
        connector: connector.into(),
        raw: no_contracts || options.flag("contracts.raw"),
        raw_is_explicit,
        raw_topics,
        relay: None,
    }
}

/// A relay's destination takes everything, unless it names topics or contracts.
fn check_inputs(options: &Options, place: Place) {
    let inputs = [!options.list("topics").is_empty(), options.is_set("topics.regex"), options.is_set("contracts")];
    if place == Place::Alone && inputs.iter().filter(|given| **given).count() != 1 {
        options.reject("topics", "set exactly one of topics, topics.regex and contracts");
    }
}

fn sink_job(
    connector: Arc<dyn SinkConnector>,
    options: &Options,
    contracts: &[ContractRef],
    registry: &Arc<Registry>,
) -> SinkJob {
    for unpinned in contracts.iter().filter(|contract| contract.version.is_none()) {
        options.reject("contracts", format!("a sink reads one version; name it, as in {unpinned}@2"));
    }
    let topics: Vec<String> = options.list("topics").into_iter().map(str::to_owned).collect();
    for fault in topics.iter().filter_map(|topic| lockgate_log::check_topic_name(topic).err()) {
        options.reject("topics", fault);
    }
    let topics_regex = options.get("topics.regex").and_then(|pattern| {
        let whole = regex::Regex::new(pattern).and_then(|_| regex::Regex::new(&format!("^(?:{pattern})$")));
        whole.inspect_err(|error| options.reject("topics.regex", error.to_string())).ok()
    });
    let payload = PayloadFormat::read(options, connector.takes_bytes(), registry);
    SinkJob {
        connector: connector.into(),
        topics,
        topics_regex,
        other_converter: None,
        payload,
        inside: None,
        origin: None,
    }
}

fn dead_letter_policy(options: &Options, connector: &str, job: &Job) -> DeadLetterPolicy {
    const OPTION: &str = "errors.deadletterqueue.topic.name";
    let takes_bad_records = options.text("errors.tolerance") == "all";
    let in_topic_name = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let default = || format!("{}.dead-letters", connector.replace(|c| !in_topic_name(c), "_"));
    let topic = options.get(OPTION).map_or_else(default, str::to_owned);
    if let Err(fault) = lockgate_log::check_topic_name(&topic)
        && (takes_bad_records || options.is_set("contracts"))
    {
        options.reject(OPTION, fault);
    }
    if let Job::Sink(sink) = job
        && takes_bad_records
        && sink.reads(&topic)
    {
        options.reject(OPTION, format!("the sink would read its own dead letters from {topic}; name another topic"));
    }
    let replication_factor = count(options, "errors.deadletterqueue.topic.replication.factor");
    // A dead letter may be the only trace of its record, so it does not age out.
    let config = Config::from([("retention.ms".to_owned(), "-1".to_owned())]);
    DeadLetterPolicy {
        topic: topic.into(),
        spec: TopicSpec { partitions: Some(1), replication_factor, config },
        context_headers: options.flag("errors.deadletterqueue.context.headers.enable"),
        takes_bad_records,
    }
}
