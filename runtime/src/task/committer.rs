//! Writes a task's records to the log on a thread of its own, so that encoding and committing overlap.
//!
//! A parcel is never split between transactions, and holds the offset that goes with its records.
//! So the log is consistent wherever the task stops. A parcel's `on_durable` runs only after its
//! transaction has committed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use lockgate_connector::{Error, Result, Tenure, async_trait};
use lockgate_failpoints::failpoint;
use lockgate_log::{RecordBuffer, TopicSpec, Writer, WriterOptions};
use serde_json::Value as Json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

use super::relay::{Inlet, Tally};
use super::source::StoredOffset;
use super::used_topics::TopicTracker;
use super::{Assignment, LogResult, Monitor};

/// The longest that a busy task keeps a transaction open.
const TRANSACTION_TIME: Duration = Duration::from_millis(500);
/// How long to wait for a parcel that was said to follow.
const STRAGGLER_WAIT: Duration = Duration::from_millis(50);
const HELD_BACK_PAUSE: Duration = Duration::from_millis(100);
/// What a parcel is taken to weigh beyond its records, so that empty ones cannot pile up.
const PARCEL_BYTES: usize = 4096;

/// That of a source's one task.
pub fn writer_name(connector: &str) -> String {
    task_writer_name(connector, 0)
}

/// As in Connect's transactional ids.
pub fn task_writer_name(connector: &str, task: usize) -> String {
    format!("{connector}-{task}")
}

#[derive(Default)]
pub struct Parcel {
    pub records: RecordBuffer,
    /// The parts of the stored offset that move with these records.
    pub source_offset: Option<Json>,
    pub contract_progress: Option<String>,
    pub rereads: Option<String>,
    pub on_durable: Option<Box<dyn FnOnce() + Send>>,
    /// Its receipt is called with `on_durable`.
    pub tally: Tally,
    /// Another parcel follows at once.
    pub more: bool,
}

enum Request {
    Write(Box<Parcel>, OwnedSemaphorePermit),
    MaxRecordBytes(String, oneshot::Sender<Result<usize>>),
    /// Commits the offset as it is, which a writer that was fenced cannot.
    Prove(oneshot::Sender<()>),
}

#[derive(Debug)]
struct WriterTenure {
    owner: String,
    /// Weak, since the thread ends when the last sender is gone, and a source outlives it.
    requests: Weak<mpsc::Sender<Request>>,
}

#[async_trait]
impl Tenure for WriterTenure {
    fn owner(&self) -> &str {
        &self.owner
    }

    async fn prove(&self) -> Result<()> {
        let (reply, proof) = oneshot::channel();
        // Without a thread to take it, the reply is dropped.
        let _ = self.requests.upgrade().map(move |requests| requests.send(Request::Prove(reply)).is_ok());
        proof.await.map_err(|_| Error::Transient("the task can no longer write to the log".to_owned()))
    }
}

pub struct Committer {
    requests: Arc<mpsc::Sender<Request>>,
    room: Arc<Semaphore>,
    capacity: usize,
    shared: Arc<Shared>,
    log: Arc<dyn lockgate_log::Log>,
    /// Of a source; a sink writes only dead letters.
    used_topics: Option<Arc<TopicTracker>>,
    /// What takes the parcels in place of the log. It passes on what is left of them to another view.
    relay: Option<Inlet>,
    is_view: bool,
}

#[derive(Default)]
struct Shared {
    failure: OnceLock<Error>,
    ended: CancellationToken,
    /// Tells a thread that is held back to give up.
    closing: AtomicBool,
}

impl Committer {
    /// Fences the task's predecessor, and then reads what it left under `offset_key`.
    pub async fn open(assignment: &Assignment, offset_key: Option<String>) -> Result<(Self, StoredOffset)> {
        Self::open_as(assignment, &assignment.configured.name, offset_key).await
    }

