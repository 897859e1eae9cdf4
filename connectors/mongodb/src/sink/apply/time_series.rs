//! A time series has no unique `_id`, so it would take a replayed measurement twice.
//!
//! Measurements are written in order, so those that an earlier task wrote are a start of each partition.
//! A task therefore looks for its generated `_id`s until it has written one of that partition itself.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use lockgate_connector::{Error, Result, SinkRecord};
use lockgate_schemas::Bson;
use lockgate_schemas::bson::ElementType;
use mongodb::bson::doc;

use super::deployment::unreadable;
use super::target::Target;
use super::{Job, Refusal};
use crate::connection::classify;
use crate::sink::options::TimeSeries;
use crate::sink::raw::{self, Push};
use crate::sink::write::Action;

/// The partitions whose further records no earlier task wrote.
#[derive(Default)]
pub struct Settled(Mutex<HashSet<(Arc<str>, i32)>>);

struct Measurement<'a> {
    write: usize,
    id: &'a Bson,
    millis: i64,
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
        self.database.run_command(create).await.map(drop).map_err(classify)
    }
}

impl Job<'_> {
    pub(super) async fn measure(&self, series: &TimeSeries, records: &[SinkRecord]) -> Result<Refusal> {
        let partition = |write: usize| {
            let record = &records[self.writes[write].record];
            (record.topic.name.clone(), record.partition)
        };
        let settled = || self.target.settled.0.lock().expect("no holder panics");
        let doubtful = |index: usize| {
            let write = &self.writes[index];
            let Action::Insert { document, has_own_id: true } = &write.action else { return None };
            if settled().contains(&partition(index)) {
                return None;
            }
            let millis = document.get(&series.time_field).ok()??.as_millis()?;
            Some(Measurement { write: index, id: write.selector.as_id()?, millis })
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
        let span = raw::document(64, |filter| {
            filter.nested(&series.time_field, |range| {
                bounds.iter().try_for_each(|(name, time)| {
                    range.push(name, ElementType::DateTime, &time.unwrap_or(0).to_le_bytes())
                })
            })
        });
        let ids: Vec<_> = measurements.iter().map(|each| each.id).collect();
        let stored = self.target.stored_ids(&ids, Some(&span.map_err(unreadable)?)).await?;
        let stored: HashSet<_> = stored.iter().map(Bson::bytes).collect();
        for found in measurements.iter().filter(|each| stored.contains(each.id.bytes())) {
            self.progress.finish(&self.step(found.write));
        }
        Ok(())
    }
}
