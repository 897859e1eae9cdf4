//! The small languages that Connect's options are written in, as Java reads them.

mod dates;
mod pattern;

pub use dates::DateFormat;
pub use pattern::{Pattern, Rewrite};