    /// With `owner` for the connector's name, for a task that needs a second writer.
    pub async fn open_as(
        assignment: &Assignment,
        owner: &str,
        offset_key: Option<String>,
    ) -> Result<(Self, StoredOffset)> {
        let Assignment { services, configured, monitor, .. } = assignment;
        let options = WriterOptions { buffer_bytes: services.buffer_bytes / 2, producer: configured.producer.clone() };
        // Before, so as not to fence a successor; and after, in case it has.
        assignment.lease.confirm().await?;
        let name = task_writer_name(owner, assignment.share.index);
        let writer = services.log.writer(&name, options).await.for_task()?;
        assignment.lease.confirm().await?;
        let offset = match &offset_key {
            Some(key) => StoredOffset::load(&*services.log, key).await?,
            None => StoredOffset::default(),
        };
        let used_topics = offset_key.is_some().then(|| Arc::new(TopicTracker::start(assignment)));
        let shared = Arc::new(Shared::default());
        let thread = CommitThread {
            writer,
            offset_key,
            offset: offset.clone(),
            transaction_bytes: services.transaction_bytes,
            open: None,
            monitor: monitor.clone(),
            shared: shared.clone(),
        };
        let (requests, inbox) = mpsc::channel();
        let spawned = std::thread::Builder::new().name("commit".into()).spawn(move || thread.run(&inbox));
        spawned.map_err(|error| Error::Transient(format!("cannot start a thread: {error}")))?;
        let capacity = services.buffer_bytes / 4;
        let room = Arc::new(Semaphore::new(capacity));
        let (requests, log) = (Arc::new(requests), services.log.clone());
        Ok((Self { requests, room, capacity, shared, log, used_topics, relay: None, is_view: false }, offset))
    }

    /// Another way to the same writer, perhaps through a relay. Drop it before [`Self::close`].
    pub fn view(&self, relay: Option<Inlet>) -> Self {
        Self {
            requests: self.requests.clone(),
            room: self.room.clone(),
            capacity: self.capacity,
            shared: self.shared.clone(),
            log: self.log.clone(),
            used_topics: self.used_topics.clone(),
            relay,
            is_view: true,
        }
    }

    pub fn tenure(&self, connector: &str) -> Arc<dyn Tenure> {
        let owner = serde_json::json!([self.log.id(), self.log.group(), connector]).to_string();
        Arc::new(WriterTenure { owner, requests: Arc::downgrade(&self.requests) })
    }

    /// Says how large a record `topic` takes. In a relay, that is left to each destination.
    pub async fn prepare_topic(&self, topic: &str, spec: &TopicSpec) -> Result<usize> {
        match &self.relay {
            Some(relay) => relay.admit(topic).map(|()| usize::MAX),
            None => self.prepare_log_topic(topic, spec).await,
        }
    }

    /// Creates `topic` in the log if it is missing, and says how large a record it takes.
    pub async fn prepare_log_topic(&self, topic: &str, spec: &TopicSpec) -> Result<usize> {
        self.log.ensure_topic(topic, spec).await.for_task()?;
        let (reply, answer) = oneshot::channel();
        // A thread that has ended drops the request, and with it the reply.
        let _ = self.requests.send(Request::MaxRecordBytes(topic.to_owned(), reply));
        match answer.await {
            Ok(limit) => limit,
            Err(_) => Err(self.failure().await),
        }
    }

    /// Waits for room in the queue.
    pub async fn send(&self, parcel: Parcel) -> Result<()> {
        if let Some(relay) = &self.relay {
            relay.send(parcel).await;
            return Ok(());
        }
        if let Some(used_topics) = &self.used_topics {
            used_topics.note(parcel.records.topics());
        }
        let weight = (parcel.records.data.len() + PARCEL_BYTES).min(self.capacity) as u32;
        let permit = self.room.clone().acquire_many_owned(weight).await.expect("the semaphore is never closed");
        match self.requests.send(Request::Write(Box::new(parcel), permit)) {
            Ok(()) => Ok(()),
            Err(_) => Err(self.failure().await),
        }
    }

    /// Returns when everything sent so far is durable.
    pub async fn flush(&self) -> Result<()> {
        let (done, durable) = oneshot::channel();
        let on_durable = Box::new(move || done.send(()).unwrap_or_default());
        self.send(Parcel { on_durable: Some(on_durable), ..Parcel::default() }).await?;
        match durable.await {
            Ok(()) => Ok(()),
            Err(_) => Err(self.failure().await),
        }
    }

    /// Waits until the thread ends, and says why it did.
    pub async fn failure(&self) -> Error {
        self.shared.ended.cancelled().await;
        let unexplained = || Error::Fatal("the log writer ended unexpectedly".to_owned());
        self.shared.failure.get().cloned().unwrap_or_else(unexplained)
    }

    /// Commits what the log takes without holding back, and ends the thread.
    pub async fn close(self) {
        let shared = self.shared.clone();
        drop(self);
        shared.ended.cancelled().await;
    }
}

impl Drop for Committer {
    fn drop(&mut self) {
        self.shared.closing.fetch_or(!self.is_view, Ordering::Relaxed);
    }
}

