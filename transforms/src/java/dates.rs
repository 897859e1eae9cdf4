//! `SimpleDateFormat`, in UTC and in English.
//!
//! It departs from Java where Java gives another time than the text or the value means: the calendar is Gregorian
//! before 1582 too, `S` after a point is a decimal fraction, and a field out of its range is refused.

use std::time::SystemTime;

use lockgate_schemas::calendar::{civil_from_days, days_from_civil};

use crate::document::MILLIS_PER_DAY;

const LETTERS: &str = "GyYMLwWDdFEuaHkKhmsSzZX";
const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
const ERAS: [&str; 2] = ["BC", "AD"];
const HALVES: [&str; 2] = ["AM", "PM"];
const LONG_UTC: &str = "Coordinated Universal Time";
/// Stands for `S` after a point or a comma.
const FRACTION: char = '.';

#[derive(Debug, Clone)]
pub struct DateFormat(Vec<Part>);

#[derive(Debug, Clone, Copy)]
enum Part {
    Plain(char),
    /// A letter, and how often it is repeated.
    Field(char, usize),
}

impl Part {
    fn is_number(self) -> bool {
        match self {
            Self::Field('M' | 'L', count) => count < 3,
            Self::Field(letter, _) => !"GEazZX".contains(letter),
            Self::Plain(_) => false,
        }
    }
}

impl DateFormat {
    pub fn new(pattern: &str) -> Result<Self, String> {
        let (mut parts, mut rest, mut is_quoted) = (Vec::new(), pattern.chars().peekable(), false);
        while let Some(character) = rest.next() {
            if character == '\'' && rest.next_if_eq(&'\'').is_none() {
                is_quoted = !is_quoted;
            } else if is_quoted || !character.is_ascii_alphabetic() {
                parts.push(Part::Plain(character));
            } else {
                let count = 1 + std::iter::from_fn(|| rest.next_if_eq(&character)).count();
                if !LETTERS.contains(character) || (character == 'X' && count > 3) {
                    return Err(format!(
                        "`{character}` is not a date pattern's letter here; put plain text in 'quotes'"
                    ));
                }
                let is_fraction =
                    character == 'S' && matches!(parts[..], [.., Part::Field('s', _), Part::Plain('.' | ',')]);
                parts.push(Part::Field(if is_fraction { FRACTION } else { character }, count));
            }
        }
        if is_quoted { Err("the date pattern has a quote that is not closed".to_owned()) } else { Ok(Self(parts)) }
    }

    /// Appends the time that is `millis` after 1970 began.
    pub fn format(&self, millis: i64, out: &mut String) -> Result<(), String> {
        let (days, time) = (millis.div_euclid(MILLIS_PER_DAY), millis.rem_euclid(MILLIS_PER_DAY));
        let ((year, month, day), weekday, hour) = (civil_from_days(days), (days + 4).rem_euclid(7), time / 3_600_000);
        let day = i64::from(day);
        if year < 1 && !self.0.iter().any(|part| matches!(part, Part::Field('G', _))) {
            return Err("the date is before year 1, and the pattern has no `G` to say so".to_owned());
        }
        // A week runs from Sunday, and belongs to the year of its Saturday.
        let saturday = days + 6 - weekday;
        let week_year = || civil_from_days(saturday).0;
        let of_era =
            |year: i64, count| (if year < 1 { 1 - year } else { year }) % if count == 2 { 100 } else { i64::MAX };
        for part in &self.0 {
            let (letter, count) = match *part {
                Part::Field(letter, count) => (letter, count),
                Part::Plain(character) => {
                    out.push(character);
                    continue;
                }
            };
            let name = |name: &'static str| if count < 4 { &name[..3] } else { name };
            match letter {
                'G' => out.push_str(ERAS[usize::from(year > 0)]),
                'y' => pad(of_era(year, count), count, out),
                'Y' => pad(of_era(week_year(), count), count, out),
                'M' | 'L' if count < 3 => pad(month.into(), count, out),
                'M' | 'L' => out.push_str(name(MONTHS[month as usize - 1])),
                'w' => pad((saturday - days_from_civil(week_year(), 1, 1)) / 7 + 1, count, out),
                'W' => pad((day + 5 - weekday) / 7 + 1, count, out),
                'D' => pad(days - days_from_civil(year, 1, 1) + 1, count, out),
                'd' => pad(day, count, out),
                'F' => pad((day - 1) / 7 + 1, count, out),
                'E' => out.push_str(name(WEEKDAYS[weekday as usize])),
                'u' => pad((weekday + 6) % 7 + 1, count, out),
                'a' => out.push_str(HALVES[usize::from(hour >= 12)]),
                'H' => pad(hour, count, out),
                'k' => pad((hour + 23) % 24 + 1, count, out),
                'K' => pad(hour % 12, count, out),
                'h' => pad((hour + 11) % 12 + 1, count, out),
                'm' => pad(time / 60_000 % 60, count, out),
                's' => pad(time / 1000 % 60, count, out),
                'S' => pad(time % 1000, count, out),
                FRACTION => {
                    pad(time % 1000, 3, out);
                    out.extend(std::iter::repeat_n('0', count.saturating_sub(3)));
                }
                'z' => out.push_str(if count < 4 { "UTC" } else { LONG_UTC }),
                'Z' => out.push_str("+0000"),
                _ => out.push('Z'),
            }
        }
        Ok(())
    }

