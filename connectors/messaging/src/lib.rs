//! What the connectors of message brokers share: one form for what travels beside a payload, and common options.

mod header;
pub mod lease;
mod metadata;
mod routes;
mod tally;
pub mod textual;

pub use header::HeaderValue;
pub use metadata::{Metadata, names, now_ms};
pub use routes::{Route, Template};
pub use tally::{Tally, fatal};
