//! Writes JSON's tokens.

use std::fmt::Display;
use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;

use crate::error::Fault;

pub(super) const INFALLIBLE: &str = "writing to a Vec cannot fail";

/// Writes anything but a number that may be NaN or infinite.
#[inline]
pub(crate) fn token<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect(INFALLIBLE);
}

pub(crate) fn key(name: &str, out: &mut Vec<u8>) {
    token(name, out);
    out.push(b':');
}

#[inline]
pub(crate) fn integer(number: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

pub(crate) fn display(value: impl Display, out: &mut Vec<u8>) {
    write!(out, "{value}").expect(INFALLIBLE);
}

/// JSON has no NaN or infinity, so those are strings.
pub(crate) fn float<T: Serialize + Into<f64> + Copy>(number: T, out: &mut Vec<u8>) {
    match non_finite_name(number.into()) {
        Some(name) => token(name, out),
        None => token(&number, out),
    }
}

pub(crate) fn non_finite_name(number: f64) -> Option<&'static str> {
    match number {
        f64::INFINITY => Some("Infinity"),
        f64::NEG_INFINITY => Some("-Infinity"),
        _ => number.is_nan().then_some("NaN"),
    }
}

pub(crate) fn non_finite(name: &str) -> Option<f64> {
    [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].into_iter().find(|number| non_finite_name(*number) == Some(name))
}

pub(crate) fn base64(bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len() + 1;
    out.resize(start + bytes.len().div_ceil(3) * 4 + 1, b'"');
    STANDARD.encode_slice(bytes, &mut out[start..]).expect("four digits for each three bytes");
}

/// Writes `items` between `brackets`, with commas.
#[inline]
pub(crate) fn list<T>(
    brackets: &[u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(usize, T, &mut Vec<u8>) -> Result<(), Fault>,
) -> Result<(), Fault> {
    out.push(brackets[0]);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(index, item, out)?;
    }
    out.push(brackets[1]);
    Ok(())
}
