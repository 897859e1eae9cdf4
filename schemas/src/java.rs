//! Numbers as Java prints them, since the bytes of a key choose its partition.

use std::fmt::LowerExp;

use crate::json::text;

pub trait Float: zmij::Float + LowerExp + Into<f64> + Copy {}
impl Float for f32 {}
impl Float for f64 {}

/// `Double.toString` since Java 19: the shortest digits, plain from 0.001 up to ten million, and
/// always with a fraction: `1.0`, `1.0E7`.
#[inline]
pub fn write_float(number: impl Float, out: &mut Vec<u8>) {
    write_float_with(number, "", out);
}

/// `plus` goes before a positive exponent.
#[inline]
pub(crate) fn write_float_with(number: impl Float, plus: &str, out: &mut Vec<u8>) {
    let wide: f64 = number.into();
    if wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        out.extend_from_slice(zmij::Buffer::new().format_finite(number).as_bytes());
    } else if let Some(name) = text::non_finite_name(wide) {
        out.extend_from_slice(name.as_bytes());
    } else if wide.abs() < f32::MIN_POSITIVE.into() && !format!("{number:e}").contains('.') {
        // Java takes the nearest two digits even where one would do, which shows only in subnormals: 4.9E-324.
        scientific(&format!("{number:.1e}"), plus, out);
    } else {
        scientific(zmij::Buffer::new().format_finite(number), plus, out);
    }
}

/// Rewrites a number other than zero, with or without an exponent, to have one digit before the point.
fn scientific(number: &str, plus: &str, out: &mut Vec<u8>) {
    let size = number.trim_start_matches('-');
    let (mantissa, exponent) = size.split_once('e').unwrap_or((size, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    let zeros = digits().take_while(|digit| *digit == b'0').count();
    let exponent = exponent.parse().unwrap_or(0) + whole.len() as i32 - 1 - zeros as i32;

    out.extend(number.starts_with('-').then_some(b'-'));
    out.extend(digits().nth(zeros));
    out.push(b'.');
    out.extend(digits().skip(zeros + 1));
    while out.pop_if(|digit| *digit == b'0').is_some() {}
    out.extend(out.ends_with(b".").then_some(b'0'));
    out.push(b'E');
    if exponent > 0 {
        out.extend_from_slice(plus.as_bytes());
    }
    text::integer(exponent, out);
}
