//! Delivers a source's parcels straight to sinks, and only then passes them on to the committer.
//!
//! What must hold: a parcel's offset is stored, and its receipt is called, only after every destination has
//! delivered each of its records and those of all parcels before it, or their dead letters are durable.
//!
//! The publisher encodes as it does for the log. The [`Inlet`] shares each parcel among the lanes, one for each
//! destination on a thread of its own, and `settling` collects their verdicts in order.

mod demand;
mod intake;
mod lane;
mod load;
mod settling;
mod status;
mod target;
#[cfg(test)]
mod tests;

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use lockgate_connector::{Demand, Error, Result};
use lockgate_transforms::Contract;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

pub use load::{Tally, tags};
pub use status::{DestinationMonitor, DestinationReport, Destinations};

use super::Assignment;
use super::committer::{Committer, Parcel};
use super::host::Thread;
use crate::config::{DestinationSpec, RelaySpec};
use demand::AnyDemand;
use lane::{Lane, OnRefusal};
use load::Load;
use settling::{Awaited, Settling};

/// How long what is under way may still arrive: when the task is stopped or starts again, and when it fails.
const BRIEF_GRACE: Duration = Duration::from_millis(1500);
const FAILURE_GRACE: Duration = Duration::from_secs(10);

/// The first fault that has ended a lane.
#[derive(Default)]
struct Halt {
    cause: OnceLock<Error>,
    happened: CancellationToken,
}

impl Halt {
    fn raise(&self, cause: Error) {
        self.cause.get_or_init(|| cause);
        self.happened.cancel();
    }

    async fn cause(&self) -> Error {
        self.happened.cancelled().await;
        self.cause.get().expect("it is set first").clone()
    }
}

pub struct Inlet {
    lanes: Vec<Lane>,
    spec: Arc<RelaySpec>,
    contracts: Vec<Arc<Contract>>,
    /// Bounds the bytes that wait for the slowest destination.
    room: Arc<Semaphore>,
    capacity: usize,
    awaited: mpsc::UnboundedSender<Awaited>,
}

impl Inlet {
    /// Waits until every destination is open, so that the source takes nothing before it can be delivered.
    pub async fn opened(&self) -> Option<Arc<dyn Demand>> {
        let mut ports = Vec::new();
        for lane in &self.lanes {
            ports.push(lane.port.can_tell().await.then(|| lane.port.clone()));
        }
        let ports = ports.into_iter().collect::<Option<_>>()?;
        Some(Arc::new(AnyDemand { ports, contracts: self.contracts.clone() }))
    }

    /// A record that goes nowhere would be acknowledged, and lost.
    pub fn admit(&self, topic: &str) -> Result<()> {
        match self.spec.destinations.iter().any(|destination| destination.takes(topic, &self.contracts)) {
            true => Ok(()),
            false => Err(Error::Record(format!("no destination takes topic {topic}; add it to the `topics` of one"))),
        }
    }

    /// Waits for room.
    pub async fn send(&self, mut parcel: Parcel) {
        // Two always fit, so that one can be prepared while the other is written.
        let weight = Load::weight(&parcel.records).min(self.capacity / 2) as u32;
        let room = self.room.clone().acquire_many_owned(weight).await.expect("the semaphore is never closed");
        let load =
            Arc::new(Load::new(std::mem::take(&mut parcel.records), std::mem::take(&mut parcel.tally.partitions)));
        let lanes = self.lanes.iter().filter(|_| !load.records.is_empty());
        let verdicts = lanes.map(|lane| (lane.port.clone(), lane.send(load.clone()))).collect();
        // If nothing settles any more, the task is ending.
        let _ = self.awaited.send(Awaited { parcel, load, verdicts, _room: room });
    }
}

pub struct Relay<'a> {
    settling: Settling<'a>,
    halt: Arc<Halt>,
    _threads: Vec<Thread<()>>,
}

impl<'a> Relay<'a> {
    /// Starts a lane to each of `destinations`, which for an outbox is only one of the spec's.
    pub fn start(
        assignment: &'a Assignment,
        committer: &'a Committer,
        spec: &Arc<RelaySpec>,
        destinations: &[DestinationSpec],
    ) -> (Self, Inlet) {
        let on_refusal = match assignment.configured.dead_letters.takes_bad_records {
            _ if spec.is_outbox => OnRefusal::HandBack,
            true => OnRefusal::GoOn,
            false => {
                OnRefusal::Stop("To send such records to the dead-letter topic instead, set errors.tolerance=all.")
            }
        };
        let (halt, mut threads) = (Arc::<Halt>::default(), Vec::new());
        let mut start = |destination, on_refusal| {
            let monitor = assignment.monitor.destinations.of(spec, destination);
            let (lane, thread) = Lane::start(assignment, destination, monitor, on_refusal, halt.clone());
            threads.push(thread);
            lane
        };
        let lanes = destinations.iter().map(|destination| start(destination, on_refusal)).collect();
        let letters = OnRefusal::Stop("That is a dead letter, which has nowhere else to go.");
        let letters = spec.dead_letters.as_ref().map(|destination| start(destination, letters));
        // A relay has no use for the log writer's half of the budget. An outbox divides it among its lanes.
        let capacity = assignment.services.buffer_bytes / 2 * destinations.len() / spec.destinations.len();
        let (awaited, inbox) = mpsc::unbounded_channel();
        let (room, contracts) = (Arc::new(Semaphore::new(capacity)), assignment.contracts.clone());
        let settling = Settling::new(assignment, committer, spec.is_outbox, inbox, letters, halt.clone());
        (
            Self { settling, halt, _threads: threads },
            Inlet { lanes, spec: spec.clone(), contracts, room, capacity, awaited },
        )
    }

    /// Runs beside `pump`, which owns the inlet, and then lets what is under way arrive.
    pub async fn carry(self, pump: impl Future<Output = Result<()>>, stop: &CancellationToken) -> Result<()> {
        let mut settled = pin!(self.settling.run());
        let outcome = tokio::select! {
            biased;
            () = stop.cancelled() => Ok(()),
            outcome = pump => outcome,
            settled = &mut settled => return settled,
            cause = self.halt.cause() => Err(cause),
        };
        let grace = async {
            if matches!(outcome, Err(Error::Fatal(_) | Error::Record(_))) {
                stop.run_until_cancelled(tokio::time::sleep(FAILURE_GRACE)).await;
            } else {
                tokio::time::sleep(BRIEF_GRACE).await;
            }
        };
        let settled = tokio::select! {
            settled = settled => settled,
            () = grace => Ok(()),
        };
        // A fault in what was under way is of an earlier record than the pump's.
        if stop.is_cancelled() { Ok(()) } else { settled.and(outcome) }
    }
}
