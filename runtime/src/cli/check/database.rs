//! Tries contracts on a source's database, with no worker.
//!
//! What must hold: it only reads, its memory does not grow with the table, and of a row it reports only the key.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use anyhow::bail;
use futures_util::TryStreamExt;
use lockgate_schemas::avro::Encoder;
use lockgate_schemas::json::describe_key;
use lockgate_schemas::{Change, Table, Value, ValueError};
use lockgate_transforms::{Applied, Contract, Fields, Misfit, Output, Plan};
use regex::Regex;

use super::local::Local;
use crate::cli::files::sources_in;
use crate::config::{BareSource, Plugins};
use crate::draft::answer;
use crate::task::{needs_of_contracts, version_id};
use crate::worker::finding::{Finding, Grade, Kind, Objection, Tally};
use crate::worker::{Refusal, captured};

const MAX_CAUSES: usize = 50;
const IDS_SHOWN: usize = 3;
const OTHER_CAUSES: &str = "other causes than these";

static INDEX: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\[[0-9]+\]").expect("a regex"));

pub fn sources(files: &[PathBuf], plugins: &Plugins) -> anyhow::Result<Vec<BareSource>> {
    let mut sources = Vec::new();
    for file in files {
        match sources_in(file, plugins)? {
            found if found.is_empty() => bail!("{} holds no source connector", file.display()),
            found => sources.extend(found),
        }
    }
    Ok(sources)
}

/// Each contract goes to the source that names it, or else to one that captures its table.
pub async fn try_contracts(
    sources: &[BareSource],
    local: &Local<'_>,
    limit: Option<usize>,
    findings: &mut Vec<Finding>,
) {
    let mut tables = Vec::new();
    for source in sources {
        match answer(source.connector.describe()).await {
            Ok(found) => tables.push(found),
            Err(cause) => return findings.push(Finding::error(Grade::Unchecked, Objection::new(cause))),
        }
    }
    let mut trials: BTreeMap<(usize, &str), Vec<Trial<'_>>> = BTreeMap::new();
    let mut is_any_tried = false;
    for finding in findings.iter_mut().filter(|finding| finding.kind == Kind::Contract) {
        let Some(contract) = local.contracts.iter().find(|contract| version_id(contract) == finding.name) else {
            continue;
        };
        // Its base is missing, which the finding says.
        let Some(root) = contract.lineage().last().filter(|root| root.base().is_none()) else { continue };
        let from = contract.from();
        let table_in = |at: usize| tables[at].iter().find(|table| table.topic == from);
        let names = |at: &usize| {
            let wants = |one: &Contract| sources[*at].contracts.iter().any(|it| it.covers(one.name(), one.version()));
            contract.lineage().any(wants)
        };
        let all = || 0..sources.len();
        let source = (all().find(names).or_else(|| all().find(|at| table_in(*at).is_some())))
            .or_else(|| all().find(|at| sources[*at].contracts.is_empty()));
        let Some(at) = source.filter(|_| root.materialize()) else {
            finding.note("it was not tried: no source in --connector publishes it".to_owned());
            continue;
        };
        is_any_tried = true;
        let Some(table) = table_in(at) else {
            let hint = captured(from, &tables[at].iter().map(|table| table.topic.as_str()).collect::<Vec<_>>());
            let (grade, cause) = match sources[at].connector.table_to_come(from) {
                Some(_) => (Grade::Unchecked, format!("the collection of {from} does not exist, so nothing was tried")),
                None => (Grade::Refused, format!("the source does not capture {from}")),
            };
            finding.object(grade, Objection::to("from", format!("{cause}{hint}")));
            continue;
        };
        match contract.plan(table) {
            Ok(plan) => {
                plan.set_aside().iter().for_each(|note| finding.note(note.clone()));
                trials.entry((at, from)).or_default().push(Trial::new(contract, finding));
            }
            Err(misfit) => finding.object(Grade::Refused, Objection::to("chains", misfit)),
        }
    }
    for ((at, topic), mut trials) in trials {
        let read = read(&sources[at], topic, limit, &mut trials).await;
        trials.into_iter().for_each(|trial| trial.report(limit, read.as_ref().err()));
    }
    if !is_any_tried {
        let cause = "no source in --connector publishes any of these contracts, so nothing was tried";
        findings.push(Finding::error(Grade::Unchecked, Objection::new(cause)));
    }
}

