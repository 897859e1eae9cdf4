//! Lets a sink that keeps offsets in its target go on from Kafka Connect's consumer group.
//!
//! What must hold: a group's offset is adopted only in a partition that has no note, by this sink or by another with
//! its group. Where there is one the group only mirrors some target, and one without offsets is new or was reset.
//! So an offset is in the target before its partition is noted. Each task adopts its own share, as a fenced write.

use std::sync::Arc;

use lockgate_connector::Result;
use lockgate_log::{Log, Offsets};

use super::continuity::Notes;
use super::delivery::Delivery;
use super::input::Batch;
use crate::config::{Configured, SinkJob};
use crate::task::task_state::NOTES;
use crate::task::{Assignment, LogResult};
use crate::worker::store;

/// Adds what it adopts to the target and to `stored`.
pub async fn adopt_group(
    assignment: &Assignment,
    job: &SinkJob,
    delivery: &mut Delivery<'_>,
    stored: &mut Offsets,
) -> Result<()> {
    let offsets = adoptable(assignment, job, stored).await?;
    if offsets.is_empty() {
        return Ok(());
    }
    delivery.deliver(Batch { offsets: offsets.clone(), ..Batch::default() }).await?;
    // At once, or an offset that cannot be read from would come back after each reset.
    let (sink, task) = (&assignment.configured, assignment.share.index);
    let notes = notes_with(&*assignment.services.log, sink, task, offsets.keys()).await?;
    assignment.lease.save(&NOTES.key(&sink.name, task), &notes).await?;
    stored.extend(offsets);
    Ok(())
}

/// For a stopped sink whose offsets in these partitions have been set in its target.
pub async fn note_as_placed(log: &dyn Log, sink: &Configured, partitions: &[(Arc<str>, i32)]) -> Result<()> {
    let notes = notes_with(log, sink, 0, partitions.iter()).await?;
    store::save(log, &NOTES.key(&sink.name, 0), &notes).await
}

async fn adoptable(assignment: &Assignment, job: &SinkJob, stored: &Offsets) -> Result<Offsets> {
    let (log, sink) = (&*assignment.services.log, &assignment.configured);
    let mut topics: Vec<String> = job.topics.iter().map(ToString::to_string).collect();
    if let Some(regex) = &job.topics_regex {
        topics.extend(log.topics().await.for_task()?.into_keys().filter(|topic| regex.is_match(topic)));
    }
    // A contract's old records are its rows.
    topics.retain(|topic| assignment.contracts.iter().all(|contract| contract.read_topic() != topic.as_str()));
    if topics.is_empty() {
        return Ok(Offsets::new());
    }
    let mut offsets = log.group_offsets(&sink.group, &topics).await.for_task()?;
    offsets.retain(|place, _| assignment.share.holds(&place.0, place.1) && !stored.contains_key(place));
    if !offsets.is_empty() {
        for (connector, notes) in NOTES.load_all::<Notes>(log).await? {
            offsets.retain(|(topic, partition), _| {
                let note = notes.get(&**topic).and_then(|notes| notes.get(partition));
                note.is_none_or(|note| connector != sink.name && note.group != sink.group)
            });
        }
    }
    Ok(offsets)
}

async fn notes_with(
    log: &dyn Log,
    sink: &Configured,
    task: usize,
    partitions: impl Iterator<Item = &(Arc<str>, i32)>,
) -> Result<Notes> {
    let mut notes = NOTES.load::<Notes>(log, &sink.name).await?.remove(&task).unwrap_or_default();
    for (topic, partition) in partitions {
        notes.entry(topic.to_string()).or_default().entry(*partition).or_default().group.clone_from(&sink.group);
    }
    Ok(notes)
}
