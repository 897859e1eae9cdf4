//! What a connector's config becomes: the job that its tasks run.

use std::fmt;
use std::sync::Arc;

use lockgate_connector::{Config, SinkConnector, SourceConnector};
use lockgate_log::TopicSpec;
use lockgate_registry::{Converter, HeaderConverter};
use lockgate_transforms::Contract;

use super::errors::ErrorPolicy;
use super::overrides::Clients;
use super::scrub::Secrets;
use super::{ChainSpec, Deduplication, Inside, Link, PayloadFormat, RelaySpec, TopicCreation};
use crate::task::Hosted;

pub struct Configured {
    pub name: String,
    pub job: Job,
    /// How many tasks it runs as.
    pub tasks: usize,
    pub contracts: Vec<ContractRef>,
    pub key_converter: Converter,
    pub value_converter: Converter,
    pub header_converter: HeaderConverter,
    pub chain: ChainSpec,
    pub producer: Config,
    /// The consumer group that holds a sink's offsets.
    pub group: String,
    pub clients: Clients,
    pub dead_letters: DeadLetterPolicy,
    pub errors: ErrorPolicy,
    pub link: Option<Link>,
    pub deduplication: Option<Deduplication>,
    /// Of a two-way link. It runs within this connector's tasks.
    pub back: Option<Arc<Configured>>,
    /// Those of a relay's destination are its source's.
    pub(super) _secrets: Option<Secrets>,
}

pub enum Job {
    Source(SourceJob),
    Sink(SinkJob),
}

#[derive(Clone)]
pub struct SourceJob {
    pub connector: Hosted<dyn SourceConnector>,
    pub raw: bool,
    pub raw_is_explicit: bool,
    pub(super) raw_topics: TopicCreation,
    pub relay: Option<Arc<RelaySpec>>,
}

impl SourceJob {
    /// How a raw topic is created.
    pub fn spec_of(&self, topic: &str) -> &TopicSpec {
        self.raw_topics.spec_of(topic)
    }
}

#[derive(Clone)]
pub struct SinkJob {
    pub connector: Hosted<dyn SinkConnector>,
    pub topics: Vec<String>,
    pub topics_regex: Option<regex::Regex>,
    /// An option that names a converter which no contract's topic can be read with.
    pub other_converter: Option<&'static str>,
    /// Of a sink that takes bytes.
    pub payload: Option<PayloadFormat>,
    /// Opened in place of `connector`.
    pub inside: Option<Inside>,
    /// In a relay, that of its source.
    pub origin: Option<Arc<dyn lockgate_connector::Origin>>,
}

impl SinkJob {
    /// Whether `topics` or `topics.regex` names it.
    pub fn reads(&self, topic: &str) -> bool {
        self.topics.iter().any(|named| named == topic)
            || self.topics_regex.as_ref().is_some_and(|it| it.is_match(topic))
    }
}

#[derive(Clone)]
pub struct DeadLetterPolicy {
    pub topic: Arc<str>,
    pub spec: TopicSpec,
    pub context_headers: bool,
    /// Otherwise a bad record stops the task, and only a contract's misfits are sent there.
    pub takes_bad_records: bool,
}

/// `customers`, or `customers@2`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ContractRef {
    pub name: String,
    pub version: Option<u32>,
}

impl ContractRef {
    pub fn covers(&self, name: &str, version: u32) -> bool {
        self.name == name && self.version.is_none_or(|pinned| pinned == version)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        other.version.map_or(self.name == other.name, |version| self.covers(&other.name, version))
    }
}

impl fmt::Display for ContractRef {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.name)?;
        self.version.map_or(Ok(()), |version| write!(out, "@{version}"))
    }
}

impl Configured {
    /// A version without a topic is no source's to publish.
    pub fn uses(&self, contract: &Contract) -> bool {
        (contract.materialize() || self.source().is_none())
            && self.contracts.iter().any(|wanted| wanted.covers(contract.name(), contract.version()))
    }

    pub fn source(&self) -> Option<&SourceJob> {
        match &self.job {
            Job::Source(source) => Some(source),
            Job::Sink(_) => None,
        }
    }

    pub fn relay(&self) -> Option<&Arc<RelaySpec>> {
        self.source()?.relay.as_ref()
    }
}