struct CommitThread {
    writer: Box<dyn Writer>,
    offset_key: Option<String>,
    offset: StoredOffset,
    transaction_bytes: usize,
    open: Option<Transaction>,
    monitor: Arc<Monitor>,
    shared: Arc<Shared>,
}

struct Transaction {
    began: Instant,
    bytes: usize,
    records: u64,
    has_ids: bool,
    moves_offset: bool,
    expects_more: bool,
    on_durable: Vec<Box<dyn FnOnce() + Send>>,
}

impl CommitThread {
    fn run(mut self, inbox: &mpsc::Receiver<Request>) {
        let _ended = self.shared.ended.clone().drop_guard();
        if let Err(error) = self.serve(inbox) {
            self.shared.failure.get_or_init(|| error);
        }
    }

    fn serve(&mut self, inbox: &mpsc::Receiver<Request>) -> Result<()> {
        loop {
            let wait = match &self.open {
                None => Duration::MAX,
                Some(open) if open.expects_more => STRAGGLER_WAIT,
                Some(_) => Duration::ZERO,
            };
            match inbox.recv_timeout(wait) {
                Ok(Request::Write(parcel, _room)) => {
                    if !self.wait_for_log(&parcel.records)? {
                        return Ok(());
                    }
                    self.write(*parcel)?;
                }
                Ok(Request::MaxRecordBytes(topic, reply)) => {
                    let _ = reply.send(self.writer.max_record_bytes(&topic).for_task());
                }
                Ok(Request::Prove(reply)) => {
                    self.commit()?;
                    let text = Some(self.offset.to_text()).filter(|text| text != "{}");
                    let offset = self.offset_key.as_deref().map(|key| (key, text.as_deref()));
                    self.monitor.while_writing(|| self.writer.commit(offset))?;
                    let _ = reply.send(());
                }
                Err(RecvTimeoutError::Timeout) => self.commit()?,
                Err(RecvTimeoutError::Disconnected) => return self.commit(),
            }
        }
    }

    /// Returns false if the task is closing instead.
    fn wait_for_log(&mut self, records: &RecordBuffer) -> Result<bool> {
        while let Some(reason) = self.writer.held_back(records).for_task()? {
            self.commit()?;
            self.monitor.set_waiting(Some(reason));
            if self.shared.closing.load(Ordering::Relaxed) {
                return Ok(false);
            }
            std::thread::sleep(HELD_BACK_PAUSE);
        }
        Ok(true)
    }

    fn write(&mut self, mut parcel: Parcel) -> Result<()> {
        let open = self.open.get_or_insert_with(|| Transaction {
            began: Instant::now(),
            bytes: 0,
            records: 0,
            has_ids: false,
            moves_offset: false,
            expects_more: false,
            on_durable: Vec::new(),
        });
        if !parcel.records.is_empty() {
            failpoint!("log.append.before");
            self.monitor.while_writing(|| self.writer.append(&parcel.records))?;
        }
        let ids = parcel.tally.sent.take().map(|sent| sent.settle(&mut parcel.tally.undelivered));
        if let Some(ids) = ids.filter(|ids| !ids.is_empty()) {
            self.monitor.while_writing(|| self.writer.append(&ids))?;
            open.has_ids = true;
        }
        open.bytes += parcel.records.data.len();
        open.records += parcel.records.len() as u64;
        open.moves_offset |= self.offset.advance(parcel.source_offset, parcel.contract_progress, parcel.rereads);
        open.expects_more = parcel.more;
        open.on_durable.extend(parcel.on_durable.into_iter().chain(parcel.tally.into_call()));
        if open.bytes >= self.transaction_bytes || open.began.elapsed() >= TRANSACTION_TIME {
            self.commit()?;
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let Some(open) = self.open.take() else { return Ok(()) };
        let offset = self.offset_key.as_deref().filter(|_| open.moves_offset).map(|key| (key, self.offset.to_text()));
        if open.records > 0 || open.has_ids || offset.is_some() {
            let offset = offset.as_ref().map(|(key, text)| (*key, Some(text.as_str())));
            failpoint!("log.commit.before");
            self.monitor.while_writing(|| self.writer.commit(offset))?;
            failpoint!("log.commit.after");
            self.monitor.set_waiting(None);
        }
        // Only a source stores offsets here; a sink counts what it delivers.
        if self.offset_key.is_some() {
            self.monitor.records.fetch_add(open.records, Ordering::Relaxed);
        }
        open.on_durable.into_iter().for_each(|callback| callback());
        Ok(())
    }
}
