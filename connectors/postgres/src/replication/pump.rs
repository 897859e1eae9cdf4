//! The thread that owns a streaming socket: it reads in paced gulps, and reports our position on
//! time whatever the consumer does.

use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant, SystemTime};

use bytes::{BufMut, Bytes, BytesMut};
use lockgate_connector::{Error, Result};
use lockgate_failpoints::failpoint;
use postgres_protocol::message::backend::{
    COPY_DATA_TAG, ERROR_RESPONSE_TAG, NOTICE_RESPONSE_TAG, PARAMETER_STATUS_TAG,
};
use postgres_protocol::message::frontend;
use tokio::sync::mpsc::UnboundedSender;

use super::frames::{self, Gulp, HEADER_BYTES};
use super::rests::Rests;
use super::stream::Shared;
use super::wire::Wire;
use crate::connection::Fault;

const STATUS_INTERVAL: Duration = Duration::from_millis(500);
/// After this much silence, status updates ask for an answer.
const PING_AFTER: Duration = Duration::from_secs(5);
const GULP_BYTES: usize = 256 << 10;
/// After a read of this size, the server's kernel is likely to hold more.
const DRAIN_BYTES: usize = 32 << 10;
/// How long a busy sender may be silent before the consumer hears that nothing more is coming.
const BUSY_GRACE: Duration = Duration::from_millis(5);
const POSTGRES_EPOCH: Duration = Duration::from_secs(946_684_800);

pub(super) struct Pump {
    wire: Wire,
    bell: UnixStream,
    shared: Arc<Shared>,
    queue: UnboundedSender<Result<Gulp>>,
    rests: Rests,
    silence_limit: Duration,
    scratch: Vec<u8>,
    /// Starts at a message's first byte.
    received: Vec<u8>,
    /// The last gulp said that more was coming.
    promised_more: bool,
    heard_at: Instant,
    reported: u64,
    report_at: Instant,
    /// The position in a keepalive that waits for its answer.
    asked_about: Option<u64>,
}

impl Pump {
    pub fn new(
        wire: Wire,
        received: Vec<u8>,
        bell: UnixStream,
        shared: Arc<Shared>,
        queue: UnboundedSender<Result<Gulp>>,
        rests: Rests,
        silence_limit: Duration,
    ) -> Self {
        Self {
            wire,
            bell,
            shared,
            queue,
            rests,
            silence_limit,
            scratch: vec![0; GULP_BYTES],
            received,
            promised_more: false,
            heard_at: Instant::now(),
            reported: 0,
            report_at: Instant::now(),
            asked_about: None,
        }
    }

    pub fn run(mut self) {
        let outcome = self.pump().and_then(|()| self.take_leave());
        self.shared.stop.store(true, SeqCst);
        let fault = outcome.err().unwrap_or_else(|| Fault::Outage("the server is shutting down".to_owned()));
        // Nobody is listening if the stream was dropped.
        let _ = self.queue.send(Err(Error::from(fault).context("replication stream")));
    }

