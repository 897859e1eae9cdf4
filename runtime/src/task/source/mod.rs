//! A source task: polls the source, encodes each batch and hands it to the committer.

mod coverage;
mod fills;
mod misfits;
mod offset;
mod orders;
mod output;
mod publisher;
mod raw_reads;
mod routed;
mod signal_topic;
mod transforming;
mod versions;

use std::sync::Arc;

use lockgate_connector::{Needs, Result, SourceContext, TableNeeds};
use lockgate_failpoints::failpoint;
use lockgate_transforms::Contract;
use tokio_util::sync::CancellationToken;

pub use coverage::Coverage;
pub use offset::{
    StoredOffset, VersionState, offset_key, task_offset_key, task_partition, tasks_with_offsets, version_id,
};
pub use orders::{Action, Order, Subject};
pub use output::{Encoders, POSITION_HEADER};
pub use versions::topic_spec;

use super::Assignment;
use super::committer::Committer;
use super::host::Contained;
use super::stalls::Call;
use super::task_state::OFFSET_HOLDERS;
use crate::config::SourceJob;
use publisher::Publisher;
use raw_reads::RawReads;
use signal_topic::SignalTopic;
use versions::Versions;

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
    let (committer, stored) = opened?;
    failpoint!("offset.read.after");
    // It outlives the committer, so that the last receipts still reach its upstream.
    let mut source = None;
    let pump = async {
        if task > 0 {
            assignment.lease.save(&OFFSET_HOLDERS.key(name, task), &()).await?;
        }
        let mut versions = Versions::resume(assignment, &committer, stored.progress()?).await?;
        let rereads = stored.rereads()?;
        let context = SourceContext {
            connector: assignment.configured.name.clone(),
            share: assignment.share,
            destination: None,
            demand: None,
            offset: stored.source.clone(),
            needs: needs_of(job, &assignment.contracts),
            buffer_bytes: assignment.services.buffer_bytes / 4,
            recover: rereads.recover,
            tenure: committer.tenure(&assignment.configured.name),
        };
        let mut signals = SignalTopic::open(assignment, job).await?;
        let source =
            source.insert(Contained::from(assignment.monitor.during(Call::Open, job.connector.open(context)).await?));
        assignment.monitor.set_waiting(None);
        versions.request_backfills(&mut **source)?;
        let raw_reads = RawReads::resume(rereads, job.raw, &assignment.monitor, &mut **source)?;
        let mut publisher = Publisher::new(assignment, job, &committer, versions, raw_reads);
        publisher.sweep().await?;
        // That a deleted topic is to be filled must be stored before even an aborted record is in it.
        committer.flush().await?;
        while let Some(mut batch) = source.poll().await? {
            assignment.monitor.progress.follow(&mut batch);
            match &mut signals {
                Some(signals) => signals.publish_after(batch, &mut publisher, &committer, &mut **source).await?,
                None => publisher.publish(batch, &mut **source).await?,
            }
        }
        committer.flush().await
    };
    let outcome = tokio::select! {
        outcome = pump => outcome,
        error = committer.failure() => Err(error),
        () = stop.cancelled() => Ok(()),
        () = assignment.monitor.progress.estimate_snapshots(&*job.connector, || needs_of(job, &assignment.contracts)) => Ok(()),
    };
    committer.close().await;
    outcome
}
