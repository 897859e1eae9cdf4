//! Reads back what `task::dead_letters` has written.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use lockgate_log::Record;
use serde::{Deserialize, Serialize};

use super::marks::Fate;
use crate::config::{Configured, Inside, Job};
use crate::task::{CONTEXT_PREFIX, CONTRACT_HEADER, Candidate, MISFIT_STAGE, POSITION_HEADER};
use crate::worker::{Catalog, Life};

/// Its place in the dead-letter topic, written as `0-17`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct LetterId {
    pub partition: usize,
    pub offset: i64,
}

impl utoipa::ToSchema for LetterId {}

impl utoipa::PartialSchema for LetterId {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        String::schema()
    }
}

impl fmt::Display for LetterId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}-{}", self.partition, self.offset)
    }
}

impl FromStr for LetterId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = |(partition, offset): (&str, &str)| {
            Some(Self { partition: partition.parse().ok()?, offset: offset.parse().ok().filter(|at| *at >= 0)? })
        };
        text.split_once('-').and_then(read).ok_or("a letter's id is its partition and offset, as in 0-17")
    }
}

impl From<LetterId> for String {
    fn from(id: LetterId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for LetterId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

pub struct DeadLetter {
    pub id: LetterId,
    /// Offsets that hold no other letter of its connector. Marking them all keeps the marks few.
    pub stretch: Range<i64>,
    pub fate: Fate,
    /// With only the headers that the bad record had.
    pub record: Record,
    pub context: Context,
}

/// All of it is missing where the context headers are switched off.
#[derive(Default, Serialize, utoipa::ToSchema)]
#[schema(as = DeadLetterOrigin)]
pub struct Context {
    #[serde(skip)]
    pub connector: Option<String>,
    pub topic: Option<String>,
    /// With `offset`, where a sink read it.
    partition: Option<i32>,
    offset: Option<i64>,
    stage: Option<String>,
    cause: Option<String>,
    /// The version that it did not fit.
    pub contract: Option<String>,
}

/// How a letter is sent again.
pub enum Way {
    /// To its sink alone.
    Deliver(Candidate),
    /// By reading the table of this version again.
    Backfill((String, u32)),
}

impl Context {
    /// Takes it out of the headers. The bad record may have been a letter itself, so the last context counts.
    pub fn take_from(record: &mut Record) -> Self {
        let first = format!("{CONTEXT_PREFIX}topic");
        let Some(start) = record.headers.iter().rposition(|(name, _)| *name == first) else { return Self::default() };
        let headers = record.headers.split_off(start);
        let text = |value: &[u8]| String::from_utf8_lossy(value).into_owned();
        let get = |wanted: &str| {
            let wanted = format!("{CONTEXT_PREFIX}{wanted}");
            headers.iter().find(|(name, _)| *name == wanted)?.1.as_deref().map(text)
        };
        let stage = get("stage");
        let contract =
            record.headers.pop_if(|(name, _)| name == CONTRACT_HEADER && stage.as_deref() == Some(MISFIT_STAGE));
        Self {
            connector: get("connector.name"),
            topic: get("topic"),
            partition: get("partition").and_then(|text| text.parse().ok()),
            offset: get("offset").and_then(|text| text.parse().ok()),
            cause: get("exception.message"),
            contract: contract.and_then(|(_, id)| id.as_deref().map(text)),
            stage,
        }
    }

    pub fn origin(&self) -> Option<(&str, i32, i64)> {
        Some((self.topic.as_deref()?, self.partition?, self.offset?))
    }
}

impl DeadLetter {
    /// Or why there is none.
    pub fn way(&self, connector: &Configured, catalog: &Catalog) -> Result<Way, String> {
        let (name, is_sink) = (&connector.name, connector.source().is_none());
        match (self.context.origin(), &self.context.contract, &self.context.topic) {
            (_, _, None) => Err("it does not say where it came from, since the connector has \
                                 errors.deadletterqueue.context.headers.enable=false"
                .to_owned()),
            _ if matches!(&connector.job, Job::Sink(job) if matches!(job.inside, Some(Inside::Log { .. }))) => {
                Err(format!("{name} writes to this worker's log; post the record to its topic instead"))
            }
            (Some((topic, partition, offset)), contract, _) if is_sink => {
                let record = Record { topic: topic.into(), partition, offset, ..self.record.clone() };
                Ok(Way::Deliver(Candidate { record, lacks_value: contract.is_some() }))
            }
            (None, Some(id), _) if !is_sink => backfill_of(id, connector, catalog),
            _ if connector.relay().is_some() => Err(format!(
                "{name} is a relay, which keeps no log to look for a newer record in; send it from where it came"
            )),
            (None, None, Some(topic)) if self.record.headers.iter().any(|(name, _)| name == POSITION_HEADER) => {
                Err(format!("it holds no row. `lockgate reread {name} {topic} --filter …` reads the row again"))
            }
            _ => Err(format!("{name} cannot read it again; mend it, and send it from where it came")),
        }
    }
}

fn backfill_of(id: &str, source: &Configured, catalog: &Catalog) -> Result<Way, String> {
    let key = id.split_once('@').and_then(|(name, version)| Some((name.to_owned(), version.parse().ok()?)));
    let found = key.and_then(|key| catalog.contracts.get_key_value(&key));
    match found.filter(|(_, contract)| source.uses(contract) && catalog.life_of(contract) != Life::Retired) {
        None => Err(format!("{} no longer publishes {id}", source.name)),
        Some((_, contract)) if contract.is_events() => Err(format!(
            "it holds no row, and reading the table again would repeat every event of {id}. If its readers can take \
             that, run `lockgate contract backfill {id}`"
        )),
        Some((key, _)) => Ok(Way::Backfill(key.clone())),
    }
}
