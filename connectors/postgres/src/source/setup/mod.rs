//! Checks the prerequisites, makes the publication and the slot, and decides where to start.
//!
//! What must hold: the publication exists before the slot, and the slot before the snapshot. A
//! slot that can still serve someone is never dropped or moved. A stored position that the slot
//! cannot continue from is never passed over in silence.

mod adoption;
mod discovery;
mod failover;
mod handover;
mod identity;
mod primary;
mod publication;
mod server;
mod survey;

use std::collections::HashSet;

use lockgate_connector::advice::refuse;
use lockgate_connector::{Backlog, Error, Result, Tenure};
use lockgate_failpoints::failpoint;
use lockgate_schemas::Position;

use super::catalog::Catalog;
use super::config::SnapshotMode;
use super::offset::{Entry, Offset, Unread, lsn_text};
use super::rewrites::Layout;
use crate::connection::quote_identifier;
use crate::replication::Connection;
pub(super) use adoption::adopt;
pub(super) use discovery::{Discovery, Notices, Reconciler};
use discovery::{SETTLING_INTERVAL, writers_of};
pub(super) use handover::task_name;
pub(super) use identity::Identities;
pub(super) use primary::{find_primary, parse_hosts};
use server::{PROMOTION_ADVICE, Server, drop_slot_statement, gap_error, lost_slot};
pub(super) use survey::{Survey, examine};

