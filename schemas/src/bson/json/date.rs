//! ISO 8601 for every BSON date, which reach 292 million years either way.

use crate::calendar::{civil_from_days, days_from_civil};
use crate::error::{Fault, fault};
use crate::json::text;

const MILLIS_PER_DAY: i64 = 86_400_000;

/// In quotes, as Java's `ISO_OFFSET_DATE_TIME`: no zeros end the fraction.
pub(super) fn write(millis: i64, out: &mut Vec<u8>) {
    let (year, month, day) = civil_from_days(millis.div_euclid(MILLIS_PER_DAY));
    let time = millis.rem_euclid(MILLIS_PER_DAY) as u32;
    out.push(b'"');
    match year {
        ..0 => out.push(b'-'),
        10_000.. => out.push(b'+'),
        _ => {}
    }
    out.extend([1000, 100, 10].into_iter().filter(|unit| year.abs() < *unit).map(|_| b'0'));
    text::integer(year.abs(), out);
    let digit = |number: u32| b'0' + (number % 10) as u8;
    let parts = [month, day, time / 3_600_000, time / 60_000 % 60, time / 1000 % 60];
    for (mark, part) in b"--T::".iter().zip(parts) {
        out.extend_from_slice(&[*mark, digit(part / 10), digit(part)]);
    }
    if !time.is_multiple_of(1000) {
        out.extend_from_slice(&[b'.', digit(time / 100), digit(time / 10), digit(time)]);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
    out.extend_from_slice(b"Z\"");
}

/// A day, which is taken in UTC, or a day with a time and an offset.
pub(super) fn parse(text: &[u8]) -> Result<i64, Fault> {
    let (millis, finer) = Text(text).instant().ok_or_else(|| {
        fault("expected a date with its offset, such as \"2024-05-01T12:00:00Z\" or \"2024-05-01T14:00:00.123+02:00\"")
    })?;
    if finer {
        return Err(fault("a BSON date holds whole milliseconds, and this one is finer; cut it, or make it a string"));
    }
    Ok(millis)
}

struct Text<'a>(&'a [u8]);

impl<'a> Text<'a> {
    /// Milliseconds since 1970, and whether there was more than that.
    fn instant(mut self) -> Option<(i64, bool)> {
        let days = self.day()?;
        let (millis, finer) = if self.eat(b't') { self.time()? } else { (0, false) };
        let millis = i128::from(days) * i128::from(MILLIS_PER_DAY) + i128::from(millis);
        self.0.is_empty().then_some((millis.try_into().ok()?, finer))
    }

    fn day(&mut self) -> Option<i64> {
        let sign = self.sign().unwrap_or(1);
        let year = sign * Some(self.digits()).filter(|year| (4..=9).contains(&year.len())).map(number)?;
        let (month, day) = (self.part(b'-', 12)? as u32, self.part(b'-', 31)? as u32);
        let days = days_from_civil(year, month, day);
        (civil_from_days(days) == (year, month, day)).then_some(days)
    }

    fn time(&mut self) -> Option<(i64, bool)> {
        let mut millis = self.two_digits(23)? * 3_600_000 + self.part(b':', 59)? * 60_000;
        let mut finer = false;
        if self.eat(b':') {
            millis += self.two_digits(59)? * 1000;
            let fraction = if self.eat(b'.') { self.digits() } else { &[] };
            let (kept, rest) = fraction.split_at(fraction.len().min(3));
            millis += number(kept) * 10_i64.pow(3 - kept.len() as u32);
            finer = rest.iter().any(|digit| *digit != b'0');
        }
        Some((millis - self.offset_seconds()? * 1000, finer))
    }

    fn offset_seconds(&mut self) -> Option<i64> {
        if self.eat(b'z') {
            return Some(0);
        }
        let (sign, mut seconds) = (self.sign()?, self.two_digits(18)? * 3600);
        for unit in [60, 1] {
            if !self.0.is_empty() {
                self.eat(b':');
                seconds += self.two_digits(59)? * unit;
            }
        }
        Some(sign * seconds)
    }

    fn eat(&mut self, mark: u8) -> bool {
        self.0.first().is_some_and(|first| first.eq_ignore_ascii_case(&mark)) && self.0.split_off_first().is_some()
    }

    fn sign(&mut self) -> Option<i64> {
        if self.eat(b'-') { Some(-1) } else { self.eat(b'+').then_some(1) }
    }

    fn digits(&mut self) -> &'a [u8] {
        let digits;
        (digits, self.0) = self.0.split_at(self.0.iter().take_while(|byte| byte.is_ascii_digit()).count());
        digits
    }

    fn two_digits(&mut self, most: i64) -> Option<i64> {
        let digits = self.0.split_off(..2).filter(|digits| digits.iter().all(u8::is_ascii_digit))?;
        Some(number(digits)).filter(|number| *number <= most)
    }

    fn part(&mut self, mark: u8, most: i64) -> Option<i64> {
        self.eat(mark).then(|| self.two_digits(most))?
    }
}

fn number(digits: &[u8]) -> i64 {
    digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'))
}
