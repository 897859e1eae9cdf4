//! IEEE 754's 128-bit decimals, with a binary coefficient. Nothing here rounds.

use crate::error::{Fault, fault};
use crate::json::text;
use crate::{Decimal, Value};

const DIGITS: u32 = 34;
const MAX_SCALE: i32 = 6176;
const MIN_SCALE: i32 = -6111;
const COEFFICIENT_BITS: u32 = 113;
const SIGN: u128 = 1 << 127;
const INFINITY: u128 = 0b11110 << 122;
const NAN: u128 = 0b11111 << 122;
/// Longer than the largest number written out in full. Reading takes time quadratic in the length.
const MAX_TEXT_BYTES: usize = 6300;

enum Parts {
    Finite { negative: bool, coefficient: u128, scale: i32 },
    NonFinite(f64),
}

fn parts(bytes: [u8; 16]) -> Parts {
    let bits = u128::from_le_bytes(bytes);
    let negative = bits & SIGN != 0;
    let (exponent, coefficient) = match bits & NAN {
        NAN => return Parts::NonFinite(f64::NAN),
        INFINITY => return Parts::NonFinite(if negative { f64::NEG_INFINITY } else { f64::INFINITY }),
        // The standard reads a coefficient of more than 34 digits as zero, and this form has no others.
        _ if bits >> 125 & 0b11 == 0b11 => (bits >> (COEFFICIENT_BITS - 2), 0),
        _ => (bits >> COEFFICIENT_BITS, bits & ((1 << COEFFICIENT_BITS) - 1)),
    };
    let coefficient = if coefficient < 10_u128.pow(DIGITS) { coefficient } else { 0 };
    Parts::Finite { negative, coefficient, scale: MAX_SCALE - (exponent & 0x3fff) as i32 }
}

pub(super) fn to_value(bytes: [u8; 16]) -> Value {
    match parts(bytes) {
        Parts::NonFinite(number) => Value::Double(number),
        Parts::Finite { negative, coefficient, scale } => {
            let unscaled = if negative { -(coefficient as i128) } else { coefficient as i128 };
            Value::Decimal(match i64::try_from(unscaled) {
                Ok(small) => Decimal::new(small, scale),
                Err(_) => Decimal::from_be_bytes(&unscaled.to_be_bytes(), scale),
            })
        }
    }
}

/// Keeps the scale, unless the number fits only with more or fewer zeros at its end.
pub(super) fn from_decimal(number: &Decimal) -> Result<[u8; 16], Fault> {
    let excess = number.precision().saturating_sub(DIGITS.into());
    let scale = (i64::from(number.scale()) - excess as i64).clamp(MIN_SCALE.into(), MAX_SCALE.into()) as i32;
    let fitted = number.rescale(scale).filter(|fitted| fitted.precision() <= DIGITS.into()).ok_or_else(inexact)?;
    let unscaled = fitted.with_be_bytes(|bytes| {
        let sign = bytes.first().map_or(0, |first| -i128::from(first >> 7));
        bytes.iter().fold(sign, |sum, byte| sum << 8 | i128::from(*byte))
    });
    let sign = if unscaled < 0 { SIGN } else { 0 };
    Ok((sign | ((MAX_SCALE - scale) as u128) << COEFFICIENT_BITS | unscaled.unsigned_abs()).to_le_bytes())
}

#[cold]
fn inexact() -> Fault {
    fault(format_args!(
        "a Decimal128 holds {DIGITS} digits, from 1E-6176 to below 1E+6145, and would change this number; \
         round it, or use a string"
    ))
}

pub(super) fn from_non_finite(number: f64) -> [u8; 16] {
    let sign = if number < 0.0 { SIGN } else { 0 };
    if number.is_nan() { NAN } else { sign | INFINITY }.to_le_bytes()
}

/// As the specification prints it: with an exponent if the scale is negative or the number is below 0.000001.
pub(super) fn write(bytes: [u8; 16], out: &mut Vec<u8>) {
    let (negative, coefficient, scale) = match parts(bytes) {
        Parts::Finite { negative, coefficient, scale } => (negative, coefficient, scale),
        Parts::NonFinite(number) => return crate::java::write_float(number, out),
    };
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(coefficient).as_bytes();
    let exponent = digits.len() as i32 - 1 - scale;
    let plain = scale >= 0 && exponent >= -6;
    out.extend(negative.then_some(b'-'));
    if plain && exponent < 0 {
        out.extend_from_slice(&b"0.00000"[..(1 - exponent) as usize]);
        return out.extend_from_slice(digits);
    }
    let (whole, fraction) = digits.split_at(if plain { exponent as usize + 1 } else { 1 });
    out.extend_from_slice(whole);
    if !fraction.is_empty() {
        out.push(b'.');
        out.extend_from_slice(fraction);
    }
    if !plain {
        out.extend_from_slice(if exponent < 0 { b"E" } else { b"E+" });
        text::integer(exponent, out);
    }
}

pub(super) fn parse(number: &[u8]) -> Result<[u8; 16], Fault> {
    let (sign, size) = match number {
        [b'-', size @ ..] => (SIGN, size),
        [b'+', size @ ..] | size => (0, size),
    };
    let bits = if size.eq_ignore_ascii_case(b"nan") {
        NAN
    } else if size.eq_ignore_ascii_case(b"inf") || size.eq_ignore_ascii_case(b"infinity") {
        INFINITY
    } else if size.len() > MAX_TEXT_BYTES {
        return Err(inexact());
    } else {
        // `Decimal::parse` would also take underscores and a second sign.
        let mut mantissa = size.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
        let digits = str::from_utf8(size).ok().filter(|_| mantissa.all(|byte| matches!(byte, b'0'..=b'9' | b'.')));
        let size =
            digits.and_then(Decimal::parse).ok_or_else(|| fault("expected a decimal number, such as \"1.50\""))?;
        u128::from_le_bytes(from_decimal(&size)?)
    };
    Ok((sign | bits).to_le_bytes())
}
