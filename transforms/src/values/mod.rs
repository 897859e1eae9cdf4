//! Values as text, in the two ways that Kafka Connect has.

mod java;
mod simple;

pub use java::write as write_java;
pub use simple::{parse_string, write_string};
