//! The zone that the target's clocks are in. It matters only where a value with a zone meets a column
//! without one, or the other way round.

use lockgate_connector::{Error, Options, Result};
use tokio_postgres::Client;

use super::column_kind::Kind;
use super::form::Form;
use crate::connection::{classify, quote_literal};

pub struct TimeZone {
    option: &'static str,
    /// What follows `AT TIME ZONE`.
    sql: String,
    /// Otherwise Connect's own timestamp is what an envelope makes of one without a zone.
    connect_has_instants: bool,
}

/// `None` if it is no zone, and an empty text for UTC. Postgres would read Java's `GMT+2` with the opposite
/// sign, and `CET` without its summer time, so only a region's name is passed on as it is.
fn to_sql(zone: &str) -> Option<String> {
    if zone.contains('/') {
        return Some(if zone == "Etc/UTC" { String::new() } else { quote_literal(zone) });
    }
    let upper = zone.to_ascii_uppercase();
    let offset = ["UTC", "GMT", "Z"].iter().find_map(|name| upper.strip_prefix(name)).unwrap_or(&upper);
    let Some((sign, amount)) = offset.split_at_checked(1) else { return offset.is_empty().then(String::new) };
    let unseparated = || amount.split_at_checked(2).filter(|_| amount.len() == 4);
    let (hours, minutes) = amount.split_once(':').or_else(unseparated).unwrap_or((amount, "0"));
    let (hours, minutes): (u8, u8) = (hours.parse().ok()?, minutes.parse().ok()?);
    (matches!(sign, "+" | "-") && hours <= 18 && minutes < 60).then(|| format!("INTERVAL '{sign}{hours}:{minutes:02}'"))
}

impl TimeZone {
    /// `None` for UTC.
    pub fn read(options: &Options, option: &'static str, connect_has_instants: bool) -> Option<Self> {
        let sql = to_sql(options.text(option));
        if sql.is_none() {
            options.reject(option, "must be UTC, a region such as Europe/Paris, or an offset such as +02:00");
        }
        sql.filter(|sql| !sql.is_empty()).map(|sql| Self { option, sql, connect_has_instants })
    }

    pub async fn check(&self, client: &Client) -> Result<()> {
        let known = client.batch_execute(&format!("SELECT now() AT TIME ZONE {}", self.sql)).await;
        known.map_err(|error| classify(error).context(self.option))
    }

    /// The SQL that follows a value's text on its way to the column, if the zone bears on it.
    pub fn conversion(&self, form: &Form, kind: &Kind) -> Result<Option<String>> {
        let is_instant = match form {
            Form::Array(element) if self.conversion(element, kind.leaf())?.is_some() => {
                return Err(Error::Fatal(format!(
                    "{} cannot be applied to an array; give the column the field's own type",
                    self.option
                )));
            }
            Form::Timestamp { utc, .. } => *utc && self.connect_has_instants,
            Form::Text("timestamptz") => true,
            Form::Text("timestamp") => false,
            _ => return Ok(None),
        };
        let read_as = if is_instant { "timestamptz" } else { "timestamp" };
        let differs = matches!(kind, Kind::Timestamp { zoned, .. } if *zoned != is_instant);
        Ok(differs.then(|| format!("::{read_as} AT TIME ZONE {}", self.sql)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zones_are_read_as_java_reads_them() {
        for (zone, sql) in [
            ("utc", Some("")),
            ("Europe/Paris", Some("'Europe/Paris'")),
            ("GMT+2", Some("INTERVAL '+2:00'")),
            ("-03:30", Some("INTERVAL '-3:30'")),
            ("UTC+0545", Some("INTERVAL '+5:45'")),
            ("CET", None),
            ("+25:00", None),
            ("é", None),
        ] {
            assert_eq!(to_sql(zone).as_deref(), sql, "{zone}");
        }
    }
}
