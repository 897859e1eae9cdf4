//! What a database does for an outbox.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use lockgate_connector::{Destination, FailedEvent, Result, async_trait};
use lockgate_messaging::HeaderValue;

/// The table or collection of the leases, beside the outbox.
pub const LEASES: &str = "lockgate_outbox_leases";
/// Of a lease, and of what its holder writes into events.
pub const LEASE_FORMAT: i32 = 1;
/// An event with a longer key is malformed.
pub const MAX_KEY_BYTES: usize = 1024;
/// An event keeps this many of its latest refusals.
pub const KEPT_REASONS: i32 = 10;

#[async_trait]
pub trait Database: Send + Sync + 'static {
    type Store: Store;

    /// Of the table or collection, for messages.
    fn name(&self) -> String;

    /// Fails if the table cannot serve as an outbox. Changes nothing.
    async fn connect(&self) -> Result<Self::Store>;
}

/// One connection to an outbox. Its methods are called beside each other.
///
/// A destination is *owed* an event that it lacks if the event is `PENDING`; or `FAILED` by other destinations alone;
/// or `SENT`, and made since [`Destination::since_ms`].
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// An id or a key, as the database compares it.
    type Value: Clone + Send + Sync + 'static;

    /// Gets ready for [`Self::heads`] and [`Self::announced`].
    async fn prepare(&mut self) -> Result<Readiness>;

    /// Waits until events may have been added since the last call. Only if the store [`Readiness::announces`].
    async fn announced(&self) -> Result<()>;

    async fn lease(&self) -> Result<Option<Lease>>;

    /// Stores `lease` for `time`, if there is none; or if the stored one is of the epoch before, and has expired or is
    /// to be `cut_short`.
    async fn take_lease(&self, lease: &Lease, time: Duration, cut_short: bool) -> Result<()>;

    /// Gives the new [`Fence::until_ms`], or `None` if another has taken the lease. No `time` ends it at once.
    async fn renew_lease(&self, fence: &Fence, time: Duration) -> Result<Option<i64>>;

    /// The first events that `to` is owed, in order, as one moment saw them. It must not have to pass over those that
    /// only others are owed.
    async fn heads(&self, to: &Destination, skip: &Skip<Self::Value>, limit: usize) -> Result<Vec<Head<Self::Value>>>;

    /// By [`Head::name`], with the reason for each that is no event.
    async fn load(&self, ids: Vec<Self::Value>) -> Result<HashMap<String, Result<Content, String>>>;

    /// Notes what `to` has said. Each event changes in one step, in which it becomes `SENT` if all now have it.
    async fn record(&self, to: &Destination, fence: &Fence, verdicts: Verdicts<Self::Value>) -> Result<()>;

    /// Once under each lease, before [`Self::heads`], on any connection: lets that find what `to` was not owed before.
    async fn catch_up(&self, to: &Destination, fence: &Fence) -> Result<()>;

    /// Makes `SENT` the events that all have, and mends whatever [`Self::heads`] relies on.
    async fn settle(&self, to: &Destination, fence: &Fence) -> Result<()>;

    async fn failed(&self, after: Option<&str>, limit: usize) -> Result<Vec<FailedEvent>>;

    /// Only sets the status, so that doing it by hand is the same.
    async fn resend(&self, ids: Option<&[String]>) -> Result<u64>;

    /// Counts up to `limit` of each.
    async fn count(&self, limit: u64) -> Result<Counts>;
}

#[derive(Debug, Default)]
pub struct Readiness {
    pub announces: bool,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Copy)]
pub struct Counts {
    pub pending: u64,
    pub failed: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, serde::Deserialize)]
pub struct Lease {
    pub format: i32,
    /// The connector, on any worker.
    pub owner: String,
    /// One config of it, in one process. All its destinations share the lease.
    pub holder: String,
    /// Rises with each new holder.
    pub epoch: i64,
    pub destinations: Vec<String>,
    /// By the database's clock, in milliseconds since 1970.
    pub until_ms: i64,
}

/// A write under it must do nothing once the lease has expired and another may have it. If the write might be dropped
/// though the lease is still held, it must fail, or later events of its keys would be noted without it.
#[derive(Debug, Clone)]
pub struct Fence {
    pub holder: String,
    pub epoch: i64,
    pub until_ms: i64,
}

/// An event without its body, so that the size of a read is known before it is made.
#[derive(Debug, Clone)]
pub struct Head<V> {
    pub id: V,
    /// The id as text.
    pub name: String,
    /// With its text.
    pub key: Option<(V, String)>,
    /// This destination's refusals, since the event was last made `PENDING`.
    pub attempts: u32,
    pub bytes: usize,
}

#[derive(Debug)]
pub struct Skip<V> {
    pub ids: Vec<V>,
    pub keys: Vec<V>,
}

#[derive(Debug, Clone)]
pub struct Content {
    pub topic: String,
    /// JSON.
    pub body: Bytes,
    pub metadata: Vec<(String, HeaderValue)>,
    pub created_ms: Option<i64>,
}

#[derive(Debug)]
pub struct Verdicts<V> {
    /// In the rounds in which they were sent. A store that cannot note all at once keeps to that order, so that no
    /// event is repeated without the later ones of its key.
    pub delivered: Vec<Vec<V>>,
    pub refused: Vec<Refusal<V>>,
}

#[derive(Debug)]
pub struct Refusal<V> {
    pub id: V,
    /// This one included.
    pub attempts: u32,
    /// The event becomes `FAILED`.
    pub is_last: bool,
    /// It starts with the destination's name.
    pub reason: String,
}

/// A header for an exact number. One with an exponent, or that is not finite, stays text.
pub fn decimal(digits: &str) -> HeaderValue {
    match digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'.')) {
        true => HeaderValue::Decimal(digits.to_owned()),
        false => HeaderValue::Text(digits.to_owned()),
    }
}
