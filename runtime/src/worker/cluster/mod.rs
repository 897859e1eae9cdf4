//! A worker among others: it follows the state, leads when it is chosen to, and calls its peers.
//!
//! Only the leader writes the state. Every worker takes in what others wrote while it holds the
//! [`Control`](super::Control) and the registry stands still, so that no change of its own is half made.

mod calls;
mod following;
mod leading;
mod signature;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use lockgate_log::{Session, SharedState};
use tokio::sync::watch;

pub use calls::{CALL_PATH, Call, Unanswered};
pub use signature::Vouched;

use super::Worker;

pub struct Cluster {
    pub(super) state: Arc<SharedState>,
    session: Session,
    http: reqwest::Client,
    /// Held while news is taken in.
    absorbing: tokio::sync::Mutex<()>,
    /// The catalog and the registry have all that was written before this.
    up_to_date_at: Mutex<Option<Instant>>,
    /// Whether this worker's term has begun with the catalog up to date, and the tasks placed.
    in_office: AtomicBool,
    /// When each of these peers last let a call time out.
    silences: Mutex<HashMap<String, Instant>>,
    /// Why the worker cannot go on.
    fault: watch::Sender<Option<String>>,
}

impl Cluster {
    pub fn new(state: Arc<SharedState>, session: Session, http: reqwest::Client) -> Self {
        Self {
            state,
            session,
            http,
            absorbing: Default::default(),
            up_to_date_at: Mutex::default(),
            in_office: AtomicBool::new(false),
            silences: Mutex::default(),
            fault: Default::default(),
        }
    }
}

impl Worker {
    /// A worker on the embedded log always does.
    pub fn leads(&self) -> bool {
        self.cluster.as_ref().is_none_or(|cluster| cluster.in_office.load(Ordering::SeqCst) && cluster.state.leads())
    }

    /// How much of the state this worker has read.
    pub(super) fn position(&self) -> i64 {
        self.cluster.as_ref().map_or(0, |cluster| cluster.state.position())
    }

    /// The other workers.
    pub fn peers(&self) -> Vec<String> {
        self.catalog().placement.workers.iter().filter(|worker| **worker != self.url).cloned().collect()
    }
}
