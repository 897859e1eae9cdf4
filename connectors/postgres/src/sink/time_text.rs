//! Dates and times as Postgres reads them: years past 9999 have no sign, and those before 1 end in `BC`.

use lockgate_schemas::TimeUnit;
use lockgate_schemas::calendar::civil_from_days;

use crate::envelope::{TIMESTAMP_INFINITY, TIMESTAMP_NEGATIVE_INFINITY};

const SECONDS_PER_DAY: i64 = 86_400;

fn padded(number: u64, width: usize, out: &mut Vec<u8>) {
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(number).as_bytes();
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits);
}

/// Writes the year, then what `rest` writes, then the era.
fn with_year(year: i64, out: &mut Vec<u8>, rest: impl FnOnce(&mut Vec<u8>)) {
    padded(if year > 0 { year.unsigned_abs() } else { year.unsigned_abs() + 1 }, 4, out);
    rest(out);
    if year <= 0 {
        out.extend_from_slice(b" BC");
    }
}

fn with_date(days: i64, out: &mut Vec<u8>, rest: impl FnOnce(&mut Vec<u8>)) {
    let (year, month, day) = civil_from_days(days);
    with_year(year, out, |out| {
        for part in [month, day] {
            out.push(b'-');
            padded(part.into(), 2, out);
        }
        rest(out);
    });
}

fn infinity(sign_of: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(if sign_of < 0 { b"-infinity" } else { b"infinity" });
}

/// The ends of `i32`, far outside Postgres's range, are the infinities wherever days have 32 bits.
pub fn date(days: i64, out: &mut Vec<u8>) {
    if days >= i32::MAX.into() || days <= i32::MIN.into() { infinity(days, out) } else { with_date(days, out, |_| {}) }
}

pub fn timestamp(units: i64, unit: TimeUnit, utc: bool, out: &mut Vec<u8>) {
    let is_debezium_s = unit != TimeUnit::Nanos && matches!(units, TIMESTAMP_INFINITY | TIMESTAMP_NEGATIVE_INFINITY);
    if is_debezium_s || matches!(units, i64::MIN | i64::MAX) {
        return infinity(units, out);
    }
    let per_day = unit.per_second() * SECONDS_PER_DAY;
    with_date(units.div_euclid(per_day), out, |out| {
        out.push(b' ');
        clock(units.rem_euclid(per_day), unit, out);
        out.extend_from_slice(if utc { b"+00" } else { b"" });
    });
}

/// A time of day, or a length of time with as many hours as it takes.
pub fn clock(units: i64, unit: TimeUnit, out: &mut Vec<u8>) {
    out.extend((units < 0).then_some(b'-'));
    let per_second = unit.per_second().unsigned_abs();
    let (seconds, fraction) = (units.unsigned_abs() / per_second, units.unsigned_abs() % per_second);
    padded(seconds / 3600, 2, out);
    for part in [seconds / 60 % 60, seconds % 60] {
        out.push(b':');
        padded(part, 2, out);
    }
    if fraction > 0 {
        out.push(b'.');
        padded(fraction, per_second.ilog10() as usize, out);
    }
}

pub fn duration(units: i64, unit: TimeUnit, out: &mut Vec<u8>) {
    if matches!(units, i64::MIN | i64::MAX) { infinity(units, out) } else { clock(units, unit, out) }
}

/// Copies a date or timestamp, translating ISO 8601's years: `+20231`, and `0000` for 1 BC.
pub fn iso(text: &str, out: &mut Vec<u8>) {
    let unusual = text.starts_with(['+', '-']) || text.starts_with("0000-");
    let year_and_rest = unusual.then(|| text[1..].find('-')).flatten().map(|dash| text.split_at(dash + 1));
    match year_and_rest.and_then(|(year, rest)| Some((year.parse::<i32>().ok()?, rest))) {
        Some((year, rest)) => with_year(year.into(), out, |out| out.extend_from_slice(rest.as_bytes())),
        None => out.extend_from_slice(text.as_bytes()),
    }
}
