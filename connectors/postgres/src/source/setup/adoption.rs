//! Makes an offset of ours from one in Debezium's shape, if the slot can go on from it.

use lockgate_connector::{Adopted, Error, Result};
use lockgate_schemas::Position;

use super::server::Server;
use super::survey::Survey;
use super::{cell, strange_answer};
use crate::replication::Connection;
use crate::source::catalog::Catalog;
use crate::source::config::SnapshotMode;
use crate::source::debezium_offset::{DebeziumOffset, Unfinished};
use crate::source::offset::{Entry, Offset, Unread, lsn_text};
use crate::source::rewrites::Layout;

pub(in crate::source) async fn adopt(
    catalog: &Catalog,
    given: DebeziumOffset,
    stored: Option<Offset>,
) -> Result<Adopted> {
    let (config, needs, mut notes) = (catalog.config(), &catalog.scope.needs, Vec::new());
    let mut offset = Offset {
        position: position(catalog, &given, &mut notes).await?,
        in_snapshot: given.unfinished == Some(Unfinished::Initial) && config.snapshot_mode != SnapshotMode::NoData,
        raw: needs.raw,
        inherited: given.inherited,
        ..Offset::default()
    };
    offset.previous_commit = offset.position.commit;
    if offset.in_snapshot {
        notes.push("the first snapshot was not finished, so every table is read again".to_owned());
    } else if given.unfinished == Some(Unfinished::Blocking) {
        notes
            .push("a blocking snapshot was not finished, and the offset does not say of what; ask for it again".into());
    }
    // What was being read beside the stream is still owed.
    let earlier = stored.filter(|stored| !stored.in_snapshot).unwrap_or_default().ledger;
    for found in Survey::take(catalog, true).await?.tables {
        let (table, Some(listing)) = (found.table, found.listing) else { continue };
        let name = format!("{}.{}", table.namespace, table.name);
        let is_cut_short = matches!(&given.unfinished, Some(Unfinished::Incremental(names)) if names.contains(&name));
        if is_cut_short {
            notes.push(format!("an incremental snapshot of {name} was not finished, so all of it is read again"));
        }
        let unread = match offset.in_snapshot || is_cut_short {
            true => Some(Unread { begun: true, cursor: None }),
            false => earlier.get(&table.topic, table.oid).and_then(|entry| entry.unread.clone()),
        };
        let entry = Entry { oid: table.oid, listing, unread, seen: None, layout: Layout::of(&table, needs) };
        offset.ledger.edit().insert(table.topic, entry);
    }
    Ok(Adopted { offset: Some(offset.to_json()), notes })
}

async fn position(catalog: &Catalog, given: &DebeziumOffset, notes: &mut Vec<String>) -> Result<Position> {
    let (config, server) = (catalog.config(), Server::load(catalog).await?);
    let mut position = Position { commit: given.start, ..Position::default() };
    if !config.streams() {
        return Ok(position);
    }
    // Whoever holds the slot may yet move it.
    if let Some(pid) = server.slot.as_ref().and_then(|slot| slot.active_pid) {
        return Err(Error::Transient(format!("replication slot \"{}\" is in use by process {pid}", config.slot)));
    }
    let identity = Connection::open(&catalog.scope.connection).await?.query("IDENTIFY_SYSTEM").await?;
    position.system = cell(&identity, 0)?.parse().map_err(|_| strange_answer())?;
    let confirmed = server.slot.as_ref().filter(|slot| !slot.lost).and_then(|slot| slot.confirmed);
    let is_ahead = confirmed.is_some_and(|confirmed| confirmed > given.start);
    match confirmed {
        // The rows that were read may be older than the offset says, so the stream brings all that it has.
        Some(confirmed) if given.unfinished == Some(Unfinished::Initial) && !is_ahead => position.commit = confirmed,
        Some(confirmed) if is_ahead && given.trusts_slot => {
            let (from, to) = (lsn_text(given.start), lsn_text(confirmed));
            notes.push(format!("the slot is trusted, so what was committed from {from} to {to} is not published"));
            position.commit = confirmed;
        }
        _ => {}
    }
    let Some(gap) = server.gap(config, position) else { return Ok(position) };
    let way_out = match is_ahead {
        true => {
            " If Debezium's driver has moved the idle slot, nothing was missed: add \"trust_slot\": true to the offset, \
             or pass --trust-slot to `lockgate import`."
        }
        false => "",
    };
    Err(Error::Fatal(format!("{gap}, so changes could be missed.{way_out} With no offset, a new snapshot is taken")))
}
