//! A time series has no unique `_id`, so it would take a replayed measurement twice.
//!
//! Measurements are written in order, so those that an earlier task wrote are a start of each partition.
//! A task therefore looks for its measurements until it has written one of that partition itself.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use lockgate_connector::{Error, Result, SinkRecord};
use lockgate_schemas::Bson;
use lockgate_schemas::bson::{DocumentWriter, ElementType, write_array};
use mongodb::bson::doc;

use super::target::{Seen, Target, among};
use super::{Job, Refusal};
use crate::connection::{classify, code};
use crate::sink::identity::content;
use crate::sink::options::TimeSeries;
use crate::sink::raw::{self, ID, Push};
use crate::sink::write::Action;

const NAMESPACE_EXISTS: i32 = 48;

/// The partitions whose further records no earlier task wrote.
#[derive(Default)]
pub struct Settled(Mutex<HashSet<(Arc<str>, i32)>>);

struct Measurement<'a> {
    write: usize,
    id: &'a Bson,
    millis: i64,
    /// What tells it from all others: a generated `_id`, or else the whole document.
    mark: &'a Bson,
}

impl Target {
    pub(super) async fn prepare_series(&self, series: &TimeSeries) -> Result<()> {
        if let Some(options) = self.creation_options().await.map_err(classify)? {
            return match options.get_document("timeseries").and_then(|found| found.get_str("timeField")) {
                Ok(time_field) if time_field == series.time_field => Ok(()),
                _ => Err(Error::Fatal(format!(
                    "it exists, and is not a time series over `{}`; name another collection, or change timeseries.timefield",
                    series.time_field
                ))),
            };
        }
        let mut shape = doc! {"timeField": &series.time_field};
        shape.extend(series.meta_field.iter().map(|name| ("metaField".to_owned(), name.into())));
        shape.extend(series.granularity.iter().map(|unit| ("granularity".to_owned(), unit.into())));
        let mut create = doc! {"create": &*self.namespace.collection, "timeseries": shape};
        create.extend(series.expiry_seconds.map(|seconds| ("expireAfterSeconds".to_owned(), seconds.into())));
        self.database.run_command(create).await.map(drop).map_err(|error| match code(&error) {
            Some(NAMESPACE_EXISTS) => Error::Transient("it was created just now, perhaps by another task".to_owned()),
            _ => classify(error),
        })
    }
}

impl Job<'_> {
    pub(super) async fn measure(&self, series: &TimeSeries, records: &[SinkRecord]) -> Result<Refusal> {
        let partition = |write: usize| {
            let record = &records[self.writes[write].record];
            (record.topic.original.clone(), record.partition)
        };
        let settled = || self.target.settled.0.lock().expect("no holder panics");
        let doubtful = |index: usize| {
            let write = &self.writes[index];
            let Action::Insert { document, has_own_id } = &write.action else { return None };
            if settled().contains(&partition(index)) {
                return None;
            }
            let millis = document.get(&series.time_field).ok()??.as_millis()?;
            let id = write.selector.as_id()?;
            Some(Measurement { write: index, id, millis, mark: if *has_own_id { id } else { document } })
        };
        let doubtful: Vec<_> = (0..self.writes.len()).filter_map(doubtful).collect();
        for chunk in doubtful.chunks(1000) {
            self.finish_stored(series, chunk).await?;
        }
        let new: Vec<_> =
            doubtful.iter().map(|each| each.write).filter(|write| !self.progress.is_done(*write)).collect();
        let refusal = self.in_order().await?;
        settled().extend(new.into_iter().filter(|write| self.progress.is_done(*write)).map(partition));
        Ok(refusal)
    }

    async fn finish_stored(&self, series: &TimeSeries, measurements: &[Measurement<'_>]) -> Result<()> {
        let times = || measurements.iter().map(|each| each.millis);
        let bounds = [("$gte", times().min()), ("$lte", times().max())];
        let date = |millis: i64, out: &mut Vec<u8>| raw::copy(ElementType::DateTime, &millis.to_le_bytes(), out);
        let ids: Vec<_> = measurements.iter().map(|each| each.id).collect();
        let query = |find: &mut DocumentWriter| {
            find.nested("filter", |filter| {
                among(filter, &ids)?;
                filter.nested(&series.time_field, |test| {
                    bounds
                        .iter()
                        .try_for_each(|(name, time)| test.push_with(name, |out| date(time.unwrap_or(0), out)))?;
                    // An `_id` that is not generated may be that of a whole series.
                    match measurements.iter().any(|each| each.mark != each.id) {
                        true => test.push_with("$in", |out| write_array(out, times(), date)),
                        false => Ok(()),
                    }
                })
            })
        };
        let stored = self.target.find(Seen::Written, usize::MAX, &query).await?;
        // No write of ours waits for these, and a step-down could still take them back.
        if !stored.is_empty()
            && self.target.deployment.waits_for_majority()
            && self.target.find(Seen::ByMajority, usize::MAX, &query).await?.len() < stored.len()
        {
            return Err(Error::Transient("a majority has yet to confirm the last task's measurements".to_owned()));
        }
        let hash = |mark: &Bson| content(mark.kind(), mark.bytes());
        let mut counts = HashMap::<u64, usize>::new();
        for document in &stored {
            for mark in document.get(ID).ok().flatten().iter().chain([document]) {
                *counts.entry(hash(mark)).or_default() += 1;
            }
        }
        for each in measurements {
            if let Some(count) = counts.get_mut(&hash(each.mark)).filter(|count| **count > 0) {
                *count -= 1;
                self.progress.finish(&self.step(each.write));
            }
        }
        Ok(())
    }
}
