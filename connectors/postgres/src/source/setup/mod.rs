//! Checks the prerequisites, makes the publication and the slot, and decides where to start.
//!
//! What must hold: the publication exists before the slot, and the slot before the snapshot. A
//! slot that can still serve someone is never dropped or moved. A stored position that the slot
//! cannot continue from is never passed over in silence.

mod adoption;
mod discovery;
mod publication;
mod server;
mod survey;

use std::collections::HashSet;

use lockgate_connector::advice::refuse;
use lockgate_connector::{Error, Result};
use lockgate_schemas::Position;

use super::catalog::Catalog;
use super::config::SnapshotMode;
use super::offset::{Entry, Offset, Unread};
use super::rewrites::Layout;
use crate::connection::quote_identifier;
use crate::replication::Connection;
pub(super) use adoption::adopt;
pub(super) use discovery::{Discovery, Notices, Reconciler};
use discovery::{SETTLING_INTERVAL, writers_of};
use server::{Server, drop_slot_statement, gap_error, lost_slot};
pub(super) use survey::{Survey, examine};

pub(super) async fn check(catalog: &Catalog) -> Result<()> {
    let (config, server) = (catalog.config(), Server::load(catalog).await?);
    let mut faults = server.faults(config);
    // Only a refusal counts: every sender may be busy just now, one of them for our own task.
    if faults.is_empty()
        && config.streams()
        && let Err(Error::Fatal(refusal)) = Connection::open(&config.connection).await
    {
        faults.push(refusal);
    }
    let survey = Survey::take(catalog, server.slot.is_some_and(|slot| !slot.lost)).await?;
    refuse(faults.iter().chain(survey.all_faults()))
}

/// Fails unless the slot, which we now hold, can go on from `position`.
pub(super) async fn check_position(catalog: &Catalog, position: Position) -> Result<()> {
    match Server::load(catalog).await?.gap(catalog.config(), position) {
        // The next attempt to open decides what to do about it.
        Some(cause) => Err(Error::Transient(cause)),
        None => Ok(()),
    }
}

pub(super) async fn retained_wal(catalog: &Catalog) -> Option<String> {
    let retained = Server::load(catalog).await.ok()?.slot?.retained?;
    Some(format!("replication slot \"{}\" retains {retained} of WAL", catalog.config().slot))
}

/// The snapshot of a new slot. It can be taken up for as long as the connection stays idle.
pub(super) struct Exported {
    pub name: String,
    _connection: Connection,
}

pub(super) struct Start {
    pub offset: Offset,
    pub discovery: Discovery,
    pub origin: Origin,
}

pub(super) enum Origin {
    /// The stored offset holds; this is how the tables stand now.
    Resumed(Survey),
    /// The stored position was lost, for this cause, and the stream starts at the present.
    Recovered(Survey, String),
    Fresh(Option<Exported>),
}

