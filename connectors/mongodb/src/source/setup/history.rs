//! Whether a stored offset belongs to the server's history.
//!
//! The server notices only a position that is older than its oplog. It would stream from a time
//! that another deployment reached, or that was undone by restoring a backup.

use std::collections::HashSet;

use lockgate_connector::Error;
use lockgate_schemas::bson::find;
use mongodb::bson::rawdoc;

use crate::source::cursor::{Freshness, Result, eight_bytes};
use crate::source::offset::Offset;
use crate::source::scope::Name;
use crate::source::server::{Listing, Server};
use crate::source::stream::{Feed, Query, is_history_lost};
use crate::source::token::Token;

/// How far a `mongos` may lag behind the clock that another one has seen.
const MONGOS_LAG: u64 = 60 << 32;
const REPLY_BYTES: usize = 64 << 10;

/// Why the offset is not of this history, if it is not.
pub(super) async fn loss(server: &Server, offset: &Offset, listing: &Listing, now: u64) -> Result<Option<String>> {
    let (stored_set, time) = (&offset.origin.replica_set, offset.position.commit);
    if !server.scope.streams() {
        return Ok(None);
    }
    if let Some(set) = server.replica_set.as_ref().filter(|set| !stored_set.is_empty() && *set != stored_set) {
        return Ok(Some(format!("it is from replica set {stored_set}, and this is {set}")));
    }
    if time > now && server.replica_set.is_none() && time - now < MONGOS_LAG {
        return Err(Error::Transient("this mongos has not yet seen the stored position's time".to_owned()).into());
    }
    let cause = if time > now {
        "it is later than the server's last write"
    } else if !or_forgotten(has_last_change(server, offset).await)? {
        "the server's oplog does not hold the last change that was published"
    } else if !or_forgotten(has_collections(server, offset, listing, now).await)? {
        "none of the captured collections is the one it was, and the oplog shows no drop or rename"
    } else {
        return Ok(None);
    };
    Ok(Some(format!("{cause}, so this is another deployment, or one restored from a backup")))
}

pub(in crate::source) const OPLOG_LOSS: &str = "the oplog no longer reaches back to it. The oplog must outlast every stop, backlog and copy, so enlarge it with \
     replSetResizeOplog";

/// Asks now what the stream would find out when it starts.
pub(super) async fn has_left_oplog(server: &Server, offset: &Offset) -> Result<bool> {
    let query = Query::unfiltered(&server.scope, rawdoc! { "$project": { "_id": 1 } });
    match Feed::new(query, Token::after(offset.position.commit), REPLY_BYTES).one_by_one().next(server).await {
        Err(fault) if is_history_lost(&fault) => Ok(true),
        events => events.map(|_| false),
    }
}

/// What the oplog no longer holds proves nothing.
fn or_forgotten(evidence: Result<bool>) -> Result<bool> {
    evidence.or_else(|fault| if is_history_lost(&fault) { Ok(true) } else { Err(fault) })
}

async fn has_last_change(server: &Server, offset: &Offset) -> Result<bool> {
    let (origin, time) = (&offset.origin, offset.origin.last_change);
    // A shard may have left the cluster since, with its oplog.
    if time == 0 || server.replica_set.is_none() || origin.watch != server.scope.watched().to_string() {
        return Ok(true);
    }
    let query = Query::unfiltered(&server.scope, rawdoc! { "$project": { "_id": 1 } });
    let mut feed = Feed::new(query, Token::after(time - 1), REPLY_BYTES).one_by_one();
    loop {
        let events = feed.next(server).await?;
        if !events.events.is_empty() || events.token.time() > time {
            return Ok(!events.events.is_empty() && events.first_time()? == Some(time));
        }
    }
}

async fn has_collections(server: &Server, offset: &Offset, listing: &Listing, now: u64) -> Result<bool> {
    let entries = offset.ledger.entries();
    let captured =
        entries.iter().filter(|(name, entry)| !entry.id.is_empty() && server.scope.captures(&Name::parse(name)));
    let ids: HashSet<&str> = captured.map(|(_, entry)| entry.id.as_str()).collect();
    if ids.is_empty() || listing.collections.iter().any(|found| ids.contains(found.id.as_str())) {
        return Ok(true);
    }
    let ids: HashSet<Vec<u8>> = ids.iter().filter_map(|id| hex::decode(id).ok()).collect();
    let endings = rawdoc! { "$match": { "operationType": { "$in": ["drop", "rename", "reshardCollection"] } } };
    let mut feed =
        Feed::new(Query::unfiltered(&server.scope, endings), Token::after(offset.origin.listed), REPLY_BYTES);
    loop {
        let events = feed.next(server).await?;
        // Each kind of event has the UUID in a field of its own.
        if events.events.iter().any(|event| event.windows(8).any(|bytes| ids.contains(bytes))) {
            return Ok(true);
        }
        if events.token.time() >= now && events.events.is_empty() {
            return Ok(false);
        }
    }
}

/// In words, how near the position at `stored` is to falling off the oplog.
pub(in crate::source) async fn oplog_left(server: &Server, stored: u64) -> Option<String> {
    let minutes = |from: u64, to: u64| (to.saturating_sub(from) >> 32) / 60;
    let behind = format!("the stored position is {} min old", minutes(stored, server.now().await.ok()?));
    Some(match oldest_entry(server).await {
        Some(oldest) if oldest > stored => format!("{behind}, and no longer in the oplog"),
        Some(oldest) => format!("{behind}; the oplog reaches {} min further back", minutes(oldest, stored)),
        None => format!("{behind}, and is lost once the oplog no longer reaches that far back"),
    })
}

/// It takes the right to read `local`, and a replica set.
async fn oldest_entry(server: &Server) -> Option<u64> {
    let (oplog, stages) =
        (Name::new("local", "oplog.rs"), [rawdoc! { "$limit": 1 }, rawdoc! { "$project": { "ts": 1 } }]);
    let reply = server.aggregate(&oplog, &stages, Freshness::After(0), 2).await.ok()?.next().await.ok()?;
    eight_bytes(find(reply.documents.first()?, "ts").ok()??.1)
}
