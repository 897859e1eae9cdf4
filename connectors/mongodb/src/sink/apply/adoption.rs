//! Copies a document to the `_id` that its row is about to have.

use lockgate_connector::Result;
use lockgate_schemas::Bson;

use super::Job;
use super::deployment::unreadable;
use super::fault::Fault;
use super::fold::{Progress, Step};
use crate::sink::raw;
use crate::sink::write::{Action, Selector, Write};

impl Job<'_> {
    /// A document at the new `_id` means that the target is ahead, and the old one may be another row's
    /// by now. A copy that the collection refuses is left out: the create is refused if it needed it.
    pub(super) async fn adopt(&self, step: &Step, old_id: &Bson) -> Result<()> {
        let (new, old) = (&self.writes[step.write].selector, Selector::Id(old_id.clone()));
        if let Some(id) = new.as_id()
            && self.target.document(new).await?.is_none()
            && let Some(stored) = self.target.document(&old).await?
        {
            let copy = Action::Insert { document: raw::with_id(id, &stored).map_err(unreadable)?, has_own_id: false };
            let (record, progress) = (self.writes[step.write].record, Progress::new(2));
            let writes = [(Selector::Id(id.clone()), copy), (old, Action::Delete)].map(|(selector, action)| Write {
                record,
                selector,
                action,
            });
            let job = Job { target: self.target, traits: self.traits, writes: &writes, progress: &progress };
            let (insert, delete) = ([job.step(0)], [job.step(1)]);
            // Only a unique index makes the old document go first, since a crash in between loses its values.
            if let Some((_, Fault::Duplicate(_))) = job.send(&insert, true).await?.faults.pop() {
                job.send(&delete, true).await?;
                job.send(&insert, true).await?;
            }
        }
        self.progress.finish(step);
        Ok(())
    }
}
