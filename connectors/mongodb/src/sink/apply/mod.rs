//! Applies a batch's writes to one collection.
//!
//! What must hold: the writes to one `_id` take effect in their order, and a write counts as done
//! only when it, or a later one that makes it moot, has been acknowledged.
//!
//! Where documents do not depend on each other, the writes are folded and shared out among a few
//! connections. Whatever that leaves undone, and everything in other collections, is written in order.

mod adoption;
mod command;
mod deployment;
mod fault;
mod fold;
mod lanes;
mod send;
mod statement;
mod target;
mod time_series;

use std::collections::{HashMap, HashSet};

use lockgate_connector::{Outcome, Result, SinkRecord};

use super::write::{Action, Selector, Write};
pub use deployment::{Deployment, write_concern};
use fault::Fault;
use fold::{Progress, Step};
pub use target::Targets;
use target::{Target, Traits};

/// The records that were not delivered.
pub async fn apply(target: &Target, writes: &[Write], records: &[SinkRecord]) -> Result<Vec<(usize, Outcome)>> {
    let progress = Progress::new(writes.len());
    let applied = async {
        let job = Job { target, traits: target.traits().await?, writes, progress: &progress };
        match &target.options.time_series {
            Some(series) => job.measure(series, records).await,
            None => job.run().await,
        }
    };
    let refused = applied.await.map_err(|error| error.context(&target.namespace))?;
    let outcome = |index: usize| match &refused {
        Some((culprit, fault)) if *culprit == index => {
            Outcome::Refused(fault.describe(&target.namespace, &writes[index]))
        }
        _ => Outcome::Retry,
    };
    Ok(progress.pending().map(|index| (writes[index].record, outcome(index))).collect())
}

struct Job<'a> {
    target: &'a Target,
    traits: Traits,
    writes: &'a [Write],
    progress: &'a Progress,
}

/// A write's index, and why it cannot be made.
type Refusal = Option<(usize, Fault)>;

impl Job<'_> {
    async fn run(&self) -> Result<Refusal> {
        if let Some(last) = self.writes.iter().rposition(|write| write.selector == Selector::All) {
            let emptying = Step { moot: (0..last).collect(), ..self.step(last) };
            if let Some((_, fault)) = self.send(&[emptying], true).await?.faults.pop() {
                return Ok(Some((last, fault)));
            }
        }
        let stands_alone =
            |write: &Write| write.selector.as_id().is_some() && !matches!(write.action, Action::Adopt(_));
        if !self.traits.keeps_order && self.progress.pending().all(|index| stands_alone(&self.writes[index])) {
            self.in_lanes(self.folded()).await?;
        }
        self.in_order().await
    }

    /// A write that collides with another document, or misses its own, may only have met a target that
    /// is ahead of it. So it waits, with the later writes to its `_id`, while the others go on; then those
    /// that wait are folded and tried again, for as long as that gets any of them done.
    async fn in_order(&self) -> Result<Refusal> {
        let may_wait = self.progress.pending().all(|index| self.writes[index].selector.as_id().is_some());
        let mut steps: Vec<_> = self.progress.pending().map(|index| self.step(index)).collect();
        let mut faults = HashMap::new();
        for pass in 0.. {
            let before = self.progress.pending().count();
            let (mut waiting, mut rest, mut length) = (HashSet::new(), &steps[..], steps.len());
            while let Some(next) = rest.first() {
                if waiting.contains(&next.class) {
                    rest = &rest[1..];
                    continue;
                }
                if let Action::Adopt(old_id) = &self.writes[next.write].action {
                    self.adopt(next, old_id).await?;
                    rest = &rest[1..];
                    continue;
                }
                let is_free = |step: &&Step| {
                    !waiting.contains(&step.class) && !matches!(self.writes[step.write].action, Action::Adopt(_))
                };
                let free = rest.iter().take(length).take_while(is_free).count();
                let mut sent = self.send(&rest[..free], true).await?;
                // After a fault, commands start short again, so that many faults do not cost a long one each.
                length = length.saturating_mul(2);
                if let Some((index, fault)) = sent.faults.pop() {
                    let step = &rest[index];
                    if !(may_wait && fault.may_mend()) && pass == 0 {
                        return Ok(Some((step.write, fault)));
                    }
                    faults.entry(step.write).or_insert(fault);
                    waiting.insert(step.class);
                    length = 1;
                }
                rest = &rest[sent.taken..];
            }
            let left = self.progress.pending().count();
            if left == 0 || (left == before && pass > 0) {
                break;
            }
            steps = self.folded();
        }
        // Each `_id` that is left has its first write among the faults.
        Ok(self.progress.pending().find_map(|index| faults.remove_entry(&index)))
    }
}
