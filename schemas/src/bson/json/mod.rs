//! Extended JSON, written and read as MongoDB's Java driver does, except where that falsifies a value:
//!
//! - NaN and the infinities are `{"$numberDouble": …}` in every mode, so that the text is JSON.
//! - A dbPointer is `{"$dbPointer": …}` in all modes but [`JsonMode::Simplified`], not a look-alike of a DBRef.
//! - A document that would be read as another type, such as a stored `{"$numberLong": "1"}`, has that
//!   `$` written as `\u0024`. It is the same JSON, and a key spelt so is read as an ordinary one.
//! - A regular expression's options keep their order.
//! - A double that overflows, a date finer than a millisecond and text that is not Unicode are errors.
//!
//! Strict and canonical JSON are read back as the very bytes that they were written from, but for
//! what JSON cannot spell: the sign and payload of a NaN, a Decimal128 that is not in its standard
//! encoding, and an array whose items are not named 0, 1, 2 and so on.

mod date;
mod escape;
mod read;
mod scan;
mod shell;
mod tokens;
mod wrapper;
mod write;

pub use read::{read_json, read_option_json};
pub(super) use wrapper::{is_wrapper_pair, opens_wrapper};
pub use write::write_json;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JsonMode {
    /// The legacy form: mongo-kafka's `DefaultJson`, and Debezium's documents.
    Strict,
    /// mongo-kafka's `ExtendedJson`.
    Canonical,
    /// Longs as bare numbers, and dates from 1970 to 9999 in ISO 8601: Debezium's keys and `updatedFields`.
    Relaxed,
    /// mongo-kafka's `SimplifiedJson`: relaxed, with ObjectIds, dates, decimals, binaries and symbols as bare strings.
    Simplified,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct JsonStyle {
    pub mode: JsonMode,
    /// No space after commas, as in Debezium. There is always one after colons.
    pub compact: bool,
}