    fn pump(&mut self) -> Result<(), Fault> {
        self.hand_over(false)?;
        let mut read_at = Instant::now();
        while !self.shared.stop.load(SeqCst) {
            let now = Instant::now();
            self.report(now)?;
            let until_report = self.report_at.saturating_duration_since(now);
            if self.shared.is_full() {
                self.wire.wait(&self.bell, false, until_report)?;
                self.heard_at = Instant::now();
            } else if now < read_at {
                self.wire.wait(&self.bell, false, until_report.min(read_at - now))?;
            } else {
                match self.wire.read(&mut self.scratch, &mut self.received)? {
                    0 if self.rests.burst == 0 => self.wait_for_data(now - self.heard_at, until_report)?,
                    0 => read_at = self.end_burst()?,
                    count => {
                        (self.heard_at, self.rests.burst) = (now, self.rests.burst + count);
                        if self.hand_over(self.rests.sender_is_busy())? {
                            self.rests.burst = 0;
                        } else if count < DRAIN_BYTES {
                            read_at = self.end_burst()?;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// When to read again.
    fn end_burst(&mut self) -> Result<Instant, Fault> {
        Ok(Instant::now() + self.rests.end_burst(self.wire.socket.recv_buffer_size()?))
    }

    fn wait_for_data(&mut self, silence: Duration, mut timeout: Duration) -> Result<(), Fault> {
        if silence > self.silence_limit {
            return Err(Fault::Outage(format!(
                "the server has been silent for {} seconds; if it is only busy, raise its wal_sender_timeout",
                silence.as_secs()
            )));
        }
        if self.promised_more {
            match BUSY_GRACE.checked_sub(silence) {
                Some(grace) => timeout = timeout.min(grace),
                None => self.enqueue(Bytes::new(), false),
            }
        }
        Ok(self.wire.wait(&self.bell, true, timeout)?)
    }

    /// Queues the whole messages that have arrived, and tells whether a large one is under way.
    fn hand_over(&mut self, busy: bool) -> Result<bool, Fault> {
        let (mut whole, mut next_length, mut ending) = (0, 0, None);
        while let Some((tag, length)) = frames::header(&self.received[whole..])? {
            let Some(body) = self.received.get(whole + HEADER_BYTES..whole + length) else {
                next_length = length;
                break;
            };
            match tag {
                COPY_DATA_TAG => {
                    if let Some((wal_end, true)) = frames::keepalive(body) {
                        self.asked_about = Some(wal_end);
                    }
                }
                NOTICE_RESPONSE_TAG | PARAMETER_STATUS_TAG => {}
                _ => {
                    let ended = || Fault::Outage("the server ended it, as it does when shutting down".to_owned());
                    ending = Some(if tag == ERROR_RESPONSE_TAG { frames::error_response(body) } else { ended() });
                    break;
                }
            }
            whole += length;
        }
        if whole > 0 {
            let rest = self.received.split_off(whole);
            let messages = std::mem::replace(&mut self.received, rest);
            self.enqueue(messages.into(), busy || !self.received.is_empty());
        }
        let is_large = next_length > self.scratch.len();
        if is_large {
            // Room for the read that ends it too, so that it is never moved.
            self.received.reserve_exact(next_length + self.scratch.len() - self.received.len());
        }
        ending.map_or(Ok(is_large), Err)
    }

    fn enqueue(&mut self, messages: Bytes, more: bool) {
        let gulp = Gulp { more, messages };
        self.promised_more = more;
        self.shared.queued_bytes.fetch_add(gulp.weight(), SeqCst);
        // A dropped stream also sets `stop`.
        let _ = self.queue.send(Ok(gulp));
    }

    fn report(&mut self, now: Instant) -> Result<(), Fault> {
        let due = now >= self.report_at;
        if due {
            self.report_at = now + STATUS_INTERVAL;
        }
        if !self.wire.flush()? {
            return Ok(());
        }
        let confirmed = self.shared.confirmed.load(SeqCst);
        let ping = self.shared.wants_keepalive.swap(false, SeqCst) || (due && now - self.heard_at > PING_AFTER);
        if due || ping || confirmed != self.reported || self.asked_about.is_some() {
            let is_news = std::mem::replace(&mut self.reported, confirmed) != confirmed;
            if is_news {
                failpoint!("slot.confirm.before");
            }
            self.wire.send(&status(confirmed, confirmed, ping))?;
            if is_news {
                failpoint!("slot.confirm.after");
            }
        }
        // At shutdown the sender asks again and again until our flushed position equals its own,
        // or, if we name none, our received one. Naming none lets it go and confirms nothing.
        if let Some(wal_end) = self.asked_about.take().filter(|wal_end| *wal_end != confirmed) {
            self.wire.send(&status(wal_end, 0, false))?;
        }
        Ok(())
    }

    /// Closing a socket that has unread data resets it, and the server would miss our last
    /// position. So we read on until it hangs up, but slowly: in the midst of a transaction it
    /// looks at our messages only when it cannot send.
    fn take_leave(&mut self) -> Result<(), Fault> {
        let confirmed = self.shared.confirmed.load(SeqCst);
        let mut farewell = status(confirmed, confirmed, false);
        frontend::terminate(&mut farewell);
        self.wire.send(&farewell)?;
        for _ in 0..25 {
            std::thread::sleep(Duration::from_millis(20));
            self.received.clear();
            if self.wire.flush().and_then(|_| self.wire.read(&mut self.scratch, &mut self.received)).is_err() {
                break;
            }
        }
        Ok(())
    }
}

/// A standby status update.
fn status(received: u64, flushed: u64, wants_answer: bool) -> BytesMut {
    let clock = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH + POSTGRES_EPOCH).unwrap_or_default();
    let mut message = BytesMut::with_capacity(48);
    message.put_u8(COPY_DATA_TAG);
    message.put_u32(4 + 1 + 4 * 8 + 1);
    message.put_u8(b'r');
    for number in [received, flushed, flushed, clock.as_micros() as u64] {
        message.put_u64(number);
    }
    message.put_u8(wants_answer.into());
    message
}
