//! A source task: polls the source, encodes each batch and hands it to the committer.

mod coverage;
mod fills;
mod misfits;
mod offset;
mod orders;
mod outbox;
mod output;
mod partitions;
mod publisher;
mod raw_reads;
mod reading;
mod routed;
mod screening;
mod signal_topic;
mod tables;
mod transforming;
mod versions;

use std::sync::Arc;

use lockgate_connector::{Needs, Result, TableNeeds};
use lockgate_failpoints::failpoint;
use lockgate_transforms::Contract;
use tokio_util::sync::CancellationToken;

pub use coverage::Coverage;
pub use offset::{
    StoredOffset, VersionState, merged_offset, offset_key, task_offset_key, task_partition, tasks_with_offsets,
    version_id,
};
pub use orders::{Action, Order, Subject};
pub use output::{Destination, Encoders, POSITION_HEADER};
pub use partitions::PartitionCounts;
pub use versions::topic_spec;

use super::Assignment;
use super::committer::Committer;
use super::task_state::OFFSET_HOLDERS;
use crate::config::SourceJob;
use reading::Reading;

pub fn needs_of(job: &SourceJob, contracts: &[Arc<Contract>]) -> Needs {
    Needs { raw: job.raw, ..needs_of_contracts(contracts) }
}

pub fn needs_of_contracts(contracts: &[Arc<Contract>]) -> Needs {
    let mut needs = Needs::default();
    for contract in contracts {
        let nothing = || TableNeeds { columns: Some(Default::default()), old_rows: false };
        let table = needs.tables.entry(contract.from().to_owned()).or_insert_with(nothing);
        table.columns = table.columns.take().zip(contract.columns_used()).map(|(known, more)| &known | &more);
        table.old_rows |= contract.reads_old_rows();
    }
    needs
}

pub async fn run(assignment: &Assignment, job: &SourceJob, stop: &CancellationToken) -> Result<()> {
    let (name, task) = (&assignment.configured.name, assignment.share.index);
    let key = task_offset_key(name, job, task);
    let Some(opened) = stop.run_until_cancelled(Committer::open(assignment, Some(key))).await else { return Ok(()) };
    let (committer, mut stored) = opened?;
    failpoint!("offset.read.after");
    let mut reading = Reading::new(assignment, job, None);
    let read = async {
        if task > 0 {
            assignment.lease.save(&OFFSET_HOLDERS.key(name, task), &()).await?;
        }
        if let Some(merged) = merged_offset(&*assignment.services.log, &assignment.configured, job).await? {
            stored.source = Some(merged);
        }
        match &job.relay {
            None => reading.log(&committer, stored, stop).await,
            Some(relay) if relay.is_outbox => outbox::run(assignment, relay, &committer, stop).await,
            Some(relay) => reading.relay(relay, &relay.destinations, &committer, stored, stop).await,
        }
    };
    let outcome = read.await;
    committer.close().await;
    reading.end().await;
    outcome
}
