//! A librdkafka client whose events we serve ourselves.
//!
//! The rdkafka crate's producer and consumer look a topic up by name and allocate for each record,
//! and its admin client keeps a polling thread and lacks offsets, so this uses its bindings.

use std::ffi::{CString, c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::client::{Client as NativeClient, DefaultClientContext};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::metadata::Metadata;
use rdkafka::types::{RDKafkaErrorCode as Code, RDKafkaType};
use rdkafka::{ClientConfig, bindings as sys};
use tokio::sync::Notify;

use crate::failure::{Failure, Outcome, check, check_with, text};
use crate::oauth::Login;
use crate::settings::Properties;
use crate::tokens::Subscription;

/// How long the first answer from a broker is waited for.
pub const SILENT_WAIT: Duration = Duration::from_secs(15);

/// A librdkafka object that is destroyed when this is dropped.
pub struct Owned<T> {
    pointer: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T),
}

// SAFETY: librdkafka's objects belong to no thread. Those that we share, queues, lock themselves.
unsafe impl<T> Send for Owned<T> {}
unsafe impl Sync for Owned<sys::rd_kafka_queue_t> {}

impl<T> Owned<T> {
    /// # Safety
    /// `pointer` is null, or the caller's to give up to `destroy`, before its client is destroyed.
    pub unsafe fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Outcome<Self> {
        match NonNull::new(pointer) {
            Some(pointer) => Ok(Self { pointer, destroy }),
            None => Err(Failure::new(Code::InvalidArgument, "the Kafka client refused a name or a number")),
        }
    }

    pub fn get(&self) -> *mut T {
        self.pointer.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: promised to `new`.
        unsafe { (self.destroy)(self.get()) }
    }
}

pub type Event = Owned<sys::rd_kafka_event_t>;
pub type Queue = Owned<sys::rd_kafka_queue_t>;
pub type TopicHandle = Owned<sys::rd_kafka_topic_t>;

impl Queue {
    pub fn is_empty(&self) -> bool {
        // SAFETY: the queue is live.
        unsafe { sys::rd_kafka_queue_length(self.get()) == 0 }
    }

    pub fn next(&self, wait: Duration) -> Option<Event> {
        // SAFETY: the queue is live, and a polled event is ours.
        let pointer = NonNull::new(unsafe { sys::rd_kafka_queue_poll(self.get(), millis(wait)) })?;
        Some(Owned { pointer, destroy: sys::rd_kafka_event_destroy })
    }
}

impl Event {
    pub fn kind(&self) -> c_int {
        // SAFETY: the event is live.
        unsafe { sys::rd_kafka_event_type(self.get()) }
    }

    pub fn outcome(&self) -> Outcome {
        // SAFETY: the event is live, and so is its text.
        unsafe { check_with(sys::rd_kafka_event_error(self.get()), sys::rd_kafka_event_error_string(self.get())) }
    }
}

/// Whatever holds a topic, queue or event of this client declares it first, so that it goes first.
pub struct Client {
    tokens: Option<Subscription>,
    pub events: Queue,
    /// The last thing that went wrong with a connection, which is what explains a time-out.
    trouble: Mutex<Option<Failure>>,
    native: NativeClient<DefaultClientContext>,
    /// After `native`, whose threads may use it until they end.
    arrivals: Arc<Notify>,
}

impl Client {
    pub fn new(kind: RDKafkaType, mut properties: Properties) -> Outcome<Self> {
        let login = Login::take(&mut properties);
        let mut config: ClientConfig = properties.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        config.set_log_level(RDKafkaLogLevel::Warning);
        let native_config = config.create_native_config()?;
        // SAFETY: the configuration is live and not yet in use.
        unsafe {
            sys::rd_kafka_conf_set_events(native_config.ptr(), sys::RD_KAFKA_EVENT_DR | sys::RD_KAFKA_EVENT_ERROR)
        };
        let native = NativeClient::new(&config, native_config, kind, DefaultClientContext)?;
        // SAFETY: the reference to the queue is ours, and is dropped before `native`.
        let events =
            unsafe { Owned::new(sys::rd_kafka_queue_get_main(native.native_ptr()), sys::rd_kafka_queue_destroy) }?;
        // SAFETY: the subscription is dropped before `native`.
        let tokens = login.map(|login| unsafe { Subscription::start(login, native.native_ptr()) }).transpose()?;
        Ok(Self { tokens, events, trouble: Mutex::default(), native, arrivals: Arc::default() })
    }

    /// From now on, what this returns is notified whenever `events` ceases to be empty.
    pub fn announce_events(&self) -> Arc<Notify> {
        unsafe extern "C" fn announce(_: *mut sys::rd_kafka_t, arrivals: *mut c_void) {
            // SAFETY: the pointer that was given with this function.
            unsafe { &*arrivals.cast::<Notify>() }.notify_one();
        }
        let arrivals = Arc::as_ptr(&self.arrivals).cast_mut().cast();
        // SAFETY: the queue is live, and `arrivals` outlives it.
        unsafe { sys::rd_kafka_queue_cb_event_enable(self.events.get(), Some(announce), arrivals) };
        self.arrivals.clone()
    }

    pub fn get(&self) -> *mut sys::rd_kafka_t {
        self.native.native_ptr()
    }

    pub fn topic(&self, name: &str) -> Outcome<TopicHandle> {
        let name = c_string(name)?;
        // SAFETY: the client is live and copies the name; the reference to the topic is ours.
        unsafe {
            Owned::new(sys::rd_kafka_topic_new(self.get(), name.as_ptr(), ptr::null_mut()), sys::rd_kafka_topic_destroy)
        }
    }

