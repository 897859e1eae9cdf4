//! Shows a connector's offsets as Kafka Connect does, and changes those of a stopped one.
//!
//! What must hold: no change makes a contract's topic, or a sink of a contract, miss a record
//! unnoticed. A reset is always safe, since it fills or reads everything again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lockgate_connector::Error;
use lockgate_log::{Offsets, WriterOptions};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::{Control, Refusal, TargetState, Worker};
use crate::config::{Configured, Job, SinkJob, SourceJob, scrub};
use crate::task::{self, StoredOffset};

/// Holds our own offset as text, beside the original's fields. It is only for reading.
const OWN_FIELD: &str = "lockgate";
const PATIENCE: Duration = Duration::from_secs(45);

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct OffsetEntry {
    pub partition: Json,
    /// Null resets the partition.
    #[serde(default)]
    pub offset: Json,
}

/// Asks a connector's own system.
pub(super) async fn ask<T>(
    name: &str,
    request: impl Future<Output = lockgate_connector::Result<T>>,
) -> Result<T, Refusal> {
    match tokio::time::timeout(PATIENCE, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(Error::Transient(cause))) => Err(Refusal::Unavailable(format!("Connector {name}: {}", scrub(&cause)))),
        Ok(Err(error)) => Err(Refusal::Invalid(format!("Connector {name}: {}", scrub(&error.to_string())))),
        Err(_) => Err(Refusal::Unavailable(format!("Connector {name}: its system did not answer within {PATIENCE:?}"))),
    }
}

impl Worker {
    pub(super) fn configured(&self, name: &str) -> Result<Arc<Configured>, Refusal> {
        self.catalog().connector(name)?.configured.clone().map_err(Refusal::Invalid)
    }

    pub async fn offsets(&self, name: &str) -> Result<Vec<OffsetEntry>, Refusal> {
        let connector = self.configured(name)?;
        let job = match &connector.job {
            Job::Source(job) => job,
            Job::Sink(job) => {
                // The group mirrors a target that cannot be asked, and is never ahead of it.
                let held = match self.held_by(&connector, job).await {
                    Err(Refusal::Unavailable(_)) if job.connector.keeps_offsets() => self.of_group(&connector).await?,
                    held => held?,
                };
                let entry = |((topic, partition), offset): ((Arc<str>, i32), i64)| OffsetEntry {
                    partition: json!({"kafka_partition": partition, "kafka_topic": &*topic}),
                    offset: json!({"kafka_offset": offset}),
                };
                return Ok(held.into_iter().map(entry).collect());
            }
        };
        let (log, mut entries) = (&*self.services.log, Vec::new());
        if let Some(merged) = task::merged_offset(log, &connector, job).await? {
            let offset = job.connector.shown_offset(&merged)?;
            return Ok(vec![OffsetEntry { partition: job.connector.shown_partition(), offset }]);
        }
        for index in task::tasks_with_offsets(log, &connector).await? {
            let stored = StoredOffset::load(log, &task::task_offset_key(name, job, index)).await?;
            let Some(own) = stored.source else { continue };
            let mut offset = job.connector.shown_offset(&own)?;
            if offset != own {
                offset[OWN_FIELD] = own.to_string().into();
            }
            entries
                .push(OffsetEntry { partition: task::task_partition(job.connector.shown_partition(), index), offset });
        }
        Ok(entries)
    }

    async fn of_group(&self, sink: &Configured) -> Result<Offsets, Refusal> {
        let log = sink.view_of(&self.services.log);
        let topics: Vec<String> = log.topics().await?.into_keys().collect();
        Ok(log.group_offsets(&sink.group, &topics).await?)
    }

    async fn held_by(&self, sink: &Configured, job: &SinkJob) -> Result<Offsets, Refusal> {
        match ask(&sink.name, job.connector.stored_offsets(self.sink_context(&sink.name))).await? {
            Some(in_target) => Ok(in_target),
            None => self.of_group(sink).await,
        }
    }
}

