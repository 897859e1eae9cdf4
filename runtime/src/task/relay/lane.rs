//! One destination's thread. It prepares loads while its sink writes, and then offers all that are ready as one batch.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::FutureExt;
use lockgate_connector::{Error, Result, SinkRecord};
use tokio::sync::{mpsc, oneshot};
use tracing::Instrument;

use super::demand::Port;
use super::intake::Intake;
use super::load::Load;
use super::target::Target;
use super::{DestinationMonitor, Halt, tags};
use crate::config::DestinationSpec;
use crate::task::chain::Stage;
use crate::task::host::{self, Thread};
use crate::task::retries::BackOff;
use crate::task::sink::Offers;
use crate::task::{Assignment, BUG};

/// Preparing yields this often, so that the write beside it keeps its target busy.
const RECORDS_BETWEEN_YIELDS: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnRefusal {
    /// The lane ends, with this advice.
    Stop(&'static str),
    /// The record is to become a dead letter.
    GoOn,
    /// The refusal and all that is still pending go back to an outbox, which keeps each key's order.
    HandBack,
}

/// What a destination has not delivered of a load, by the records' indexes.
#[derive(Default)]
pub struct Verdict {
    pub refused: Vec<(usize, Stage, String)>,
    pub unsent: Vec<usize>,
}

/// It gets no verdict if the lane has ended.
type Order = (Arc<Load>, oneshot::Sender<Verdict>);

pub struct Lane {
    pub port: Arc<Port>,
    orders: mpsc::UnboundedSender<Order>,
}

impl Lane {
    pub fn start(
        source: &Assignment,
        spec: &DestinationSpec,
        monitor: Arc<DestinationMonitor>,
        on_refusal: OnRefusal,
        halt: Arc<Halt>,
    ) -> (Self, Thread<()>) {
        let (port, (orders, inbox)) = (Arc::new(Port::new(spec.clone())), mpsc::unbounded_channel());
        let worker = LaneThread {
            assignment: Assignment { configured: spec.sink.clone(), monitor: monitor.sink.clone(), ..source.clone() },
            longest_delay: source.configured.errors.longest_delay,
            port: port.clone(),
            monitor,
            on_refusal,
        };
        let run = async move {
            let served = AssertUnwindSafe(worker.assignment.monitor.stepwise(worker.serve(inbox))).catch_unwind();
            let Err(error) = served.await.unwrap_or_else(|_| Err(Error::Fatal(BUG.to_owned()))) else { return };
            if let Error::Fatal(cause) | Error::Record(cause) = &error {
                worker.monitor.sink.fail(cause.clone());
            }
            halt.raise(match on_refusal {
                OnRefusal::HandBack => error,
                _ => error.context(format_args!("destination {}", worker.port.spec.name)),
            });
        };
        let span = tracing::info_span!("destination", name = spec.name);
        (Self { port, orders }, host::spawn(run.instrument(span)))
    }

    pub fn send(&self, load: Arc<Load>) -> oneshot::Receiver<Verdict> {
        let (reply, verdict) = oneshot::channel();
        let _ = self.orders.send((load, reply));
        verdict
    }
}

struct LaneThread {
    assignment: Assignment,
    longest_delay: Duration,
    port: Arc<Port>,
    monitor: Arc<DestinationMonitor>,
    on_refusal: OnRefusal,
}

/// A load as the sink takes it.
struct Prepared {
    load: Arc<Load>,
    records: Vec<SinkRecord>,
    /// For each of those, its index in the load.
    origins: Vec<usize>,
    verdict: Verdict,
    reply: oneshot::Sender<Verdict>,
}

impl LaneThread {
    async fn serve(&self, orders: mpsc::UnboundedReceiver<Order>) -> Result<()> {
        let (prepared, ready) = mpsc::unbounded_channel();
        tokio::try_join!(self.prepare_all(orders, prepared), self.write_all(ready)).map(drop)
    }

    async fn prepare_all(
        &self,
        mut orders: mpsc::UnboundedReceiver<Order>,
        ready: mpsc::UnboundedSender<Prepared>,
    ) -> Result<()> {
        let mut intake = Intake::new(&self.assignment, &self.port.spec);
        while let Some(order) = orders.recv().await {
            let prepared = self.prepare(&mut intake, order).await?;
            let is_last = matches!(self.on_refusal, OnRefusal::Stop(_)) && !prepared.verdict.refused.is_empty();
            if ready.send(prepared).is_err() || is_last {
                break;
            }
        }
        Ok(())
    }

    async fn prepare(&self, intake: &mut Intake<'_>, (load, reply): Order) -> Result<Prepared> {
        let (count, mut verdict) = (load.records.len(), Verdict::default());
        let (mut records, mut origins) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let mut back_off = BackOff::up_to(self.longest_delay);
        intake.learn(&load.partitions);
        let mut index = 0;
        while index < count {
            if (index + 1) % RECORDS_BETWEEN_YIELDS == 0 {
                tokio::task::yield_now().await;
            }
            let tag = load.tags[index];
            let taken = if tag == tags::DEAD_LETTER { Ok(None) } else { intake.take(&load.records[index], tag).await };
            match taken {
                Ok(None) => {}
                Ok(Some(record)) => {
                    records.push(record);
                    origins.push(index);
                }
                Err((stage, Error::Record(cause))) => {
                    verdict.refused.push((index, stage, cause));
                    if self.on_refusal != OnRefusal::GoOn {
                        verdict.unsent.extend(index + 1..count);
                        break;
                    }
                }
                // Of a registry, which holds up no other destination.
                Err((_, Error::Transient(cause))) if self.on_refusal != OnRefusal::HandBack => {
                    let delay = back_off.delay_after(Duration::ZERO, &cause);
                    self.monitor.note_outage(cause);
                    tokio::time::sleep(delay).await;
                    continue;
                }
                Err((_, error)) => return Err(error),
            }
            index += 1;
        }
        Ok(Prepared { load, records, origins, verdict, reply })
    }

    async fn write_all(&self, mut ready: mpsc::UnboundedReceiver<Prepared>) -> Result<()> {
        let back_off = (self.on_refusal != OnRefusal::HandBack).then(|| BackOff::up_to(self.longest_delay));
        let mut target = Target::new(&self.assignment, &self.port, &self.monitor, back_off);
        target.stand_by().await?;
        loop {
            let mut loads = Vec::new();
            tokio::select! {
                count = ready.recv_many(&mut loads, usize::MAX) => match count {
                    0 => return Ok(()),
                    _ => self.write(&mut target, loads).await?,
                },
                cause = self.port.outage() => {
                    target.trip(Error::Transient(cause)).await?;
                    target.stand_by().await?;
                }
            }
        }
    }

    async fn write(&self, target: &mut Target<'_>, mut loads: Vec<Prepared>) -> Result<()> {
        let (mut records, mut starts) = (Vec::new(), Vec::new());
        for prepared in &mut loads {
            starts.push(records.len());
            records.append(&mut prepared.records);
        }
        let (mut offers, mut refused, mut fault) = (Offers::new(records.into()), Vec::new(), None);
        while !offers.pending().is_empty() && (refused.is_empty() || self.on_refusal == OnRefusal::GoOn) {
            match target.offer(&mut offers).await {
                Ok(of_slice) => refused.extend(of_slice),
                // The source still learns what has arrived, or it would send that again at each attempt.
                Err(error) => {
                    fault = Some(error);
                    break;
                }
            }
        }
        let refused = refused.into_iter().map(|(index, cause)| (index, Some(cause)));
        for (index, cause) in refused.chain(offers.pending().iter().map(|index| (*index, None))) {
            let load = starts.partition_point(|start| *start <= index) - 1;
            let Prepared { origins, verdict, .. } = &mut loads[load];
            let origin = origins[index - starts[load]];
            match cause {
                Some(cause) => verdict.refused.push((origin, Stage::PUT, cause)),
                None => verdict.unsent.push(origin),
            }
        }
        for Prepared { load, mut verdict, reply, .. } in loads {
            self.monitor.refused.fetch_add(verdict.refused.len() as u64, Ordering::Relaxed);
            verdict.refused.sort_by_key(|(index, ..)| *index);
            if let OnRefusal::Stop(advice) = self.on_refusal {
                for (index, _, cause) in std::mem::take(&mut verdict.refused) {
                    let (topic, cause) = (&load.records[index].topic, cause.trim_end_matches('.'));
                    fault.get_or_insert_with(|| Error::Fatal(format!("topic {topic}: {cause}. {advice}")));
                    verdict.unsent.push(index);
                }
            }
            let _ = reply.send(verdict);
        }
        fault.map_or(Ok(()), Err)
    }
}