/// One read serves all the contracts of a table.
async fn read(source: &BareSource, topic: &str, limit: Option<usize>, trials: &mut [Trial<'_>]) -> Result<(), Refusal> {
    let needs = needs_of_contracts(&Vec::from_iter(trials.iter().map(|trial| trial.contract.clone())));
    let mut rows = answer(source.connector.sample(topic, &needs, limit)).await?;
    while let Some(row) = answer(rows.try_next()).await? {
        for trial in &mut *trials {
            trial
                .take(&row)
                .map_err(|misfit| Refusal::Unavailable(format!("the table changed meanwhile: {misfit}")))?;
        }
    }
    Ok(())
}

struct Trial<'a> {
    contract: &'a Arc<Contract>,
    finding: &'a mut Finding,
    /// For the table as the rows have it.
    plan: Option<Plan>,
    encoding: Encoding,
    tally: Tally,
    causes: BTreeMap<String, Cause>,
    /// A misfit would stop the source, rather than become a dead letter.
    would_stop: bool,
}

#[derive(Default)]
struct Cause {
    count: u64,
    ids: Vec<String>,
}

/// Some misfits show only when a record is written.
struct Encoding {
    key: Encoder,
    value: Encoder,
    bytes: Vec<u8>,
}

impl Output for Encoding {
    fn record(&mut self, key: Fields<'_>, value: Option<Fields<'_>>) -> Result<(), ValueError> {
        self.bytes.clear();
        self.key.encode_fields(key, &mut self.bytes)?;
        value.map_or(Ok(()), |value| self.value.encode_fields(value, &mut self.bytes))
    }
}

impl<'a> Trial<'a> {
    fn new(contract: &'a Arc<Contract>, finding: &'a mut Finding) -> Self {
        let (key, value) = (Encoder::new(contract.key_schema()), Encoder::new(contract.value_schema()));
        let encoding = Encoding { key, value, bytes: Vec::new() };
        Self {
            contract,
            finding,
            plan: None,
            encoding,
            tally: Tally::default(),
            causes: BTreeMap::new(),
            would_stop: false,
        }
    }

    fn take(&mut self, row: &Change) -> Result<(), Misfit> {
        let plan = match &mut self.plan {
            Some(plan) => plan,
            none => none.insert(self.contract.plan(&row.table)?),
        };
        self.tally.rows += 1;
        match plan.apply(row, &mut self.encoding) {
            Ok(Applied::Written) => {}
            Ok(_) => self.tally.filtered += 1,
            Err(misfit) => {
                self.tally.misfits += 1;
                self.would_stop |= !misfit.is_dead_letter();
                // Which item of an array is at fault makes no other cause.
                let cause = INDEX.replace_all(misfit.cause(), "[]");
                let has_room = self.causes.len() < MAX_CAUSES || self.causes.contains_key(&*cause);
                let cause = self.causes.entry(if has_room { cause.into_owned() } else { OTHER_CAUSES.to_owned() });
                let Cause { count, ids } = cause.or_default();
                *count += 1;
                if ids.len() < IDS_SHOWN {
                    ids.extend(id_of(row));
                }
            }
        }
        Ok(())
    }

    fn report(self, limit: Option<usize>, failure: Option<&Refusal>) {
        let Self { finding, mut tally, causes, would_stop, .. } = self;
        tally.complete = failure.is_none() && limit.is_none_or(|limit| tally.rows < limit as u64);
        let is_tolerated = !would_stop && tally.misfits < tally.rows;
        let mut causes = Vec::from_iter(causes);
        causes.sort_by_key(|(cause, found)| (cause == OTHER_CAUSES, Reverse(found.count)));
        for (cause, Cause { count, ids }) in causes {
            let grade = if is_tolerated { Grade::Valid } else { Grade::Refused };
            finding.object(grade, Objection { count: Some(count), ids, ..Objection::to("chains", cause) });
        }
        if is_tolerated && tally.misfits > 0 {
            finding.note("its misfits would become dead letters".to_owned());
        }
        if let Some(failure) = failure {
            finding.object(Grade::Unchecked, Objection::new(format!("the read broke off: {failure}")));
        }
        finding.tried = Some(tally);
    }
}

fn id_of(Change { table, after, .. }: &Change) -> Option<String> {
    let row = after.as_deref()?;
    if let (true, Some(Value::Bson(id))) = (table.documents, row.get(Table::ID_COLUMN)) {
        return Some(format!("_id {}", id.describe()));
    }
    let is_read = |key: &&Vec<usize>| !key.is_empty() && key.iter().all(|column| row[*column] != Value::Absent);
    let key = [&table.key].into_iter().chain(&table.unique_keys).find(is_read)?;
    Some(describe_key(key.iter().map(|column| (&table.columns[*column], &row[*column]))))
}