    /// Waits for the first answer from a broker, and gives the cluster's id. Wrong credentials are
    /// reported at once, and any other trouble after `patience`.
    pub fn reach(&self, patience: Duration) -> Outcome<String> {
        let started = Instant::now();
        loop {
            if let Some(id) = self.native.fetch_cluster_id(Duration::from_millis(250)) {
                return Ok(id);
            }
            self.serve_events()?;
            match self.trouble.lock().clone() {
                Some(trouble) if trouble.is_permanent() || started.elapsed() > patience => return Err(trouble),
                _ if started.elapsed() > SILENT_WAIT => return Err(Failure::new(Code::OperationTimedOut, "no answer")),
                _ => {}
            }
        }
    }

    /// Asks a broker about one topic, or about all.
    pub fn metadata(&self, topic: Option<&str>, wait: Duration) -> Outcome<Metadata> {
        Ok(self.native.fetch_metadata(topic, wait)?)
    }

    /// Asks a broker about the topics that this client has handles for, which spares it the wait
    /// for its periodic look-up.
    pub fn refresh_topics(&self, wait: Duration) -> Outcome {
        let mut metadata = ptr::null();
        // SAFETY: the client is live, and on success the answer is ours to destroy.
        unsafe {
            check(sys::rd_kafka_metadata(self.get(), 0, ptr::null_mut(), &mut metadata, millis(wait)))?;
            sys::rd_kafka_metadata_destroy(metadata);
        }
        Ok(())
    }

    /// What has made a producer unusable, such as being fenced.
    pub fn fatal_failure(&self) -> Option<Failure> {
        self.native.fatal_error().map(|(code, text)| Failure { code, text })
    }

    /// Takes in a log line or a connection's error. The client reconnects by itself.
    pub fn note(&self, event: &Event) {
        if event.kind() == sys::RD_KAFKA_EVENT_LOG {
            let (mut facility, mut line, mut level) = (ptr::null(), ptr::null(), 0);
            // SAFETY: a log event, whose strings live as long as it does.
            let line = unsafe {
                sys::rd_kafka_event_log(event.get(), &mut facility, &mut line, &mut level);
                text(line)
            };
            tracing::debug!("Kafka client: {line}");
        } else if let Err(failure) = event.outcome()
            && failure.code != Code::AllBrokersDown
        {
            *self.trouble.lock() = Some(self.true_cause(failure));
        }
    }

    /// librdkafka also blames authentication for a connection that breaks during it, as in a
    /// broker's restart, and for a token that expired while its endpoint was down.
    fn true_cause(&self, failure: Failure) -> Failure {
        if failure.code != Code::Authentication {
            return failure;
        }
        if failure.text.contains("handshake failed: Local:") {
            return Failure::new(Code::BrokerTransportFailure, failure.text);
        }
        self.tokens.as_ref().and_then(Subscription::trouble).unwrap_or(failure)
    }

    /// Serves the events that are waiting, and reports the first failed delivery among them.
    pub fn serve_events(&self) -> Outcome {
        let mut delivery = Ok(());
        while let Some(event) = self.events.next(Duration::ZERO) {
            if event.kind() == sys::RD_KAFKA_EVENT_DR {
                delivery = delivery.and_then(|()| delivery_outcome(&event));
            } else {
                self.note(&event);
            }
        }
        delivery
    }

    /// Call it when a broker has answered.
    pub fn forget_trouble(&self) {
        *self.trouble.lock() = None;
    }

    /// Adds the cause to a failure that only says that no broker answered.
    pub fn explain(&self, failure: Failure) -> Failure {
        let is_silence = matches!(
            failure.code,
            Code::OperationTimedOut | Code::TimedOutQueue | Code::BrokerTransportFailure | Code::AllBrokersDown
        );
        let _ = self.serve_events();
        match self.trouble.lock().clone().filter(|_| is_silence) {
            Some(trouble) => Failure::new(trouble.code, format!("Kafka does not answer: {}", trouble.text)),
            None => failure,
        }
    }
}

fn delivery_outcome(report: &Event) -> Outcome {
    // SAFETY: a delivery report, whose messages and their topics live as long as it does.
    unsafe {
        let Some(message) = sys::rd_kafka_event_message_next(report.get()).as_ref() else { return report.outcome() };
        // A message's own texts are of no use. `rd_kafka_message_errstr` gives its payload, and in librdkafka 2.16
        // `rd_kafka_message_produce_errstr` points into an answer that has been freed.
        report.outcome().map_err(|failure| {
            let topic = text(sys::rd_kafka_topic_name(message.rkt));
            Failure::new(failure.code, format!("topic `{topic}` did not take a record: {}", failure.text))
        })
    }
}

pub fn c_string(text: &str) -> Outcome<CString> {
    CString::new(text).map_err(|_| Failure::new(Code::InvalidArgument, "a name or a setting has a NUL character in it"))
}

pub fn millis(duration: Duration) -> c_int {
    duration.as_micros().div_ceil(1000).try_into().unwrap_or(c_int::MAX)
}

/// Holds something that joins librdkafka's threads when dropped, and keeps that off the async threads.
pub struct Detached<T: Send + Sync + 'static>(Option<Arc<T>>);

impl<T: Send + Sync + 'static> Detached<T> {
    pub fn new(value: T) -> Self {
        Self::sharing(Arc::new(value))
    }

    pub fn sharing(value: Arc<T>) -> Self {
        Self(Some(value))
    }

    pub fn get(&self) -> &Arc<T> {
        self.0.as_ref().expect("taken only on drop")
    }
}

impl<T: Send + Sync + 'static> Drop for Detached<T> {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let value = self.0.take();
            runtime.spawn_blocking(move || drop(value));
        }
    }
}
