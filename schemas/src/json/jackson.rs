//! Spells strings and floats as Jackson does for Kafka, since the bytes of a key choose its partition.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{CharEscape, CompactFormatter, Formatter, Serializer};

use super::text;
use crate::java;

/// Upper-case digits in escapes, and surrogate pairs for characters beyond U+FFFF.
struct Escapes;

impl Formatter for Escapes {
    fn write_char_escape<W: ?Sized + Write>(&mut self, out: &mut W, escape: CharEscape) -> io::Result<()> {
        match escape {
            CharEscape::AsciiControl(byte) => write!(out, "\\u{byte:04X}"),
            other => CompactFormatter.write_char_escape(out, other),
        }
    }

    #[inline]
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        let mut written = 0;
        if !fragment.is_ascii() {
            for (at, pair) in fragment.match_indices(|character: char| character.len_utf16() == 2) {
                out.write_all(&fragment.as_bytes()[written..at])?;
                pair.encode_utf16().try_for_each(|unit| write!(out, "\\u{unit:04X}"))?;
                written = at + pair.len();
            }
        }
        out.write_all(&fragment.as_bytes()[written..])
    }
}

/// Writes anything but a float.
#[inline]
pub(super) fn token<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) {
    value.serialize(&mut Serializer::with_formatter(out, Escapes)).expect(text::INFALLIBLE);
}

pub(super) fn key(name: &str, out: &mut Vec<u8>) {
    token(name, out);
    out.push(b':');
}

pub(super) fn float(number: impl java::Float, out: &mut Vec<u8>) {
    match text::non_finite_name(number.into()) {
        Some(name) => text::token(name, out),
        None => java::write_float(number, out),
    }
}
