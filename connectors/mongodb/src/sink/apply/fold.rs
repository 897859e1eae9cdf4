//! Reduces the writes to one `_id` to as few steps as give the same document.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::Job;
use crate::sink::identity;
use crate::sink::write::Action;

/// One statement, and the writes that it stands for.
pub struct Step {
    pub write: usize,
    /// Update descriptions to apply to what `write` gives.
    pub amendments: Vec<usize>,
    /// Earlier writes that it leaves no trace of.
    pub moot: Vec<usize>,
    /// See [`identity::class`].
    pub class: u64,
    pub is_first_in_class: bool,
    pub is_last_in_class: bool,
    /// It is a whole document, and nothing says that the collection has it already.
    pub may_be_new: bool,
    pub method: Method,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// As its action says.
    Usual,
    /// An insert in place of an upsert, which is left undone if that fails.
    AsNew,
    /// A replacement by its shard key in place of an upsert, which is left undone if that matches nothing.
    InPlace,
}

/// Which writes are done.
pub struct Progress(Vec<AtomicBool>);

impl Progress {
    pub fn new(writes: usize) -> Self {
        Self((0..writes).map(|_| AtomicBool::new(false)).collect())
    }

    pub fn finish(&self, step: &Step) {
        [step.write]
            .iter()
            .chain(&step.amendments)
            .chain(&step.moot)
            .for_each(|index| self.0[*index].store(true, Relaxed));
    }

    pub fn is_done(&self, write: usize) -> bool {
        self.0[write].load(Relaxed)
    }

    pub fn pending(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(|index| !self.is_done(*index))
    }
}

impl Job<'_> {
    pub(super) fn step(&self, index: usize) -> Step {
        let write = &self.writes[index];
        Step {
            write: index,
            amendments: Vec::new(),
            moot: Vec::new(),
            class: write.selector.as_id().map_or(0, |id| identity::class(id, self.traits.is_collated)),
            is_first_in_class: true,
            is_last_in_class: true,
            may_be_new: matches!(write.action, Action::Put { may_be_new: true, .. }),
            method: Method::Usual,
        }
    }

    /// The pending writes, which all go by `_id`. Only ids that are equal byte for byte are folded.
    pub(super) fn folded(&self) -> Vec<Step> {
        // Each with the place of the one before it in its class.
        let mut steps: Vec<Option<(Step, Option<usize>)>> = Vec::with_capacity(self.writes.len());
        let mut lasts = HashMap::<u64, usize>::with_capacity(self.writes.len());
        for index in self.progress.pending() {
            let (write, mut step) = (&self.writes[index], self.step(index));
            let is_same = |(other, _): &(Step, _)| self.writes[other.write].selector == write.selector;
            let last = lasts.entry(step.class).or_insert(steps.len());
            let mut previous = Some(*last).filter(|last| *last < steps.len());
            match write.action {
                Action::Amend(_)
                    if let Some((earlier, _)) =
                        previous.and_then(|at| steps[at].as_mut().filter(|found| is_same(found)))
                        && matches!(self.writes[earlier.write].action, Action::Put { .. } | Action::Amend(_)) =>
                {
                    earlier.amendments.push(index);
                    continue;
                }
                Action::Put { .. } | Action::Delete => {
                    while let Some((mut earlier, before)) =
                        previous.and_then(|at| steps[at].take_if(|found| is_same(found)))
                    {
                        // The longer list is the one that is kept, so that a hot key takes linear time.
                        if earlier.moot.len() > step.moot.len() {
                            std::mem::swap(&mut earlier.moot, &mut step.moot);
                        }
                        step.moot.extend(earlier.moot.into_iter().chain(earlier.amendments).chain([earlier.write]));
                        step.may_be_new = earlier.may_be_new && matches!(write.action, Action::Put { .. });
                        previous = before;
                    }
                }
                _ => {}
            }
            if let Some((earlier, _)) = previous.and_then(|at| steps[at].as_mut()) {
                (earlier.is_last_in_class, step.is_first_in_class) = (false, false);
            }
            *last = steps.len();
            steps.push(Some((step, previous)));
        }
        steps.into_iter().flatten().map(|(step, _)| step).collect()
    }
}
