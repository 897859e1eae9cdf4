//! A destination's sink behind its circuit breaker: after an outage it alone is dropped, and opened again after a pause.

use std::sync::atomic::Ordering;
use std::time::Instant;

use lockgate_connector::{Error, Result, Sink, SinkBatch, SinkOffsets};

use super::DestinationMonitor;
use super::demand::Port;
use crate::task::Assignment;
use crate::task::host::Contained;
use crate::task::retries::BackOff;
use crate::task::sink::{self, Offers};
use crate::task::stalls::Call;

pub struct Target<'a> {
    assignment: &'a Assignment,
    port: &'a Port,
    monitor: &'a DestinationMonitor,
    sink: Option<Contained<dyn Sink>>,
    /// `None` for an outbox's, whose outage ends the lane: its source must not hold on to events meanwhile.
    back_off: Option<BackOff>,
    opened_at: Instant,
}

impl<'a> Target<'a> {
    pub fn new(
        assignment: &'a Assignment,
        port: &'a Port,
        monitor: &'a DestinationMonitor,
        back_off: Option<BackOff>,
    ) -> Self {
        Self { assignment, port, monitor, sink: None, back_off, opened_at: Instant::now() }
    }

    /// For a lane that has nothing to write.
    pub async fn stand_by(&mut self) -> Result<()> {
        self.open().await.map(|()| self.assignment.monitor.set_waiting(None))
    }

    async fn open(&mut self) -> Result<()> {
        while self.sink.is_none() {
            self.assignment.lease.check().await?;
            self.opened_at = Instant::now();
            match sink::open(self.assignment, self.port.spec.job()).await {
                Ok(sink) => {
                    self.port.set_open(sink.demand());
                    self.monitor.is_open.store(true, Ordering::Relaxed);
                    self.sink = Some(sink);
                }
                Err(error) => self.trip(error).await?,
            }
        }
        Ok(())
    }

    fn close(&mut self) {
        self.port.set_closed();
        self.monitor.is_open.store(false, Ordering::Relaxed);
        self.sink = None;
    }

    /// Returns once the sink may be opened again, or gives `error` back if it ends the lane.
    pub async fn trip(&mut self, error: Error) -> Result<()> {
        self.close();
        let (Error::Transient(cause), Some(back_off)) = (&error, &mut self.back_off) else { return Err(error) };
        let delay = back_off.delay_after(self.opened_at.elapsed(), cause);
        self.monitor.note_outage(cause.clone());
        tokio::time::sleep(delay).await;
        Ok(())
    }

    /// Offers the next slice until the sink has dealt with some of it. Gives the records that it refused.
    /// After an error, `offers` is as it was.
    pub async fn offer(&mut self, offers: &mut Offers) -> Result<Vec<(usize, String)>> {
        let monitor = &self.assignment.monitor;
        loop {
            self.open().await?;
            self.assignment.lease.check().await?;
            let sink = self.sink.as_mut().expect("it was just opened");
            let batch = SinkBatch { records: offers.slice(), offsets: SinkOffsets::new() };
            let written = monitor.during(Call::Write, async { sink.write(batch).await?.await }).await;
            if written.is_ok() {
                sink::save_memo(self.assignment, &mut **sink).await?;
            }
            match written.and_then(|undelivered| offers.take(undelivered)) {
                Ok(taken) => {
                    monitor.records.fetch_add(taken.delivered as u64, Ordering::Relaxed);
                    monitor.set_waiting(None);
                    return Ok(taken.refused);
                }
                Err(error) => self.trip(error).await?,
            }
        }
    }
}

impl Drop for Target<'_> {
    fn drop(&mut self) {
        self.close();
    }
}
