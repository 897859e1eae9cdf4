//! What an operator asks of a source's re-reads. An order edits the stored offset while no task runs,
//! so the next task finds it there, as does every later one.

use std::num::NonZeroU32;
use std::sync::Arc;

use lockgate_connector::{Result, Selection};
use lockgate_transforms::Contract;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::fills::resumed;
use super::offset::{Fill, Pace, StoredOffset, VersionProgress, progress_text, version_id};
use super::raw_reads::{Rereads, State};
use crate::worker::{Refusal, store};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, serde::Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// One that is under way goes on from where it is.
    #[default]
    Start,
    Restart,
    Pause,
    Resume,
    Cancel,
    Dismiss,
}

pub enum Subject {
    Version(Arc<Contract>),
    /// Rows to read, with their table's topic.
    Rows(String, Selection),
    /// The raw re-reads of the table of this name, or all.
    RawReads(Option<String>),
}

pub struct Order {
    pub subject: Subject,
    pub action: Action,
    /// Rows a second, or 0 for no limit. `None` leaves it as it is.
    pub rate: Option<u32>,
}

impl Order {
    pub fn apply(&self, stored: &mut StoredOffset) -> Result<(), Refusal> {
        let mut rereads = stored.rereads()?;
        match &self.subject {
            Subject::Version(contract) => {
                let mut progress = stored.progress()?;
                let own = progress.entry(version_id(contract)).or_insert_with(|| resumed(contract, None, false));
                self.steer_backfill(contract, own)?;
                rereads.recover |= matches!(self.action, Action::Start | Action::Restart);
                stored.advance(None, Some(progress_text(progress.iter().map(|(id, own)| (id.as_str(), own)))), None);
            }
            Subject::Rows(_, selection) if self.action == Action::Start && rereads.has_under_way(selection) => {
                rereads.steer(Some(std::slice::from_ref(&selection.table)), None, self.rate);
            }
            Subject::Rows(topic, selection) => {
                let wanted = vec![(topic.clone(), selection.clone())];
                rereads.start(wanted, self.rate.and_then(NonZeroU32::new)).map_err(Refusal::Invalid)?;
            }
            Subject::RawReads(name) => self.steer_raw_reads(name.as_deref(), &mut rereads)?,
        }
        stored.advance(None, None, Some(store::to_text(&rereads)));
        Ok(())
    }

    fn steer_backfill(&self, contract: &Contract, progress: &mut VersionProgress) -> Result<(), Refusal> {
        let (id, VersionProgress { fill, sweep, .. }) = (version_id(contract), progress);
        match self.action {
            Action::Start if matches!(fill, Fill::Backfill { .. } | Fill::Snapshot { .. }) => {}
            Action::Start | Action::Restart => *fill = fill.anew(),
            Action::Pause | Action::Resume => {}
            Action::Cancel | Action::Dismiss => {
                return Err(Refusal::Invalid(format!(
                    "The actions of a backfill are start, restart, pause and resume; given up, it would leave {id} incomplete"
                )));
            }
        }
        match fill {
            Fill::Backfill { pace: Pace { paused, rate }, .. } => {
                *paused = self.action == Action::Pause || (*paused && self.action == Action::Start);
                *rate = self.rate.map_or(*rate, NonZeroU32::new);
                Ok(())
            }
            Fill::Snapshot { .. } if self.action == Action::Start && self.rate.is_none() => Ok(()),
            Fill::Snapshot { .. } => Err(Refusal::Conflict(format!(
                "{id} is being filled by its source's snapshot, which has no rate and pauses only with the connector"
            ))),
            _ if sweep.is_some() => Err(Refusal::Conflict(format!(
                "{id} is getting tombstones for the keys that are gone, which pauses only with the connector"
            ))),
            _ => Err(Refusal::Conflict(format!("No backfill of {id} is under way"))),
        }
    }

    fn steer_raw_reads(&self, name: Option<&str>, rereads: &mut Rereads) -> Result<(), Refusal> {
        let state = match self.action {
            Action::Start | Action::Restart => None,
            Action::Pause => Some(State::Paused),
            Action::Resume => Some(State::Running),
            Action::Cancel => Some(State::Cancelled),
            Action::Dismiss => {
                rereads.dismiss();
                return Ok(());
            }
        };
        let tables = name.map(|name| rereads.tables_named(name));
        match rereads.steer(tables.as_deref(), state, self.rate) {
            0 => Err(Refusal::Conflict(format!("No re-read of {} is under way", name.unwrap_or("any table")))),
            _ => Ok(()),
        }
    }
}

impl StoredOffset {
    /// How far a version's own backfill has come; `None` unless one is under way.
    pub fn backfill_of(&self, contract: &Contract) -> Result<Option<Json>> {
        Ok(match self.progress()?.remove(&version_id(contract)).map(|progress| progress.fill) {
            Some(Fill::Backfill { rows, pace: Pace { paused, rate }, .. }) => {
                Some(json!({"rows": rows, "paused": paused, "rate": rate}))
            }
            _ => None,
        })
    }
}