pub(super) async fn check(catalog: &Catalog) -> Result<()> {
    let (config, server) = (catalog.config(), Server::load(catalog).await?);
    let mut faults = server.faults(config);
    // Only a refusal counts: every sender may be busy just now, one of them for our own task.
    if faults.is_empty()
        && config.streams()
        && let Err(Error::Fatal(refusal)) = Connection::open(&catalog.scope.connection).await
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

pub(super) async fn retained_wal(catalog: &Catalog) -> Option<Backlog> {
    let slot = Server::load(catalog).await.ok()?.slot?;
    let note = format!("replication slot \"{}\" retains {} of WAL", catalog.config().slot, slot.retained?);
    Some(Backlog { note, bytes: slot.retained_bytes, messages: None })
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
    /// The same, from where the slot is, which was ahead and is trusted.
    Skipped(Survey),
    /// The stored position was lost, for this cause, and the stream starts at the present.
    Recovered(Survey, String),
    Fresh(Option<Exported>),
}

/// With `recover`, a lost position is replaced by the present, and tables are read beside the stream.
pub(super) async fn start(
    catalog: &Catalog,
    stored: Option<Offset>,
    recover: bool,
    tenure: &dyn Tenure,
) -> Result<Start> {
    let config = catalog.config();
    let mut discovery = Discovery::connect(catalog).await?;
    // A refusal waits for the prerequisites, which may explain it. So does an outage, since a predecessor may
    // hold the last free sender.
    let connection = if config.streams() { Some(Connection::open(&catalog.scope.connection).await) } else { None };
    handover::end_predecessors(catalog, tenure).await?;
    let mut server = Server::load(catalog).await?;
    if server.standby {
        return Err(Error::Transient(format!(
            "{:?} is on a standby; promote that, or name the primary in database.hostname",
            catalog.scope.connection
        )));
    }
    let faults = server.faults(config);
    if !faults.is_empty() && stored.is_none() {
        refuse(faults.iter().chain(Survey::take(catalog, server.slot.is_some()).await?.all_faults()))?;
    }
    refuse(&faults)?;
    let mut system = stored.as_ref().map_or(0, |stored| stored.position.system);
    let (mut connection, mut timeline) = (connection.transpose()?, 0);
    if let Some(connection) = &mut connection {
        if let Some(pid) = server.slot.as_ref().and_then(|slot| slot.active_pid) {
            return Err(Error::Transient(format!(
                "replication slot \"{}\" is in use by process {pid}, which is not this connector's; stop that, or \
                 choose another slot.name",
                config.slot
            )));
        }
        let identity = connection.query("IDENTIFY_SYSTEM").await?;
        system = cell(&identity, 0)?.parse().map_err(|_| strange_answer())?;
        timeline = cell(&identity, 1)?.parse().map_err(|_| strange_answer())?;
        if failover::is_wanted(catalog) && server.slot.as_ref().is_some_and(|slot| !slot.failover && !slot.lost) {
            failover::enable(connection, &config.slot).await?;
        }
    }
    let when_needed = matches!(config.snapshot_mode, SnapshotMode::WhenNeeded | SnapshotMode::Always);
    let mut loss = None;
    if let Some(offset) = &stored {
        let trusted = server.slot.as_ref().and_then(|slot| slot.confirmed).filter(|_| config.trusts_slot);
        let ahead = trusted.filter(|confirmed| *confirmed > offset.position.commit);
        let position = ahead.map_or(offset.position, |commit| Position { system, commit, change: 0, index: 0 });
        let gap = match (offset.position.system, &mut connection) {
            (_, None) => None,
            (0, _) => Some("the stored offset is that of a snapshot without a slot".to_owned()),
            (other, _) if other != system => {
                Some(format!("the server's system id is {system}, and the stored offset's is {other}"))
            }
            (_, Some(connection)) => match failover::divergence(catalog, connection, timeline, offset).await? {
                None if server.slot.is_none() && (1..timeline).contains(&offset.timeline) => {
                    server.gap(config, position).map(|cause| format!("{cause}: {PROMOTION_ADVICE}"))
                }
                divergence => divergence.or_else(|| server.gap(config, position)),
            },
        };
        match gap {
            Some(cause) if recover => loss = Some(cause),
            Some(cause) if when_needed => tracing::warn!("taking a new snapshot, since {cause}"),
            Some(cause) => return Err(gap_error(&cause, &catalog.scope.needs)),
            None => {
                discovery.start_from(&offset.ledger);
                let survey = discovery.survey().await?;
                let origin = if ahead.is_some() { Origin::Skipped(survey) } else { Origin::Resumed(survey) };
                if ahead.is_some() {
                    let [from, to] = [offset.position.commit, position.commit].map(lsn_text);
                    tracing::warn!("the slot is trusted, so what was committed from {from} to {to} is not streamed");
                }
                return Ok(Start { offset: Offset { position, timeline, ..offset.clone() }, discovery, origin });
            }
        }
    }
    if config.streams() && server.slot.take_if(|slot| slot.lost).is_some() {
        if !when_needed && loss.is_none() {
            return Err(Error::Fatal(lost_slot(config)));
        }
        failpoint!("slot.drop.before");
        catalog.execute(&drop_slot_statement(config)).await?;
    }

    let survey = publish(catalog, server.slot.is_some()).await?;
    let (commit, exported) = match (connection, &server.slot) {
        (None, _) => (server.wal_end, None),
        // Whoever made it, the changes that it holds come first.
        (Some(_), Some(slot)) => (slot.confirmed.ok_or_else(strange_answer)?, None),
        (Some(connection), None) => create_slot(connection, &config.slot, failover::is_wanted(catalog)).await?,
    };
    let mut offset = Offset {
        position: Position { system, commit, change: 0, index: 0 },
        timeline,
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
    discovery.start_from(&offset.ledger);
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

async fn create_slot(mut connection: Connection, slot: &str, failover: bool) -> Result<(u64, Option<Exported>)> {
    tracing::info!("making replication slot \"{slot}\", which waits for the transactions that are writing now");
    let options = if failover { "(SNAPSHOT 'export', FAILOVER true)" } else { "EXPORT_SNAPSHOT" };
    let command = format!("CREATE_REPLICATION_SLOT {} LOGICAL pgoutput {options}", quote_identifier(slot));
    failpoint!("slot.create.before");
    let answer = connection.query(&command).await.map_err(|error| error.context("cannot make the replication slot"))?;
    failpoint!("slot.create.after");
    let start = failover::parse_lsn(cell(&answer, 1)?);
    let exported = Exported { name: cell(&answer, 2)?.to_owned(), _connection: connection };
    Ok((start.ok_or_else(strange_answer)?, Some(exported)))
}

fn cell(rows: &[Vec<Option<String>>], column: usize) -> Result<&str> {
    rows.first().and_then(|row| row.get(column)?.as_deref()).ok_or_else(strange_answer)
}

fn strange_answer() -> Error {
    Error::Transient("the server gave an unexpected answer about the replication slot".to_owned())
}