    /// Milliseconds since 1970. As in Java, whatever follows the pattern's end is passed over.
    pub fn parse(&self, text: &str) -> Result<i64, String> {
        if self.0.iter().any(|part| matches!(part, Part::Field('Y' | 'w' | 'W' | 'F', _))) {
            return Err(
                "a pattern with weeks (`Y`, `w`, `W`, `F`) cannot be read; a calendar year is `yyyy`".to_owned()
            );
        }
        let mut reading = Reading { rest: text, year: 1970, month: 1, day: 1, ..Reading::default() };
        let read =
            self.0.iter().enumerate().try_for_each(|(at, part)| {
                reading.take(*part, self.0.get(at + 1).is_some_and(|next| next.is_number()))
            });
        let millis = read.and_then(|()| reading.millis());
        millis.ok_or_else(|| "the text does not match the date pattern, or names a time that does not exist".to_owned())
    }
}

/// `number` is not negative.
fn pad(number: i64, width: usize, out: &mut String) {
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(number);
    out.extend(std::iter::repeat_n('0', width.saturating_sub(digits.len())));
    out.push_str(digits);
}

#[derive(Default)]
struct Reading<'a> {
    rest: &'a str,
    is_before_christ: bool,
    year: i64,
    month: i64,
    day: i64,
    day_of_year: Option<i64>,
    hour: i64,
    is_afternoon: bool,
    /// Milliseconds after the hour, less the zone's offset.
    within_hour: i64,
}

impl<'a> Reading<'a> {
    /// A number that `abuts` the next has exactly as many digits as letters.
    fn take(&mut self, part: Part, abuts: bool) -> Option<()> {
        let (letter, count) = match part {
            Part::Field(letter, count) => (letter, count),
            Part::Plain(character) => return self.skip(character).then_some(()),
        };
        self.rest = self.rest.trim_start_matches([' ', '\t']);
        let width = if abuts { count } else { usize::MAX };
        match letter {
            'G' => self.is_before_christ = self.name(&ERAS)? == 0,
            'y' => {
                let digits = self.digits(width)?;
                let year = digits.parse().ok().filter(|year| *year < 200_000_000)?;
                self.year = if count <= 2 && digits.len() == 2 { nearby_year(year) } else { year };
            }
            'M' | 'L' if count < 3 => self.month = self.number(width, 12).filter(|month| *month > 0)?,
            'M' | 'L' => self.month = self.name(&MONTHS)? + 1,
            'D' => self.day_of_year = Some(self.number(width, 366)?),
            'd' => self.day = self.number(width, 31)?,
            'E' => _ = self.name(&WEEKDAYS)?,
            'u' => _ = self.number(width, 7)?,
            'a' => self.is_afternoon = self.name(&HALVES)? == 1,
            'H' | 'K' => self.hour = self.number(width, 23)?,
            'k' => self.hour = self.number(width, 24)? % 24,
            'h' => self.hour = self.number(width, 23).map(|hour| if hour == 12 { 0 } else { hour })?,
            'm' => self.within_hour += self.number(width, 59)? * 60_000,
            's' => self.within_hour += self.number(width, 59)? * 1000,
            'S' => self.within_hour += self.number(width, 999)?,
            FRACTION => {
                let digits = self.digits(width)?.bytes().zip([100, 10, 1]);
                self.within_hour += digits.map(|(digit, unit)| i64::from(digit - b'0') * unit).sum::<i64>();
            }
            _ => self.within_hour -= self.offset_minutes(letter)? * 60_000,
        }
        Some(())
    }

