//! Finds where a task starts, and which documents it has yet to read.
//!
//! What must hold: the stream starts right after a cluster time that a majority has reached, and
//! every read that follows sees at least that time. So each write is in the copy or in the stream,
//! across a rollback and on every shard. Some are in both, and the stream then has the last word.
//! The server's own "now" would not do: it is a time that may yet be rolled back.

mod adoption;
mod history;
mod prerequisites;

use std::sync::Arc;

use lockgate_connector::Error;
use lockgate_connector::advice::{RESET_ADVICE, backfill_advice, refuse};
use lockgate_schemas::Position;

use super::capture::Capture;
use super::cursor::{Freshness, Result};
use super::offset::{Offset, Range};
use super::server::{Listed, Listing, Server};
use super::settings::CopyMode;
use super::token::cluster_time;
pub(super) use adoption::adopt;
pub(super) use history::{OPLOG_LOSS, oplog_left};
pub(super) use prerequisites::check;

/// With `may_skip`, a lost position is replaced by the present, and collections are read beside the stream.
pub(super) async fn start(
    server: Arc<Server>,
    stored: Option<Offset>,
    batch_bytes: usize,
    may_skip: bool,
) -> Result<Capture> {
    refuse(&prerequisites::of_settings(&server.scope))?;
    let copies = server.scope.settings.copy != CopyMode::Never;
    let Some(mut offset) = stored else { return start_anew(server, None, copies, batch_bytes).await };
    let listing = server.list().await?;
    let now = server.now().await?;
    let mut loss = history::loss(&server, &offset, &listing, now).await?;
    if may_skip && loss.is_none() && server.scope.streams() && history::has_left_oplog(&server, &offset).await? {
        loss = Some(OPLOG_LOSS.to_owned());
    }
    match loss {
        Some(loss) if may_skip => {
            let mut capture = start_anew(server, Some(offset.position), false, batch_bytes).await?;
            capture.notices.loss = Some(loss);
            return Ok(capture);
        }
        Some(loss) => return recover(server, offset.position, &loss, batch_bytes).await,
        None => {}
    }
    let copies_again = server.scope.settings.copy == CopyMode::Always && !offset.in_copy;
    if copies_again {
        // The stream goes on from where it was, so that the deletes in between are not lost.
        offset.in_copy = true;
        offset.ledger.edit().values_mut().for_each(|entry| entry.unread = Range::whole());
    }
    let mut capture = Capture::new(server, offset, batch_bytes);
    capture.notices.copy_started = copies_again;
    take_in(&mut capture, listing, true).await?;
    Ok(capture)
}

/// After `position` is lost: a new copy, if the settings allow one.
pub(super) async fn recover(
    server: Arc<Server>,
    position: Position,
    loss: &str,
    batch_bytes: usize,
) -> Result<Capture> {
    let settings = &server.scope.settings;
    if !matches!(settings.copy, CopyMode::WhenNeeded | CopyMode::Always) {
        let (advice, backfill) = (settings.dialect.wording().copy_when_needed, backfill_advice(&server.scope.needs));
        return Err(Error::Fatal(format!(
            "the stored position is lost: {loss}.{backfill} To copy the collections again, {advice}; or, to start as a new \
             connector would, {RESET_ADVICE}"
        ))
        .into());
    }
    let mut capture = start_anew(server, Some(position), true, batch_bytes).await?;
    capture.notices.warn(format!("the collections are copied again, since the stored position was lost: {loss}"));
    Ok(capture)
}

async fn start_anew(server: Arc<Server>, lost: Option<Position>, copies: bool, batch_bytes: usize) -> Result<Capture> {
    let (settings, now) = (&server.scope.settings, server.now().await?);
    server.settle(now).await?;
    let time = settings
        .start_at
        .filter(|_| !copies && lost.is_none())
        .map_or(now, |first| cluster_time(first).saturating_sub(1).max(1));
    if time > now {
        return Err(Error::Transient("the server's clock has not reached the time to start at".to_owned()).into());
    }
    let epoch = lost.map_or(0, |lost| lost.system + u64::from(time <= lost.commit));
    let listing = server.list().await?;
    let mut capture = Capture::new(server, Offset { in_copy: copies, ..Offset::new(time, epoch) }, batch_bytes);
    capture.notices.copy_started = copies;
    take_in(&mut capture, listing, false).await?;
    Ok(capture)
}

/// Makes the ledger list the collections that are in use now, with what is unread of each.
async fn take_in(capture: &mut Capture, Listing { mut collections, warnings }: Listing, resumed: bool) -> Result<()> {
    let server = capture.server.clone();
    let scope = &server.scope;
    warnings.into_iter().for_each(|warning| capture.notices.warn(warning));
    let earlier = std::mem::take(capture.offset.ledger.edit());
    let is_known = |found: &Listed| earlier.contains_key(&found.name.to_string());
    collections.retain(|found| scope.needs.uses_table(&scope.topic(&found.name)));
    // A newcomer does not take a topic from the collection that has it.
    collections.sort_by_cached_key(|found| !is_known(found));
    refuse(&prerequisites::collisions(scope, collections.iter().filter(|found| !resumed || is_known(found))))?;

    for found in &collections {
        if !capture.enter(found)? {
            continue;
        }
        let (name, offset) = (&found.name, &mut capture.offset);
        let (namespace, topic) = (name.to_string(), scope.topic(name));
        let entry = earlier.get(&namespace);
        if entry.is_none() && offset.contracts.contains(&topic) {
            capture.notices.gaps.insert(topic);
        }
        let unread = match entry {
            _ if !offset.in_copy && scope.raw_stages(name).is_none() => Vec::new(),
            _ if scope.needs.raw && !offset.raw => Range::whole(),
            Some(entry) if entry.id == found.id || entry.unread.is_empty() => entry.unread.clone(),
            None if !offset.in_copy && scope.streams() && began_empty(&server, found, offset).await => Vec::new(),
            _ => Range::whole(),
        };
        if !offset.in_copy && !unread.is_empty() {
            capture.late.push(name.clone());
        }
        offset.ledger.set_unread(&namespace, unread);
    }

    if scope.needs.raw && collections.is_empty() {
        capture.notices.near_name = server.near_name().await;
    }
    let Offset { raw, contracts, origin, position, ledger, .. } = &mut capture.offset;
    (*raw, *contracts) = (scope.needs.raw, scope.needs.tables.keys().cloned().collect());
    let watch = scope.watched().to_string();
    if origin.watch != watch {
        (origin.watch, origin.last_change) = (watch, 0);
    }
    (origin.replica_set, origin.listed) = (server.replica_set.clone().unwrap_or_default(), position.commit);
    Ok(ledger.check_size()?)
}

/// Whether the stream is known to bring every document, as for a collection made while the source was stopped.
async fn began_empty(server: &Server, found: &Listed, offset: &Offset) -> bool {
    // A shard that has been given the collection since may not know its past.
    server.replica_set.is_some()
        && matches!(server.has_documents(&found.name, Freshness::Exactly(offset.position.commit)).await, Ok(false))
}
