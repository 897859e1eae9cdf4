//! What a source task prepares once for each shape of a table: its raw topic with the encoders, and its contracts.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use lockgate_connector::{Error, Event, Result};
use lockgate_schemas::Table;

use super::output::{Destination, RawTopic};
use super::transforming::RawInput;
use super::versions::{Route, Versions};
use crate::config::SourceJob;
use crate::task::Assignment;
use crate::task::committer::Committer;

/// The stream and its re-reads may each hold another shape of one table.
const SHAPES_KEPT: usize = 4;
/// Tables that are prepared together share writes to the registry. Each may hold a thread while it asks Kafka.
const PREPARED_AT_ONCE: usize = 64;

pub struct Outputs {
    /// Keeps the address that these are found by from being used again.
    table: Arc<Table>,
    pub raw: Option<Raw>,
    pub routes: Vec<Route>,
}

pub enum Raw {
    Direct(Box<RawTopic>),
    Transformed(RawInput),
}

pub struct Tables<'a> {
    maker: RawMaker<'a>,
    /// In the order of their tables' addresses.
    pub outputs: Vec<Outputs>,
    /// By namespace and name, since several collections may share a topic.
    shape_counts: HashMap<(String, String), usize>,
    /// Where [`Self::prepare_ahead`] ended, and why.
    fault: Option<(Arc<Table>, Error)>,
}

#[derive(Clone, Copy)]
pub struct RawMaker<'a> {
    pub assignment: &'a Assignment,
    pub job: &'a SourceJob,
    pub committer: &'a Committer,
    pub is_transformed: bool,
}

impl<'a> Tables<'a> {
    pub fn new(maker: RawMaker<'a>) -> Self {
        Self { maker, outputs: Vec::new(), shape_counts: HashMap::new(), fault: None }
    }

    fn find(&self, table: &Arc<Table>) -> Result<usize, usize> {
        self.outputs.binary_search_by_key(&Arc::as_ptr(table), |known| Arc::as_ptr(&known.table))
    }

    /// Where `table`'s outputs are, until the next call.
    pub async fn prepare(&mut self, table: &Arc<Table>, versions: &Versions<'_>) -> Result<usize> {
        if let Ok(known) = self.find(table) {
            return Ok(known);
        }
        if let Some((_, error)) = self.fault.take_if(|(failed, _)| Arc::ptr_eq(failed, table)) {
            return Err(error);
        }
        // Boxed, so that each change's future does not carry the state of making a topic.
        let raw = Box::pin(self.maker.make(table)).await?;
        Ok(self.add(table, raw, versions))
    }

    /// Prepares a batch's new tables side by side, also those that the task may stop short of. A fault waits for
    /// its table's turn, so that the events before it are written.
    pub async fn prepare_ahead(&mut self, events: &[Event], versions: &Versions<'_>) {
        self.fault = None;
        let (mut new, mut topics, mut last) = (Vec::new(), HashSet::new(), None);
        for event in events {
            let (Event::Change(change) | Event::RawRow(change)) = event else { continue };
            let table = &change.table;
            let is_other = last.replace(table).is_none_or(|last| !Arc::ptr_eq(last, table));
            // A topic's later shapes are left for their turn, so that its schemas are registered in order. So is a
            // topic that Kafka takes for an earlier one.
            if is_other && self.find(table).is_err() && topics.insert(table.topic.replace('.', "_")) {
                new.push(table.clone());
            }
        }
        if new.len() < 2 {
            return;
        }
        let maker = self.maker;
        let make = |table: Arc<Table>| async move { (maker.make(&table).await, table) };
        let mut made = stream::iter(new).map(make).buffered(PREPARED_AT_ONCE);
        while let Some((raw, table)) = made.next().await {
            match raw {
                Ok(raw) => _ = self.add(&table, raw, versions),
                Err(error) => {
                    self.fault = Some((table, error));
                    break;
                }
            }
        }
    }

    fn add(&mut self, table: &Arc<Table>, raw: Option<Raw>, versions: &Versions<'_>) -> usize {
        let shapes = self.shape_counts.entry((table.namespace.clone(), table.name.clone())).or_default();
        if *shapes >= SHAPES_KEPT {
            self.outputs.retain(|known| (&known.table.namespace, &known.table.name) != (&table.namespace, &table.name));
            *shapes = 0;
        }
        *shapes += 1;
        let (Ok(place) | Err(place)) = self.find(table);
        self.outputs.insert(place, Outputs { table: table.clone(), raw, routes: versions.routes(table) });
        place
    }
}

impl RawMaker<'_> {
    async fn make(self, table: &Arc<Table>) -> Result<Option<Raw>> {
        if !self.job.raw {
            return Ok(None);
        }
        self.make_raw(table).await.map(Some).map_err(|error| match error {
            // It is the table that does not fit, so no record of it may be let go.
            Error::Record(cause) => Error::Fatal(cause).context(&table.topic),
            other => other.context(&table.topic),
        })
    }

    async fn make_raw(self, table: &Arc<Table>) -> Result<Raw> {
        let view = self.job.connector.raw_view(table)?;
        if self.is_transformed {
            return Ok(Raw::Transformed(RawInput::new(view, &table.topic)));
        }
        let destination = Destination::prepare(&table.topic, self.job.spec_of(&table.topic), self.committer).await?;
        let topic = RawTopic::new(view, destination, &self.assignment.configured).await;
        topic.map(|topic| Raw::Direct(Box::new(topic))).map_err(|error| self.assignment.stage_fault(error))
    }
}
