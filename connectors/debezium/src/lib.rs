//! What the sources that speak Debezium's dialect share: options, names and parts of the envelope.

pub mod envelope;
mod key_header;
pub mod names;
pub mod offsets;
pub mod options;
pub mod patterns;
pub mod placeholder;
pub mod signals;
mod skipping;
pub mod truncates;

pub use key_header::read_key_header;
pub use skipping::skipping;
