//! Refuses a text that a column would take, but round or cut without a word. What a column would
//! refuse by itself is left to the server.

use lockgate_schemas::Decimal;

use super::column_kind::Kind;

pub type Objection = &'static str;

const ROUNDS: Objection = "the column would round the value";
const CUTS: Objection = "the value is too long for the column";

pub fn check(kind: &Kind, text: &[u8]) -> Result<(), Objection> {
    let (holds, objection) = match *kind {
        Kind::Numeric(Some((_, scale))) | Kind::Money { scale } => (fits_scale(text, scale), ROUNDS),
        Kind::Float4 => {
            (fits_float(text, |number| f64::from(number as f32), |number| (number as f32).to_string()), ROUNDS)
        }
        Kind::Float8 => (fits_float(text, |number| number, |number| number.to_string()), ROUNDS),
        Kind::Text { max_chars: Some(max), padded } if text.len() > max => {
            let blanks = if padded { text.iter().rev().take_while(|byte| **byte == b' ').count() } else { 0 };
            let starts_char = |byte: &&u8| **byte & 0xc0 != 0x80;
            (text.iter().filter(starts_char).count() - blanks <= max, CUTS)
        }
        // A `"char"` above 127 is written as `\ooo`.
        Kind::Short { max_bytes } => (text.len() <= max_bytes || matches!(text, [b'\\', b'0'..=b'3', _, _]), CUTS),
        Kind::Bit { length: Some(length), varying } => {
            (text.len() == length || (varying && text.len() < length), "the value has another number of bits")
        }
        Kind::Date => (!has_nonzero(from_hour(text)), "the column would drop the time of day"),
        Kind::Time { zoned: false, .. } if has_nonzero(zone(text)) => (false, "the column would drop the time zone"),
        Kind::Time { digits, .. } | Kind::Timestamp { digits, .. } => {
            (fraction_digits(from_hour(text)) <= digits, ROUNDS)
        }
        Kind::Interval { .. } => (fraction_digits(text) <= 6, ROUNDS),
        _ => return Ok(()),
    };
    if holds { Ok(()) } else { Err(objection) }
}

fn has_nonzero(text: &[u8]) -> bool {
    text.iter().any(|byte| matches!(byte, b'1'..=b'9'))
}

/// Empty if there is no time of day.
fn from_hour(text: &[u8]) -> &[u8] {
    memchr::memchr(b':', text).map_or(&[], |colon| &text[colon.saturating_sub(2)..])
}

fn zone(text: &[u8]) -> &[u8] {
    let time = from_hour(text);
    memchr::memchr2(b'+', b'-', time).map_or(&[], |sign| &time[sign..])
}

/// How many digits after the point matter.
fn fraction_digits(text: &[u8]) -> usize {
    let fraction = memchr::memrchr(b'.', text).map_or(&[][..], |point| &text[point + 1..]);
    let digits = fraction.iter().take_while(|byte| byte.is_ascii_digit()).count();
    fraction[..digits].iter().rposition(|digit| *digit != b'0').map_or(0, |last| last + 1)
}

/// Far more digits than any column with a scale, or any float, holds. Parsing more takes quadratic time.
const MAX_NUMBER_BYTES: usize = 20_000;

fn number(text: &[u8]) -> Option<Decimal> {
    Decimal::parse(str::from_utf8(text).ok()?.trim()).map(|number| number.normalized())
}

fn fits_scale(text: &[u8], scale: i32) -> bool {
    match usize::try_from(scale) {
        Ok(scale) if text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-')) => {
            fraction_digits(text) <= scale
        }
        _ if text.len() > MAX_NUMBER_BYTES => false,
        _ => number(text).is_none_or(|number| number.scale() <= scale || number == Decimal::new(0, 0)),
    }
}

/// A float holds a number if it is that number, or if that number is the float's shortest text.
fn fits_float(text: &[u8], narrowed: fn(f64) -> f64, shortest: fn(f64) -> String) -> bool {
    if text.len() > MAX_NUMBER_BYTES {
        return false;
    }
    let parsed = str::from_utf8(text).ok().and_then(|text| text.trim().parse::<f64>().ok());
    let Some(double) = parsed.filter(|double| double.is_finite()) else { return true };
    let given = number(text);
    let is = |text: String| number(text.as_bytes()) == given;
    is(shortest(double)) || (narrowed(double) == double && (is(double.to_string()) || is(format!("{double:.1074}"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_panics() {
        for (kind, sample) in [
            (Kind::Numeric(Some((10, 2))), "-12.50"),
            (Kind::Numeric(Some((10, -2))), "1.2e3"),
            (Kind::Float4, "-1.5e3"),
            (Kind::Float8, "1.5e-7"),
            (Kind::Text { max_chars: Some(4), padded: true }, "café  "),
            (Kind::Date, "2024-02-29T00:00:00"),
            (Kind::Time { digits: 3, zoned: false }, "10:00:00.250+00"),
            (Kind::Interval { restricted: false }, "P1DT0.000001S"),
        ] {
            lockgate_fuzz::text(&[sample], 2000, |text| check(&kind, text.as_bytes()).is_ok());
        }
    }
}
