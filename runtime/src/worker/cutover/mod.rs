//! Moves a reader from one version of a contract to another.
//!
//! What must hold: the reader may get a change twice, but misses none. Its offsets on the new topic
//! are stored first, and the cut-over itself last, in one write. Until then it is a reader of the old
//! version, whose offsets are left alone, so after a crash the same request is simply made again.

mod group;
mod landing;
mod sink;

use std::time::Duration;

use lockgate_log::{Offsets, Search};
use lockgate_transforms::Contract;
use serde::{Deserialize, Serialize};

use super::readers::ReaderKind;
use super::{Catalog, Control, Life, Refusal, Worker};
use crate::config::Job;
use crate::task::version_id;

/// How long a look into a topic waits for an open transaction.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CutOver {
    /// A sink, or else a consumer group. `group:NAME` is always a group.
    reader: String,
    from: u32,
    to: u32,
    /// By default a sink does, and a group does not.
    pub replay: Option<bool>,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = CutOverReport)]
pub struct Report {
    reader: String,
    kind: ReaderKind,
    from: u32,
    to: u32,
    dry_run: bool,
    /// False if it had been cut over before.
    moved: bool,
    replay: bool,
    topic: String,
    /// Where it goes on, for each partition in order.
    offsets: Vec<i64>,
    lag: i64,
    notes: Vec<String>,
}

/// One request, with the versions that it names.
struct Move<'a> {
    worker: &'a Worker,
    catalog: &'a Catalog,
    request: &'a CutOver,
    reader: &'a str,
    from: &'a Contract,
    to: &'a Contract,
}

impl Control<'_> {
    pub async fn cut_over(&mut self, name: &str, request: &CutOver) -> Result<Report, Refusal> {
        self.settle().await?;
        let (worker, catalog) = (self.worker, self.worker.catalog());
        let (from, to) = (catalog.contract(name, request.from)?, catalog.contract(name, request.to)?);
        if request.from == request.to {
            return Err(Refusal::Invalid(format!("from and to are both {}; name two versions", version_id(to))));
        }
        let reader = request.reader.strip_prefix("group:").unwrap_or(&request.reader);
        let step = Move { worker, catalog: &catalog, request, reader, from, to };
        if catalog.life_of(to) == Life::Retired {
            return Err(step.refuse(format!("{} is retired", version_id(to))));
        }
        let connector = catalog.configured().find(|connector| connector.name == request.reader);
        match connector.map(|connector| (connector, &connector.job)) {
            Some((sink, Job::Sink(job))) => self.move_sink(&step, sink, job).await,
            _ => self.move_group(&step).await,
        }
    }
}

impl<'a> Move<'a> {
    fn refuse(&self, reason: impl std::fmt::Display) -> Refusal {
        let (from, to) = (version_id(self.from), version_id(self.to));
        Refusal::Conflict(format!("{} cannot be cut over from {from} to {to}: {reason}", self.reader))
    }

    async fn search(&self, contract: &Contract) -> Result<Search<'a>, Refusal> {
        Ok(Search::open(&*self.worker.services.log, contract.read_topic(), PATIENCE).await?)
    }

    /// With no `offsets`, of a cut-over that was made before.
    async fn report(
        &self,
        kind: ReaderKind,
        replay: bool,
        offsets: Option<&Offsets>,
        mut notes: Vec<String>,
    ) -> Result<Report, Refusal> {
        let CutOver { from, to, dry_run, .. } = *self.request;
        let search = self.search(self.to).await?;
        let places = offsets.map(|offsets| search.places_of(offsets)).unwrap_or_default();
        if self.catalog.life_of(self.to) == Life::Deprecated {
            notes.push(format!("{} is deprecated", version_id(self.to)));
        }
        if let Some(unfilled) = self.to.stored().filter(|stored| replay && !stored.backfill() && !stored.is_events()) {
            let id = version_id(unfilled);
            notes.push(format!(
                "{id} has `backfill: false`, so it may lack older rows; `lockgate contract backfill {id}` adds them"
            ));
        }
        let (reader, topic) = (self.reader.to_owned(), search.topic.to_string());
        let (moved, lag) = (offsets.is_some(), search.count_from(&places).await);
        Ok(Report { reader, kind, from, to, dry_run, moved, replay, topic, offsets: places, lag, notes })
    }
}

fn offsets_at(search: &Search<'_>, places: Vec<i64>) -> Offsets {
    (0..).zip(places).map(|(partition, offset)| ((search.topic.clone(), partition), offset)).collect()
}
