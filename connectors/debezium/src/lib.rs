//! What the sources that speak Debezium's dialect share: options, names and parts of the envelope.

mod common;
mod context;
pub mod envelope;
mod key_header;
pub mod masks;
pub mod names;
pub mod offsets;
pub mod options;
pub mod patterns;
pub mod placeholder;
mod pulse;
mod side_topics;
pub mod signals;
mod skipping;
pub mod snapshots;
pub mod truncates;

pub use common::Common;
pub use key_header::read_key_header;
pub use pulse::Pulse;
pub use side_topics::SideTopic;
