//! Debezium's numbers and ISO strings for dates, times and intervals.

use std::fmt::{self, Write};

use bytes::{BufMut, BytesMut};
use lockgate_schemas::calendar::civil_from_days;
use lockgate_schemas::{ByteString, Decimal, TimeUnit, Value, utf8};

use super::form::Refusal;
use crate::types::{MICROS_PER_DAY, clock, time_of_day, utc_offset};

/// Debezium's infinite timestamps, in milliseconds and microseconds alike. In nanoseconds they are
/// the ends of `i64`, and infinite dates are the ends of `i32`.
pub(crate) const TIMESTAMP_INFINITY: i64 = 9_223_372_036_825_200_000;
pub(crate) const TIMESTAMP_NEGATIVE_INFINITY: i64 = -9_223_372_036_832_400_000;

/// A twelfth of 365.25 days.
const MICROS_PER_MONTH: i128 = 2_629_800_000_000;

pub(super) fn days(days: i64) -> i64 {
    days.clamp(i32::MIN.into(), i32::MAX.into())
}

pub(super) fn time(micros: i64, unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Millis => micros / 1000,
        TimeUnit::Micros => micros,
        TimeUnit::Nanos => micros * 1000,
    }
}

pub(super) fn timestamp(micros: i64, unit: TimeUnit) -> Result<i64, Refusal> {
    match (micros, unit) {
        (Value::TIME_INFINITY | Value::TIME_NEGATIVE_INFINITY, TimeUnit::Nanos) => Ok(micros),
        (Value::TIME_INFINITY, _) => Ok(TIMESTAMP_INFINITY),
        (Value::TIME_NEGATIVE_INFINITY, _) => Ok(TIMESTAMP_NEGATIVE_INFINITY),
        (_, TimeUnit::Millis) => Ok(micros.div_euclid(1000)),
        (TIMESTAMP_INFINITY.., TimeUnit::Micros) => {
            Err("would read as infinity in microseconds; time.precision.mode=isostring can hold it")
        }
        (_, TimeUnit::Micros) => Ok(micros),
        (_, TimeUnit::Nanos) => micros.checked_mul(1000).ok_or(
            "is outside the years 1678 to 2261 that time.precision.mode=nanoseconds holds; \
             time.precision.mode=microseconds can hold it",
        ),
    }
}

/// A `timetz` as microseconds since midnight in UTC.
pub(super) fn time_in_utc(text: &str) -> Option<i64> {
    let (micros, zone) = time_of_day(text.as_bytes())?;
    Some(match utc_offset(zone)? {
        0 => micros,
        offset => (micros - offset).rem_euclid(MICROS_PER_DAY),
    })
}

/// Postgres keeps months, days and time apart, each with its own sign.
#[derive(Default)]
pub(super) struct Interval {
    months: i64,
    days: i64,
    micros: i64,
}

impl Interval {
    /// From text like `1 year -2 mons +3 days -04:05:06.7`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut interval = Self::default();
        let mut words = text.split(' ');
        while let Some(word) = words.next() {
            if let Some((micros, [])) = clock(word.trim_start_matches(['+', '-']).as_bytes()) {
                let sign = if word.starts_with('-') { -1 } else { 1 };
                interval.micros = i64::try_from(sign * i128::from(micros)).ok()?;
                continue;
            }
            let count = i64::from(word.parse::<i32>().ok()?);
            match words.next()?.trim_end_matches('s') {
                "year" => interval.months += 12 * count,
                "mon" => interval.months += count,
                "day" => interval.days = count,
                _ => return None,
            }
        }
        Some(interval)
    }

    pub fn micros(&self) -> Option<i64> {
        let days = i128::from(self.days) * i128::from(MICROS_PER_DAY);
        (i128::from(self.months) * MICROS_PER_MONTH + days + i128::from(self.micros)).try_into().ok()
    }
}