/// With `recover`, a lost position is replaced by the present, and tables are read beside the stream.
pub(super) async fn start(catalog: &Catalog, stored: Option<Offset>, recover: bool) -> Result<Start> {
    let (config, mut server) = (catalog.config(), Server::load(catalog).await?);
    let faults = server.faults(config);
    if !faults.is_empty() && stored.is_none() {
        refuse(faults.iter().chain(Survey::take(catalog, server.slot.is_some()).await?.all_faults()))?;
    }
    refuse(&faults)?;
    let mut system = stored.as_ref().map_or(0, |stored| stored.position.system);
    let mut connection = None;
    if config.streams() {
        if let Some(pid) = server.slot.as_ref().and_then(|slot| slot.active_pid) {
            return Err(Error::Transient(format!("replication slot \"{}\" is in use by process {pid}", config.slot)));
        }
        let identity = connection.insert(Connection::open(&config.connection).await?).query("IDENTIFY_SYSTEM").await?;
        system = cell(&identity, 0)?.parse().map_err(|_| strange_answer())?;
    }
    let when_needed = config.snapshot_mode == SnapshotMode::WhenNeeded;
    let mut loss = None;
    if let Some(offset) = &stored {
        let gap = match offset.position.system {
            _ if !config.streams() => None,
            0 => Some("the stored offset is that of a snapshot without a slot".to_owned()),
            other if other != system => {
                Some(format!("the server's system id is {system}, and the stored offset's is {other}"))
            }
            _ => server.gap(config, offset.position),
        };
        match gap {
            Some(cause) if recover => loss = Some(cause),
            Some(cause) if when_needed => tracing::warn!("taking a new snapshot, since {cause}"),
            Some(cause) => return Err(gap_error(&cause, &catalog.scope.needs)),
            None => {
                let mut discovery = Discovery::new(catalog, &offset.ledger).await?;
                let origin = Origin::Resumed(discovery.survey().await?);
                return Ok(Start { offset: offset.clone(), discovery, origin });
            }
        }
    }
    if config.streams() && server.slot.take_if(|slot| slot.lost).is_some() {
        if !when_needed && loss.is_none() {
            return Err(Error::Fatal(lost_slot(config)));
        }
        catalog.execute(&drop_slot_statement(config)).await?;
    }

    let survey = publish(catalog, server.slot.is_some()).await?;
    let (commit, exported) = match (connection, &server.slot) {
        (None, _) => (server.wal_end, None),
        // Whoever made it, the changes that it holds come first.
        (Some(_), Some(slot)) => (slot.confirmed.ok_or_else(strange_answer)?, None),
        (Some(connection), None) => create_slot(connection, &config.slot).await?,
    };
    let mut offset = Offset {
        position: Position { system, commit, change: 0, index: 0 },
        in_snapshot: config.snapshot_mode != SnapshotMode::NoData && loss.is_none(),
        raw: catalog.scope.needs.raw,
        ..Offset::default()
    };
    let entries = offset.ledger.edit();
    entries.extend(catalog.scope.needs.tables.keys().map(|topic| (topic.clone(), Entry::default())));
    for found in survey.tables {
        let Some(listing) = found.listing else { continue };
        let begun = stored.as_ref().is_some_and(|stored| stored.ledger.entries().contains_key(&found.table.topic));
        let unread = (offset.in_snapshot || (loss.is_some() && offset.raw)).then_some(Unread { begun, cursor: None });
        let layout = Layout::of(&found.table, &catalog.scope.needs);
        entries.insert(found.table.topic, Entry { oid: found.table.oid, listing, unread, seen: None, layout });
    }
    let mut discovery = Discovery::new(catalog, &offset.ledger).await?;
    let origin = match loss {
        Some(cause) => Origin::Recovered(discovery.survey().await?, cause),
        None => Origin::Fresh(exported),
    };
    Ok(Start { offset, discovery, origin })
}

/// Makes the publication carry every used table, or fails with all that is missing.
async fn publish(catalog: &Catalog, has_slot: bool) -> Result<Survey> {
    let survey = Survey::take(catalog, has_slot).await?;
    refuse(survey.all_faults())?;
    if survey.repairs.is_empty() {
        return Ok(survey);
    }
    catalog.execute(&survey.repairs.join("; ")).await?;
    // Making a slot waits for earlier writers by itself.
    if has_slot {
        let added = survey.tables.iter().filter(|found| found.listing.is_none());
        let added: Vec<u32> = added.flat_map(|found| found.table.storage()).collect();
        let mut writers = writers_of(catalog, &added, None).await?;
        while !writers.is_empty() {
            tokio::time::sleep(SETTLING_INTERVAL).await;
            writers = writers_of(catalog, &added, Some(&writers)).await?;
        }
    }
    let mut after = Survey::take(catalog, has_slot).await?;
    // A table that has appeared meanwhile is left to discovery.
    let examined: HashSet<u32> = survey.tables.iter().map(|found| found.table.oid).collect();
    after.tables.retain(|found| examined.contains(&found.table.oid));
    refuse(after.all_faults())?;
    Ok(after)
}

async fn create_slot(mut connection: Connection, slot: &str) -> Result<(u64, Option<Exported>)> {
    tracing::info!("making replication slot \"{slot}\", which waits for the transactions that are writing now");
    let command = format!("CREATE_REPLICATION_SLOT {} LOGICAL pgoutput EXPORT_SNAPSHOT", quote_identifier(slot));
    let answer = connection.query(&command).await.map_err(|error| error.context("cannot make the replication slot"))?;
    let half = |digits| u64::from_str_radix(digits, 16).ok();
    let start = cell(&answer, 1)?.split_once('/').and_then(|(high, low)| Some(half(high)? << 32 | half(low)?));
    let exported = Exported { name: cell(&answer, 2)?.to_owned(), _connection: connection };
    Ok((start.ok_or_else(strange_answer)?, Some(exported)))
}

fn cell(rows: &[Vec<Option<String>>], column: usize) -> Result<&str> {
    rows.first().and_then(|row| row.get(column)?.as_deref()).ok_or_else(strange_answer)
}

fn strange_answer() -> Error {
    Error::Transient("the server gave an unexpected answer about the replication slot".to_owned())
}
