//! Turns a time series' time field into a date.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::tz::{Offset, TimeZone};
use lockgate_connector::Options;
use lockgate_schemas::bson::ElementType;
use lockgate_schemas::{Bson, ValueError};

use crate::sink::options::reject_unused;
use crate::sink::raw::{self, Checked};

const FORMAT: &str = "timeseries.timefield.auto.convert.date.format";
const LANGUAGE: &str = "timeseries.timefield.auto.convert.locale.language.tag";
/// The original's default, which tools copy into configs.
const ISO_PATTERN_START: &str = "yyyy-MM-dd[['T'][ ]][HH:mm:ss";

pub struct TimeField {
    name: String,
    /// For `strtime`; `None` reads ISO 8601.
    format: Option<String>,
}

impl TimeField {
    pub fn read(options: &Options) -> Option<Self> {
        let name = options.get("timeseries.timefield")?.to_owned();
        if !options.flag("timeseries.timefield.auto.convert") {
            reject_unused(options, &[FORMAT, LANGUAGE], "without timeseries.timefield.auto.convert=true");
            return None;
        }
        if options.get(LANGUAGE).is_some_and(|tag| tag != "en" && !tag.starts_with("en-")) {
            options.reject(LANGUAGE, "only English names of months and days are read; remove it");
        }
        let format = options.get(FORMAT).filter(|pattern| !pattern.starts_with(ISO_PATTERN_START)).map(|pattern| {
            translate(pattern).unwrap_or_else(|| {
                let known = "yyyy, M, d, E, H, h, a, m, s, S, X, x, Z and quoted text, with no optional parts";
                options.reject(FORMAT, format!("may have only {known}; without it, ISO 8601 is read"));
                String::new()
            })
        });
        Some(Self { name, format })
    }

    pub fn convert(&self, document: Bson) -> Checked<Bson> {
        let Some(value) = document.get(&self.name)? else { return Ok(document) };
        let whole = |number: f64| (number.abs() < i64::MAX as f64).then_some(number as i64);
        let millis = match value.kind() {
            ElementType::String => value.as_str().and_then(|text| self.parse(text)),
            ElementType::Int32 | ElementType::Int64 => value.as_i64(),
            ElementType::Double => value.as_f64().and_then(whole),
            _ => return Ok(document),
        };
        let unread =
            || ValueError { path: self.name.clone(), message: format!("it is not a time, as {FORMAT} has it") };
        raw::with_field(&document, &self.name, &raw::long(ElementType::DateTime, millis.ok_or_else(unread)?))
    }

    /// A time without an offset is in UTC.
    fn parse(&self, text: &str) -> Option<i64> {
        let instant = match &self.format {
            Some(format) => {
                let zulu = text.strip_suffix('Z').filter(|_| format.ends_with('z'));
                let offset = if format.ends_with(":z") { "+00:00" } else { "+0000" };
                let read = strtime::parse(format, zulu.map_or(text.to_owned(), |rest| [rest, offset].concat())).ok()?;
                read.offset().unwrap_or(Offset::UTC).to_timestamp(read.to_datetime().ok()?).ok()?
            }
            None => {
                // Only a space between the date and the time means anything.
                let separators = usize::from(text.find(' ') == Some("yyyy-MM-dd".len()));
                let text = text.replacen(' ', "T", separators).replace(' ', "");
                let has_zone = text.contains('[');
                let civil = || text.parse::<DateTime>().ok().filter(|_| !has_zone);
                text.parse::<Timestamp>().ok().or_else(|| TimeZone::UTC.to_timestamp(civil()?).ok())?
            }
        };
        instant.as_nanosecond().div_euclid(1_000_000).try_into().ok()
    }
}

/// A `DateTimeFormatter` pattern as a `strtime` format.
fn translate(pattern: &str) -> Option<String> {
    let (mut format, mut is_quoted, mut letters) = (String::new(), false, pattern.chars().peekable());
    while let Some(letter) = letters.next() {
        match letter {
            '\'' if letters.next_if_eq(&'\'').is_some() => format.push('\''),
            '\'' => is_quoted = !is_quoted,
            '%' => format.push_str("%%"),
            '[' | ']' if !is_quoted => return None,
            _ if is_quoted || !letter.is_ascii_alphabetic() => format.push(letter),
            _ => {
                let count = 1 + std::iter::from_fn(|| letters.next_if_eq(&letter)).count();
                format.push_str(match (letter, count) {
                    ('y' | 'u', 4) => "%Y",
                    ('M', 1 | 2) => "%m",
                    ('M', 3) => "%b",
                    ('M', 4) => "%B",
                    ('d', 1 | 2) => "%d",
                    ('E', 1..=3) => "%a",
                    ('E', 4) => "%A",
                    ('H', 1 | 2) => "%H",
                    ('h', 1 | 2) => "%I",
                    ('a', 1) => "%p",
                    ('m', 1 | 2) => "%M",
                    ('s', 1 | 2) => "%S",
                    ('S', 1..=9) => "%f",
                    ('X' | 'x', 1 | 2) | ('Z', 1..=3) => "%z",
                    ('X' | 'x', 3) => "%:z",
                    _ => return None,
                });
            }
        }
    }
    (!is_quoted).then_some(format)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(pattern: Option<&str>, text: &str) -> Option<i64> {
        TimeField { name: String::new(), format: pattern.map(|pattern| translate(pattern).unwrap()) }.parse(text)
    }

    #[test]
    fn reads_iso_8601_and_java_patterns() {
        for (pattern, text, millis) in [
            (None, "1970-01-02", 86_400_000),
            (None, "1970-01-01 00:00:01.5", 1500),
            (None, "1970-01-01T00:00:01Z", 1000),
            (None, "1970-01-01T01:00:00 +0100", 0),
            (None, "1970-01-01T01:00:00+01:00[Europe/Paris]", 0),
            (None, "1969-12-31T23:59:59.9995Z", -1),
            (Some("dd/MM/yyyy"), "02/01/1970", 86_400_000),
            (Some("EEE, d MMM yyyy h:mm a"), "Thu, 1 Jan 1970 1:00 PM", 46_800_000),
            (Some("yyyy-MM-dd'T'HH:mm:ss.SSSXXX"), "1970-01-01T00:00:00.007Z", 7),
            (Some("yyyyMMddHHmmssZ"), "19700101020000+0200", 0),
        ] {
            assert_eq!(parse(pattern, text), Some(millis), "{text}");
        }
        assert_eq!(parse(None, "1970-01-01T01:00:00[Europe/Paris]"), None);
        assert_eq!(parse(None, "yesterday"), None);
        assert!(["yyyy[MM]", "yy", "yyyy z", "'open"].into_iter().all(|pattern| translate(pattern).is_none()));
    }

    #[test]
    fn no_pattern_or_time_panics() {
        let samples = [
            "|1970-01-01 00:00:01.5",
            "|1970-01-01T01:00:00+01:00[Europe/Paris]",
            "EEE, d MMM yyyy h:mm a|Thu, 1 Jan 1970 1:00 PM",
            "yyyy-MM-dd'T'HH:mm:ss.SSSXXX|1970-01-01T00:00:00.007Z",
        ];
        lockgate_fuzz::text(&samples, 5000, |both| {
            let Some((pattern, text)) = both.split_once('|') else { return false };
            translate(pattern).is_some() && parse(Some(pattern).filter(|it| !it.is_empty()), text).is_some()
        });
    }
}