impl Control<'_> {
    fn stopped(&self, name: &str) -> Result<Arc<Configured>, Refusal> {
        if self.worker.catalog().connector(name)?.stored.state != TargetState::Stopped {
            return Err(Refusal::Invalid(format!(
                "Connectors must be in the STOPPED state before their offsets can be modified; stop the connector \
                 first: PUT /connectors/{name}/stop"
            )));
        }
        self.worker.configured(name)
    }

    /// Makes a stopped connector start afresh.
    pub async fn reset_offsets(&mut self, name: &str) -> Result<(), Refusal> {
        let connector = self.stopped(name)?;
        match &connector.job {
            Job::Source(_) => {
                for way in [&connector].into_iter().chain(&connector.back) {
                    let (job, log) = (way.source().expect("it is a source"), way.view_of(&self.worker.services.log));
                    for index in task::tasks_with_offsets(&*log, way).await? {
                        self.edit_source(way, job, index, |_| async { Ok((None, Vec::new())) }).await?;
                    }
                    // All that it reads again would be left out.
                    if way.deduplication.is_some() {
                        log.delete_topic(&task::ids_topic(&*log, &way.name)).await?;
                    }
                }
                Ok(())
            }
            Job::Sink(job) => {
                let old = match ask(name, job.connector.stored_offsets(self.worker.sink_context(name))).await {
                    // A reset is the way out of offsets that cannot be read.
                    Err(Refusal::Invalid(_)) => None,
                    old => old?,
                };
                self.replace_in_target(name, job, old, Offsets::new()).await?;
                Ok(task::reset_group(&*connector.view_of(&self.worker.services.log), &connector).await?)
            }
        }
    }

    /// Gives what the operator should know.
    pub async fn alter_offsets(&mut self, name: &str, entries: Vec<OffsetEntry>) -> Result<Vec<String>, Refusal> {
        let connector = self.stopped(name)?;
        match &connector.job {
            Job::Source(job) => self.alter_source(&connector, job, entries).await,
            Job::Sink(job) => self.alter_sink(&connector, job, &entries).await.map(|()| Vec::new()),
        }
    }

    async fn alter_source(
        &self,
        source: &Configured,
        job: &SourceJob,
        entries: Vec<OffsetEntry>,
    ) -> Result<Vec<String>, Refusal> {
        let known = task::tasks_with_offsets(&*self.worker.services.log, source).await?;
        if let Some(merged) = task::merged_offset(&*self.worker.services.log, source, job).await? {
            // Another task's offset would undo a step back. The first takes them all over before they are removed.
            for &index in &known {
                let source_offset = Some(merged.clone());
                let keep = |mut stored: StoredOffset| async move {
                    stored.source = source_offset;
                    Ok(((index == 0).then_some(stored), Vec::new()))
                };
                self.edit_source(source, job, index, keep).await?;
            }
        }
        let mut by_task = BTreeMap::<usize, Vec<OffsetEntry>>::new();
        for entry in entries {
            let named = entry.partition["task"].as_u64().filter(|_| job.connector.shares_work());
            let index = named.unwrap_or(0) as usize;
            if !known.contains(&index) {
                return Err(Refusal::Invalid(format!("Connector {} has no task {index}", source.name)));
            }
            by_task.entry(index).or_default().push(entry);
        }
        let mut notes = Vec::new();
        for (index, entries) in by_task {
            notes.extend(self.alter_task(source, job, index, entries).await?);
        }
        Ok(notes)
    }

    async fn alter_task(
        &self,
        source: &Configured,
        job: &SourceJob,
        index: usize,
        mut entries: Vec<OffsetEntry>,
    ) -> Result<Vec<String>, Refusal> {
        let (name, partition) = (&source.name, task::task_partition(job.connector.shown_partition(), index));
        let mut given = entries.swap_remove(index_of(&partition, &entries)?).offset;
        let mut notes: Vec<String> = entries
            .iter()
            .map(|other| format!("the partition {} is not in use, and is left out", other.partition))
            .collect();
        let is_scalar = |value: &Json| !value.is_object() && !value.is_array();
        match &mut given {
            Json::Null => {}
            Json::Object(fields) if fields.values().all(is_scalar) => _ = fields.shift_remove(OWN_FIELD),
            _ => return Err(Refusal::Invalid("An offset must be null, or an object of plain values".to_owned())),
        }
        let needs = task::needs_of(job, &self.worker.catalog().contracts_of(source));
        let edit = |mut stored: StoredOffset| async move {
            if given.is_null() {
                return Ok((None, Vec::new()));
            }
            // What was shown is less exact than what is stored.
            if stored.source.as_ref().is_some_and(|own| job.connector.shown_offset(own).as_ref() == Ok(&given)) {
                return Ok((Some(stored), Vec::new()));
            }
            let versions: Vec<String> = stored.progress()?.into_keys().collect();
            if !versions.is_empty() {
                return Err(Refusal::Invalid(format!(
                    "Connector {name} publishes {}, which would miss or repeat changes from another offset. Reset its \
                     offsets first (DELETE /connectors/{name}/offsets), which has each version filled anew",
                    versions.join(", ")
                )));
            }
            let adopted = ask(name, job.connector.adopt_offset(given, stored.source.as_ref(), &needs)).await?;
            stored.source = adopted.offset;
            Ok((stored.source.is_some().then_some(stored), adopted.notes))
        };
        notes.extend(self.edit_source(source, job, index, edit).await?);
        Ok(notes)
    }

    /// Fences the last task, so that `edit` sees all that it has stored.
    async fn edit_source<F: Future<Output = Result<(Option<StoredOffset>, Vec<String>), Refusal>>>(
        &self,
        source: &Configured,
        job: &SourceJob,
        index: usize,
        edit: impl FnOnce(StoredOffset) -> F,
    ) -> Result<Vec<String>, Refusal> {
        let (services, key) = (&self.worker.services, task::task_offset_key(&source.name, job, index));
        let options = WriterOptions { buffer_bytes: services.buffer_bytes, producer: source.producer.clone() };
        let mut writer = services.log.writer(&task::task_writer_name(&source.name, index), options).await?;
        self.confirm().await?;
        let (offset, notes) = edit(StoredOffset::load(&*services.log, &key).await?).await?;
        let text = offset.map(|offset| offset.to_text());
        let stored = tokio::task::spawn_blocking(move || writer.commit(Some((&key, text.as_deref())))).await;
        stored.map_err(|error| Refusal::Failed(scrub(&error.to_string())))??;
        Ok(notes)
    }

    async fn alter_sink(&self, sink: &Configured, job: &SinkJob, entries: &[OffsetEntry]) -> Result<(), Refusal> {
        let (log, name) = (sink.view_of(&self.worker.services.log), &sink.name);
        let changes = entries.iter().map(sink_offset).collect::<Result<Vec<_>, _>>()?;
        let (old, of_group) = (self.worker.held_by(sink, job).await?, self.worker.of_group(sink).await?);
        let mut offsets = old.clone();
        let contracts = self.worker.catalog().contracts_of(sink);
        let mut named: Vec<Place> = changes.iter().map(|(place, _)| place.clone()).collect();
        for (place, offset) in changes {
            let Some(offset) = offset else {
                offsets.remove(&place);
                continue;
            };
            let (topic, partition) = &place;
            let refuse = |cause: String| Err(Refusal::Invalid(format!("Partition {partition} of {topic} {cause}")));
            let Some(marks) = log.watermarks(topic).await?.get(*partition as usize).copied() else {
                return refuse("does not exist".to_owned());
            };
            // A group may have old offsets in topics that it no longer reads.
            if !(marks.start..=marks.end).contains(&offset) && of_group.get(&place) != Some(&offset) {
                return refuse(format!("has no offset {offset}; give one from {} to {}", marks.start, marks.end));
            }
            let contract = contracts.iter().find(|contract| contract.read_topic() == &**topic);
            if let Some(contract) = contract.filter(|_| offset > offsets.get(&place).copied().unwrap_or(marks.start)) {
                return refuse(format!(
                    "holds {}, and the sink would miss records of it. To get past a bad one, set errors.tolerance=all",
                    task::version_id(contract)
                ));
            }
            offsets.insert(place, offset);
        }
        self.replace_in_target(name, job, Some(old), offsets.clone()).await?;
        if job.connector.keeps_offsets() {
            task::note_as_placed(&*self.worker.services.log, sink, &named).await?;
        }
        named.retain(|place| of_group.contains_key(place) && !offsets.contains_key(place));
        log.delete_partition_offsets(&sink.group, &named).await?;
        // The log takes no offsets for a topic that is gone.
        let topics = log.topics().await?;
        offsets.retain(|(topic, _), _| topics.contains_key(&**topic));
        Ok(log.commit_group_offsets(&sink.group, &offsets).await?)
    }

    async fn replace_in_target(
        &self,
        name: &str,
        job: &SinkJob,
        old: Option<Offsets>,
        new: Offsets,
    ) -> Result<(), Refusal> {
        self.confirm().await?;
        match job.connector.keeps_offsets() {
            true => ask(name, job.connector.replace_offsets(self.worker.sink_context(name), old, new)).await,
            false => Ok(()),
        }
    }
}