    fn skip(&mut self, character: char) -> bool {
        self.rest.strip_prefix(character).map(|rest| self.rest = rest).is_some()
    }

    fn skip_word(&mut self, word: &str) -> bool {
        let split = self.rest.split_at_checked(word.len()).filter(|(start, _)| start.eq_ignore_ascii_case(word));
        split.map(|(_, rest)| self.rest = rest).is_some()
    }

    fn digits(&mut self, width: usize) -> Option<&'a str> {
        let digits;
        (digits, self.rest) = self.rest.split_at(self.rest.bytes().take(width).take_while(u8::is_ascii_digit).count());
        Some(digits).filter(|digits| !digits.is_empty())
    }

    fn number(&mut self, width: usize, most: i64) -> Option<i64> {
        self.digits(width)?.parse().ok().filter(|number| *number <= most)
    }

    /// Which of `names` follows, in full or by three letters.
    fn name(&mut self, names: &[&str]) -> Option<i64> {
        let found = names.iter().position(|name| self.skip_word(name) || self.skip_word(name.get(..3).unwrap_or(name)));
        found.map(|at| at as i64)
    }

    fn offset_minutes(&mut self, letter: char) -> Option<i64> {
        let names: &[&str] = if letter == 'X' { &["Z"] } else { &["UTC", "GMT", LONG_UTC] };
        let is_named = names.iter().any(|name| self.skip_word(name));
        let Some((_, sign)) = [('+', 1), ('-', -1)].into_iter().find(|(sign, _)| self.skip(*sign)) else {
            return is_named.then_some(0);
        };
        let hours = self.number(2, 23)?;
        let has_minutes = self.skip(':') || self.rest.starts_with(|next: char| next.is_ascii_digit());
        Some(sign * (hours * 60 + if has_minutes { self.number(2, 59)? } else { 0 }))
    }

    fn millis(&self) -> Option<i64> {
        let year = if self.is_before_christ { 1 - self.year } else { self.year };
        let (month, day) = self.day_of_year.map_or((self.month as u32, self.day), |day| (1, day));
        let days = days_from_civil(year, month, 1) + day - 1;
        let (actual_year, actual_month, _) = civil_from_days(days);
        let exists = actual_year == year && (self.day_of_year.is_some() || actual_month == month);
        let hour = self.hour + if self.is_afternoon && self.hour < 12 { 12 } else { 0 };
        exists.then(|| days * MILLIS_PER_DAY + hour * 3_600_000 + self.within_hour)
    }
}

/// The year with these last two digits, from 80 years ago on.
fn nearby_year(digits: i64) -> i64 {
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let first = civil_from_days((seconds / 86_400).cast_signed()).0 - 80;
    first + (digits - first).rem_euclid(100)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_pattern_panics() {
        let samples = ["yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "G YYYY-'W'ww-u W F D", "EEEE, d LLL yy K 'o''clock' a zzzz"];
        lockgate_fuzz::text(&samples, 3000, |pattern| {
            let Ok(format) = DateFormat::new(pattern) else { return false };
            for millis in [i64::MIN, -1, 1_709_200_800_250, i64::MAX] {
                let mut text = String::new();
                let _ = format.format(millis, &mut text).and_then(|()| format.parse(&text));
            }
            true
        });
    }

    #[test]
    fn no_text_panics() {
        for (pattern, sample) in [
            ("yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "2024-02-29T10:00:00.250+01:00"),
            ("EEE, d MMMM yy G h:mm a z", "Fri, 1 March 24 AD 1:00 PM GMT+2"),
            ("yyyyDDDkkmmssSSSZ", "2024060240000250-0800"),
        ] {
            let format = DateFormat::new(pattern).unwrap();
            lockgate_fuzz::text(&[sample], 2000, |text| format.parse(text).is_ok());
        }
    }
}
