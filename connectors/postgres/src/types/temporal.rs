//! The ISO text of dates and times, over Postgres's whole range.

use lockgate_schemas::Value;
use lockgate_schemas::calendar::days_from_civil;

pub(crate) const MICROS_PER_DAY: i64 = 86_400_000_000;

/// Days since 1970.
pub(super) fn date(text: &[u8]) -> Option<i64> {
    match calendar_day(text) {
        Some((days, [])) => Some(days),
        _ => infinity(text),
    }
}

/// Microseconds since midnight.
pub(super) fn time(text: &[u8]) -> Option<i64> {
    let (micros, []) = time_of_day(text)? else { return None };
    Some(micros)
}

/// As [`clock`], up to 24:00:00.
pub(crate) fn time_of_day(text: &[u8]) -> Option<(i64, &[u8])> {
    let (micros, rest) = clock(text)?;
    Some((i64::try_from(micros).ok().filter(|micros| *micros <= MICROS_PER_DAY)?, rest))
}

/// Microseconds since 1970. Postgres counts from 2000, so its last thirty years do not fit.
pub(super) fn timestamp(text: &[u8], utc: bool) -> Option<i64> {
    let Some((days, [b' ', rest @ ..])) = calendar_day(text) else { return infinity(text) };
    let (micros, zone) = time_of_day(rest)?;
    let offset = if utc { utc_offset(zone)? } else { zone.is_empty().then_some(0)? };
    let micros = days.checked_mul(MICROS_PER_DAY)?.checked_add(micros)?.checked_sub(offset)?;
    (micros != Value::TIME_INFINITY).then_some(micros)
}

fn infinity(text: &[u8]) -> Option<i64> {
    match text {
        b"infinity" => Some(Value::TIME_INFINITY),
        b"-infinity" => Some(Value::TIME_NEGATIVE_INFINITY),
        _ => None,
    }
}

/// The day that `text` starts with, and what stands between it and a closing ` BC`.
fn calendar_day(text: &[u8]) -> Option<(i64, &[u8])> {
    let (text, before_christ) = text.strip_suffix(b" BC").map_or((text, false), |text| (text, true));
    let (year, rest) = number(text, 7)?;
    let [b'-', m1, m2, b'-', d1, d2, rest @ ..] = rest else { return None };
    let (month @ 1..=12, day @ 1..=31) = (pair(*m1, *m2)?, pair(*d1, *d2)?) else { return None };
    let year = if before_christ { 1 - year as i64 } else { year as i64 };
    Some((days_from_civil(year, month as u32, day as u32), rest))
}

/// The microseconds in a leading `HH:MM:SS[.ffffff]`, and the rest. An interval has more hours.
pub(crate) fn clock(text: &[u8]) -> Option<(u64, &[u8])> {
    let (hours, rest) = number(text, 10)?;
    let [b':', m1, m2, b':', s1, s2, rest @ ..] = rest else { return None };
    let whole = (hours * 3600 + pair(*m1, *m2)? * 60 + pair(*s1, *s2)?).checked_mul(1_000_000)?;
    let [b'.', digits @ ..] = rest else { return Some((whole, rest)) };
    let (fraction, rest) = number(digits, 6)?;
    Some((whole.checked_add(fraction * 10_u64.pow((6 + rest.len() - digits.len()) as u32))?, rest))
}

/// The microseconds east of Greenwich in `+HH[:MM[:SS]]`.
pub(crate) fn utc_offset(text: &[u8]) -> Option<i64> {
    let seconds = match *text.get(1..)? {
        [h1, h2] => pair(h1, h2)? * 3600,
        [h1, h2, b':', m1, m2] => pair(h1, h2)? * 3600 + pair(m1, m2)? * 60,
        [h1, h2, b':', m1, m2, b':', s1, s2] => pair(h1, h2)? * 3600 + pair(m1, m2)? * 60 + pair(s1, s2)?,
        _ => return None,
    };
    match text[0] {
        b'+' => Some(seconds as i64 * 1_000_000),
        b'-' => Some(seconds as i64 * -1_000_000),
        _ => None,
    }
}

/// From one to `most` leading digits, and the rest.
fn number(text: &[u8], most: usize) -> Option<(u64, &[u8])> {
    let (mut sum, mut length) = (0, 0);
    while length < most
        && let Some(digit @ b'0'..=b'9') = text.get(length)
    {
        (sum, length) = (sum * 10 + u64::from(digit - b'0'), length + 1);
    }
    (length > 0).then(|| (sum, &text[length..]))
}

fn pair(tens: u8, ones: u8) -> Option<u64> {
    (tens.is_ascii_digit() && ones.is_ascii_digit()).then(|| u64::from((tens - b'0') * 10 + (ones - b'0')))
}
