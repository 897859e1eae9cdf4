//! The consumer's end of a replication stream.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Duration;

use lockgate_connector::{Error, Result};
use tokio::sync::mpsc;
use tokio::task::AbortHandle;
use tokio_postgres::config::SslMode as Encryption;

use super::pump::Pump;
use super::rests::Rests;
use super::{Connection, Gulp, login};
use crate::connection::{CONNECT_TIMEOUT, Settings};

const SHUTDOWN_CHECK_INTERVAL: Duration = Duration::from_secs(3);
/// A stream that carries this much between two checks may have a backlog.
const BACKLOG_BYTES: u64 = 16 << 20;
/// Once it is full the server's kernel gathers messages, and with no round trip that costs no throughput.
const LOOPBACK_SOCKET_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Pacing {
    /// Reading stops while this much is queued. One message may be larger.
    pub buffer_bytes: usize,
    /// The socket's receive buffer; 0 is small on loopback, and the system's choice elsewhere.
    pub socket_bytes: usize,
    /// The longest rest after a read that emptied the socket.
    pub pause: Duration,
}

/// What the consumer and the reading thread tell each other.
pub(super) struct Shared {
    pub confirmed: AtomicU64,
    pub wants_keepalive: AtomicBool,
    pub queued_bytes: AtomicUsize,
    /// The consumer is gone, or the server is waiting for us to leave.
    pub stop: AtomicBool,
    buffer_bytes: usize,
    bytes_taken: AtomicU64,
    bell: UnixStream,
}

impl Shared {
    pub fn is_full(&self) -> bool {
        self.queued_bytes.load(SeqCst) >= self.buffer_bytes
    }

    fn ring(&self) {
        // It fails only if the thread has rings waiting already, or has ended.
        let _ = (&self.bell).write(&[0]);
    }

    fn stop(&self) {
        self.stop.store(true, SeqCst);
        self.ring();
    }
}

/// Dropping it sends the last confirmed position, and ends the thread and the connection.
pub(crate) struct WalStream {
    gulps: mpsc::UnboundedReceiver<Result<Gulp>>,
    shared: Arc<Shared>,
    watcher: AbortHandle,
}

impl WalStream {
    pub(super) fn start(connection: Connection, mut pacing: Pacing, silence_limit: Duration) -> io::Result<Self> {
        let Connection { link, settings, encryption } = connection;
        let (wire, received) = link.into_wire()?;
        let is_local = wire.socket.peer_addr()?.as_socket().is_none_or(|peer| peer.ip().is_loopback());
        if settings.is_unix_socket() {
            // It holds only a few hundred messages, however small, so a pause would stall the sender.
            pacing.pause = Duration::ZERO;
        } else if pacing.socket_bytes > 0 {
            wire.socket.set_recv_buffer_size(pacing.socket_bytes)?;
        } else if is_local {
            wire.socket.set_recv_buffer_size(LOOPBACK_SOCKET_BYTES)?;
        }
        let (bell, heard_bell) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        heard_bell.set_nonblocking(true)?;
        let shared = Arc::new(Shared {
            confirmed: AtomicU64::new(0),
            wants_keepalive: AtomicBool::new(false),
            queued_bytes: AtomicUsize::new(0),
            stop: AtomicBool::new(false),
            buffer_bytes: pacing.buffer_bytes.max(1),
            bytes_taken: AtomicU64::new(0),
            bell,
        });
        let (queue, gulps) = mpsc::unbounded_channel();
        let rests = Rests::new(pacing.pause, is_local);
        let pump = Pump::new(wire, received, heard_bell, shared.clone(), queue, rests, silence_limit);
        std::thread::Builder::new().name("wal-reader".to_owned()).spawn(move || pump.run())?;
        let watcher = tokio::spawn(leave_at_shutdown(shared.clone(), settings, encryption)).abort_handle();
        Ok(Self { gulps, shared, watcher })
    }

    /// Cancel-safe. An error comes after every frame that was received before it.
    pub async fn next(&mut self) -> Result<Gulp> {
        let ended = || Error::Transient("the replication stream has ended".to_owned());
        let mut gulp = self.gulps.recv().await.ok_or_else(ended)??;
        self.shared.bytes_taken.fetch_add(gulp.weight() as u64, SeqCst);
        if self.shared.queued_bytes.fetch_sub(gulp.weight(), SeqCst) >= self.shared.buffer_bytes {
            self.shared.ring();
        }
        gulp.more |= !self.gulps.is_empty();
        Ok(gulp)
    }

    pub fn feedback(&self) -> Feedback {
        Feedback(self.shared.clone())
    }
}

impl Drop for WalStream {
    fn drop(&mut self) {
        self.watcher.abort();
        self.shared.stop();
    }
}

impl Gulp {
    /// What it counts for in the queue, so that tiny gulps are bounded too.
    pub(super) fn weight(&self) -> usize {
        self.messages.len() + 128
    }
}

/// A server that is shutting down waits until its senders have sent everything, and says nothing
/// of it on their connections. So while we are behind, we ask on another one.
async fn leave_at_shutdown(shared: Arc<Shared>, settings: Settings, encryption: Encryption) {
    while !shared.stop.load(SeqCst) {
        tokio::time::sleep(SHUTDOWN_CHECK_INTERVAL).await;
        let is_behind = shared.bytes_taken.swap(0, SeqCst) >= BACKLOG_BYTES || shared.is_full();
        if is_behind
            && tokio::time::timeout(CONNECT_TIMEOUT, login::is_shutting_down(&settings, encryption)).await == Ok(true)
        {
            shared.stop();
        }
    }
}

#[derive(Clone)]
pub(crate) struct Feedback(Arc<Shared>);

impl Feedback {
    /// Lets the server forget everything before `lsn`. A lower position than before has no effect.
    pub fn confirm(&self, lsn: u64) {
        if self.0.confirmed.fetch_max(lsn, SeqCst) < lsn {
            self.0.ring();
        }
    }

    /// Asks the server for a [`super::Frame::Keepalive`].
    pub fn request_keepalive(&self) {
        if !self.0.wants_keepalive.swap(true, SeqCst) {
            self.0.ring();
        }
    }
}
