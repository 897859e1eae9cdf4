//! What lets the stream go on after a standby is promoted.
//!
//! A failover slot is copied to the standbys, but unless `synchronized_standby_slots` holds it back,
//! it sends changes that they do not have yet. A promoted standby then writes other changes at the
//! positions of those, and to resume at the stored offset would skip them without a word. So the
//! offset has its timeline, and must lie before the point where the server's history left that.

use lockgate_connector::{Error, Result};
use lockgate_schemas::Position;
use serde::Deserialize;

use crate::connection::{quote_identifier, quote_literal};
use crate::replication::Connection;
use crate::source::catalog::Catalog;
use crate::source::offset::{Offset, lsn_text};

pub(super) const FIRST_VERSION: u32 = 17;

pub(super) fn is_wanted(catalog: &Catalog) -> bool {
    catalog.version >= FIRST_VERSION && catalog.config().failover != Some(false)
}

pub(super) fn parse_lsn(text: &str) -> Option<u64> {
    let half = |digits| u32::from_str_radix(digits, 16).ok().map(u64::from);
    text.split_once('/').and_then(|(high, low)| Some(half(high)? << 32 | half(low)?))
}

/// Why a server on `timeline` does not have all that came before `offset`, if it does not.
pub(super) async fn divergence(
    catalog: &Catalog,
    connection: &mut Connection,
    timeline: u32,
    offset: &Offset,
) -> Result<Option<String>> {
    let stored = offset.timeline;
    if stored == 0 || stored == timeline {
        return Ok(None);
    }
    if timeline < stored {
        let cause = format!(
            "the server is on timeline {timeline} and the stored offset on {stored}, so it is a former primary or a \
             restored one"
        );
        // Its successor is likely to be among the others.
        return if catalog.config().hosts.len() > 1 { Err(Error::Transient(cause)) } else { Ok(Some(cause)) };
    }
    let history = match connection.query(&format!("TIMELINE_HISTORY {timeline}")).await {
        Ok(mut rows) => rows.pop().and_then(|mut row| row.pop()?).unwrap_or_default(),
        Err(Error::Fatal(refusal)) => {
            return Ok(Some(format!("the server was promoted, and does not tell at which position: {refusal}")));
        }
        Err(outage) => return Err(outage),
    };
    Ok(match end_of(stored, &history) {
        Some(end) if precedes(offset.position, end) => None,
        Some(end) => Some(format!(
            "the server was promoted at {}, before the stored offset {}, so it may lack changes that were published \
             (synchronized_standby_slots on the primary prevents that)",
            lsn_text(end),
            lsn_text(offset.position.commit)
        )),
        None => Some(format!("the server's timeline {timeline} does not descend from the stored offset's, {stored}")),
    })
}

/// Each line of a history has a timeline, the position where it was left, and a reason.
fn end_of(timeline: u32, history: &str) -> Option<u64> {
    history.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()?.parse() == Ok(timeline)).then(|| parse_lsn(words.next()?))?
    })
}

/// Inside a transaction, a position is where the commit record starts.
fn precedes(position: Position, end: u64) -> bool {
    position.commit < end || (position.commit == end && position.change == 0)
}

/// Makes a failover slot of one that is not in use.
pub(super) async fn enable(connection: &mut Connection, slot: &str) -> Result<()> {
    match connection.query(&format!("ALTER_REPLICATION_SLOT {} (FAILOVER true)", quote_identifier(slot))).await {
        Ok(_) => tracing::info!("replication slot \"{slot}\" is a failover slot now"),
        Err(Error::Fatal(refusal)) => tracing::warn!("cannot make \"{slot}\" a failover slot: {refusal}"),
        Err(outage) => return Err(outage),
    }
    Ok(())
}

#[derive(Deserialize)]
struct Standbys {
    awaited: Vec<String>,
    /// The physical slots that are in use.
    connected: Vec<String>,
}

/// What a promotion would lose, or what the stream is waiting for.
pub(super) async fn warnings(catalog: &Catalog) -> Result<Vec<String>> {
    if catalog.version < FIRST_VERSION || !catalog.config().streams() {
        return Ok(Vec::new());
    }
    let query = "
        SELECT json_build_object(
            'awaited', string_to_array(
                lower(translate(current_setting('synchronized_standby_slots'), ' \"', '')), ','),
            'connected', ARRAY(
                SELECT slot_name FROM pg_replication_slots
                WHERE slot_type = 'physical' AND active AND NOT temporary ORDER BY 1))::text
        FROM pg_replication_slots WHERE slot_name = $1 AND failover";
    let Some(Standbys { awaited, connected }) = catalog.documents(query, &[&catalog.config().slot]).await?.pop() else {
        return Ok(Vec::new());
    };
    if awaited.is_empty() && !connected.is_empty() {
        return Ok(vec![format!(
            "changes are published before the standbys have them, so the task may have to stop after a promotion; run \
             ALTER SYSTEM SET synchronized_standby_slots = {} and SELECT pg_reload_conf(), or set slot.failover=false",
            quote_literal(&connected.join(", "))
        )]);
    }
    let absent = awaited.iter().filter(|slot| !connected.contains(slot));
    let warning = |slot| {
        format!(
            "the stream waits for the standby of slot \"{slot}\", which is not connected; start it, or take it out of \
             the server's synchronized_standby_slots"
        )
    };
    Ok(absent.map(warning).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_must_lie_before_the_end_of_its_timeline() {
        let history = "1\t0/3000158\tno recovery target specified\n\n# note\n3\t1A/FF\tno recovery target specified\n";
        assert_eq!([1, 2, 3].map(|timeline| end_of(timeline, history)), [Some(0x300_0158), None, Some(0x1A_0000_00FF)]);
        let at = |commit, change| precedes(Position { commit, change, ..Position::default() }, 100);
        assert_eq!([at(99, 7), at(100, 0), at(100, 7), at(101, 0)], [true, true, false, false]);
    }
}