/// Connect keeps the partitions of earlier configs too, and an older release of a connector may have named more in its own.
fn index_of(partition: &Json, entries: &[OffsetEntry]) -> Result<usize, Refusal> {
    let holds_it =
        |given: &Json| partition.as_object().is_some_and(|own| own.iter().all(|(key, it)| given[key] == *it));
    let wider: Vec<usize> = (0..entries.len()).filter(|index| holds_it(&entries[*index].partition)).collect();
    let same = entries.iter().rposition(|entry| entry.partition == *partition);
    same.or(wider.first().copied().filter(|_| wider.len() == 1)).ok_or_else(|| {
        Refusal::Invalid(format!("This connector has one partition, {partition}; give an offset for that"))
    })
}

type Place = (Arc<str>, i32);

/// As in Connect, a number may come as text.
fn sink_offset(OffsetEntry { partition, offset }: &OffsetEntry) -> Result<(Place, Option<i64>), Refusal> {
    let number = |value: &Json| value.as_i64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|it| *it >= 0);
    let index = number(&partition["kafka_partition"]).and_then(|index| i32::try_from(index).ok());
    let (Some(topic), Some(index)) = (partition["kafka_topic"].as_str(), index) else {
        return Err(Refusal::Invalid(
            "The partition for a sink connector offset must contain the keys 'kafka_topic' and 'kafka_partition', a \
             name and a whole number"
                .to_owned(),
        ));
    };
    lockgate_log::check_topic_name(topic).map_err(Refusal::Invalid)?;
    match number(&offset["kafka_offset"]) {
        None if !offset.is_null() => Err(Refusal::Invalid(
            "The offset for a sink connector should either be null or contain the key 'kafka_offset', a whole number"
                .to_owned(),
        )),
        offset => Ok(((topic.into(), index), offset)),
    }
}