/// `P1Y2M3DT4H5M6.78S`, with every part.
impl fmt::Display for Interval {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { months, days, micros } = self;
        let (minutes, seconds) = (micros / 60_000_000, Decimal::new(micros % 60_000_000, 6).normalized());
        write!(out, "P{}Y{}M{days}DT{}H{}M{seconds}S", months / 12, months % 12, minutes / 60, minutes % 60)
    }
}

/// Makes short strings out of one shared allocation.
#[derive(Default)]
pub(super) struct Strings(BytesMut);

impl Strings {
    /// Every table keeps one. It is used again once its strings are gone.
    const BLOCK_BYTES: usize = 512;
    const LONGEST_USUAL: usize = 64;

    pub fn make(&mut self, write: impl FnOnce(&mut BytesMut)) -> Value {
        if self.0.capacity() < Self::LONGEST_USUAL {
            self.0.reserve(Self::BLOCK_BYTES);
        }
        write(&mut self.0);
        Value::Text(utf8::shared(self.0.split().freeze()).expect("only text is written"))
    }

    pub fn display(&mut self, value: &impl fmt::Display) -> Value {
        self.make(|out| write!(out, "{value}").expect("the buffer grows"))
    }

    pub fn date(&mut self, days: i64) -> Value {
        infinity(days).unwrap_or_else(|| {
            self.make(|out| {
                put_date(out, days);
                out.put_u8(b'Z');
            })
        })
    }

    pub fn time(&mut self, micros: i64) -> Value {
        self.make(|out| put_time(out, micros, 0))
    }

    pub fn timestamp(&mut self, micros: i64, digits: u8) -> Value {
        infinity(micros).unwrap_or_else(|| {
            self.make(|out| {
                put_date(out, micros.div_euclid(MICROS_PER_DAY));
                out.put_u8(b'T');
                put_time(out, micros.rem_euclid(MICROS_PER_DAY), digits);
            })
        })
    }
}

fn infinity(count: i64) -> Option<Value> {
    match count {
        Value::TIME_INFINITY => Some(Value::Text(ByteString::from_static("infinity"))),
        Value::TIME_NEGATIVE_INFINITY => Some(Value::Text(ByteString::from_static("-infinity"))),
        _ => None,
    }
}

/// Fills `digits` with the last digits of `number`.
fn fill(digits: &mut [u8], mut number: u32) {
    for digit in digits.iter_mut().rev() {
        (*digit, number) = (b'0' + (number % 10) as u8, number / 10);
    }
}

/// As ISO 8601 has it: the year 0 is 1 BC, and a year outside 0 to 9999 has a sign.
fn put_date(out: &mut BytesMut, days: i64) {
    let (year, month, day) = civil_from_days(days);
    if !(0..=9999).contains(&year) {
        out.put_u8(if year < 0 { b'-' } else { b'+' });
        if year.abs() > 9999 {
            out.extend_from_slice(itoa::Buffer::new().format(year.abs() / 10_000).as_bytes());
        }
    }
    let mut text = *b"0000-00-00";
    fill(&mut text[..4], year.unsigned_abs() as u32);
    fill(&mut text[5..7], month);
    fill(&mut text[8..], day);
    out.extend_from_slice(&text);
}

/// With at least `digits` after the seconds, and more if the value has them.
fn put_time(out: &mut BytesMut, micros: i64, digits: u8) {
    let seconds = (micros / 1_000_000) as u32;
    let mut text = *b"00:00:00.000000Z";
    fill(&mut text[..2], seconds / 3600);
    fill(&mut text[3..5], seconds / 60 % 60);
    fill(&mut text[6..8], seconds % 60);
    fill(&mut text[9..15], (micros % 1_000_000) as u32);
    let mut digits_shown = 6;
    while digits_shown > usize::from(digits) && text[8 + digits_shown] == b'0' {
        digits_shown -= 1;
    }
    let end = if digits_shown == 0 { 8 } else { 9 + digits_shown };
    text[end] = b'Z';
    out.extend_from_slice(&text[..=end]);
}
