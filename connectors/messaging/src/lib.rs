//! What the connectors of message brokers share: one form for what travels beside a payload, and common options.

mod header;
mod metadata;
mod routes;

pub use header::HeaderValue;
pub use metadata::{Metadata, names};
pub use routes::{Route, Template};
