//! What a task tells about itself, and the report that is made of it.

use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use lockgate_connector::Result;
use serde::Serialize;

use super::progress::{Progress, Snapshot};
use super::retries::StageOutage;
use super::stalls::{Call, Stalls};
use super::{LogResult, relay};
use crate::config::scrub;

#[derive(Default)]
pub struct Monitor {
    condition: Mutex<Condition>,
    pub(super) records: AtomicU64,
    pub(super) dead_letters: AtomicU64,
    pub(super) updates_left_out: AtomicU64,
    pub(super) defaults_used: AtomicU64,
    pub(super) retries: AtomicU64,
    pub(super) progress: Arc<Progress>,
    pub(super) destinations: relay::Destinations,
    /// Copies that a link has not passed on.
    pub(super) left_out: AtomicU64,
    pub(super) duplicates: AtomicU64,
    /// Of a two-way link's way back.
    pub(super) back: OnceLock<Arc<Monitor>>,
}

#[derive(Default, Clone, Serialize, utoipa::ToSchema)]
pub struct Condition {
    /// Why the task stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) waiting: Option<String>,
    #[serde(skip)]
    pub(super) stalls: Stalls,
    #[serde(skip)]
    pub(super) stage_outage: Option<StageOutage>,
    /// What piles up upstream since it stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) backlog: Option<String>,
    /// What is amiss while the task goes on: what its source reports, and why contract versions failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) warnings: Vec<String>,
    /// They are reported among the others.
    #[serde(skip)]
    pub(super) reread_warnings: Vec<String>,
}

#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = TaskReport)]
pub struct Report {
    #[serde(flatten)]
    pub condition: Condition,
    #[schema(required = false)]
    pub(super) records: u64,
    #[schema(required = false)]
    dead_letters: u64,
    #[schema(required = false)]
    updates_left_out: u64,
    #[schema(required = false)]
    defaults_used: u64,
    #[schema(required = false)]
    retries: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    lag_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    snapshot: Option<Snapshot>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    destinations: Vec<relay::DestinationReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>)]
    left_out: Option<NonZeroU64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>)]
    duplicates: Option<NonZeroU64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(no_recursion)]
    back: Option<Box<Report>>,
}

impl Monitor {
    pub fn report(&self) -> Report {
        let mut condition = self.condition().clone();
        condition.warnings.append(&mut condition.reread_warnings);
        let destinations = self.destinations.report(condition.trace.is_some());
        let for_destination = destinations.iter().find_map(|it| it.wait()).filter(|_| condition.trace.is_none());
        condition.waiting = condition.stalls.overdue().or(condition.waiting).or(for_destination);
        let back = self.back.get().map(|back| Box::new(back.report()));
        if let Some(back) = &back {
            let of_back = |text: &Option<String>| text.as_ref().map(|text| format!("the way back: {text}"));
            condition.trace = condition.trace.or(of_back(&back.condition.trace));
            condition.waiting = condition.waiting.or(of_back(&back.condition.waiting));
        }
        let texts = [&mut condition.waiting, &mut condition.backlog].into_iter().flatten();
        texts.chain(&mut condition.warnings).for_each(|text| *text = scrub(text));
        Report {
            lag_seconds: self.progress.lag_seconds(condition.trace.is_none() && condition.waiting.is_none()),
            snapshot: self.progress.snapshot(),
            retries: self.retries.load(Ordering::Relaxed),
            condition,
            destinations,
            back,
            left_out: NonZeroU64::new(self.left_out.load(Ordering::Relaxed)),
            duplicates: NonZeroU64::new(self.duplicates.load(Ordering::Relaxed)),
            records: self.records.load(Ordering::Relaxed),
            dead_letters: self.dead_letters.load(Ordering::Relaxed),
            updates_left_out: self.updates_left_out.load(Ordering::Relaxed),
            defaults_used: self.defaults_used.load(Ordering::Relaxed),
        }
    }

    pub(super) fn condition(&self) -> std::sync::MutexGuard<'_, Condition> {
        self.condition.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn set_waiting(&self, reason: Option<String>) {
        self.condition().waiting = reason;
    }

    pub(super) fn while_writing<T>(&self, write: impl FnOnce() -> lockgate_log::Result<T>) -> Result<T> {
        let _under_way = self.begin(Call::Log);
        write().for_task()
    }

    pub fn fail(&self, cause: String) {
        let mut condition = self.condition();
        (condition.trace, condition.waiting) = (Some(scrub(&cause)), None);
    }
}
