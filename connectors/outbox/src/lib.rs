//! An outbox that is published to several destinations, over any database that is a [`Store`].
//!
//! What must hold:
//!
//! - The table alone says what a destination lacks. There is no cursor, which a late commit would slip behind.
//! - A destination is noted only after it has confirmed, and only by the holder of the table's lease.
//! - A destination has at most one event of a key in flight, since a broker that refuses one may take the next.

mod ahead;
mod connector;
mod holds;
mod lane;
mod lease;
mod settings;
mod store;
mod window;

pub use connector::source;
pub use settings::specs;
pub use store::{
    Content, Counts, Database, Fence, Head, KEPT_REASONS, LEASE_FORMAT, LEASES, Lease, MAX_KEY_BYTES, Readiness,
    Refusal, Skip, Store, Verdicts, decimal,
};
