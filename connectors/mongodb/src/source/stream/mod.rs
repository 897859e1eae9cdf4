//! Turns the change stream into changes.
//!
//! What must hold: the offset's token and position move only with the changes that are handed out,
//! or past a reply once all of that is. A drop or rename is a batch of its own, so the ledger fits
//! every change of a batch.

mod event;
mod feed;
mod lookup;
mod query;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use lockgate_connector::{Error, Event};
use lockgate_schemas::bson::find;
use lockgate_schemas::{Bson, Change, Op, Position, SnapshotMark, Table, Value};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::capture::{Capture, Collection};
use super::cursor::{Result, Stride, single_field};
use super::scope::Name;
use super::settings::ExpandedEvents;
use super::token::{Token, time_in};
use event::Parts;
use feed::Events;
pub(super) use feed::{Feed, is_history_lost};
use lookup::Lookup;
pub(super) use query::Query;

/// The server answers as soon as it has one event. A rest after a short reply makes the next one worth its round trip.
const REST: Duration = Duration::from_millis(5);

/// A change that has no position yet.
struct Decoded {
    change: Change,
    collection: Arc<Collection>,
    time: u64,
    token: Bytes,
    lookup: Lookup,
    /// It means nothing to contracts.
    is_raw: bool,
}

pub(super) struct Stream {
    pub query: Query,
    replies: mpsc::Receiver<Result<Events>>,
    _reader: JoinSet<()>,
    /// What is left of the latest reply: first `decoded`, then `undecoded`, then its token.
    decoded: VecDeque<Decoded>,
    undecoded: VecDeque<Bytes>,
    reply_token: Option<Token>,
    reply_was_full: bool,
    /// The tokens of the latest batch.
    handed_out: Vec<(Position, Bytes)>,
    lookups: Stride,
    looks_up_for_raw: bool,
    /// It ends before the first update with a dot in a path, for a stream that tells what the dot means.
    ends_at_dotted_path: bool,
    /// Documents can move between shards. One that we look up would not have passed the user's pipeline.
    follows_moves: bool,
}

/// What the stream should ask for, given the collections as they are now.
pub(super) fn query_for(capture: &Capture) -> Result<Query> {
    let scope = &capture.server.scope;
    let fed: Vec<_> = scope.needs.tables.keys().map(|topic| capture.of_topic(topic)).collect();
    // Asking for post-images costs the server a query for each update, even where there are none.
    let post_images = fed.iter().flatten().any(|collection| collection.table.full_old_rows);
    let names = fed.iter().map(|collection| collection.map(|collection| Name::of(&collection.table)));
    Query::new(scope, post_images, capture.needs_paths, if scope.needs.raw { None } else { names.collect() })
}

impl Stream {
    pub fn start(capture: &Capture, query: Query) -> Self {
        let mut feed = Feed::new(query.clone(), capture.offset.token.clone(), capture.batch_bytes);
        let (server, (sender, replies)) = (capture.server.clone(), mpsc::channel(1));
        let mut reader = JoinSet::new();
        reader.spawn(async move {
            loop {
                let events = feed.next(&server).await;
                let is_full = events.as_ref().ok().map(|events| events.is_full);
                match (sender.send(events).await, is_full) {
                    (Ok(()), Some(true)) => {}
                    (Ok(()), Some(false)) => tokio::time::sleep(REST).await,
                    _ => return,
                }
            }
        });
        let scope = &capture.server.scope;
        let wants_paths = scope.needs.raw && scope.settings.expanded_events == ExpandedEvents::ForPaths;
        Self {
            query,
            replies,
            _reader: reader,
            decoded: VecDeque::new(),
            undecoded: VecDeque::new(),
            reply_token: None,
            reply_was_full: false,
            handed_out: Vec::new(),
            lookups: Stride::new(capture.batch_bytes),
            looks_up_for_raw: query::looks_up_for_raw(scope),
            ends_at_dotted_path: wants_paths && !capture.needs_paths,
            follows_moves: capture.server.replica_set.is_none() && scope.settings.pipeline.is_empty(),
        }
    }

    /// Whether [`Self::take`] has something to work on at once.
    pub fn is_ready(&self) -> bool {
        self.reply_token.is_some() || !self.replies.is_empty()
    }

    pub fn expects_more(&self) -> bool {
        self.reply_token.is_some() || self.reply_was_full
    }

    pub fn token_at(&self, position: Position) -> Option<Token> {
        let place = self.handed_out.binary_search_by_key(&position, |(position, _)| *position).ok()?;
        event::read_token(&self.handed_out[place].1).ok()
    }

    /// The next batch's events. There may be none, after a short wait.
    pub async fn take(&mut self, capture: &mut Capture) -> Result<Vec<Event>> {
        self.handed_out.clear();
        if self.reply_token.is_none() {
            let ended = || Error::Transient("the change stream's reader ended".to_owned());
            let Events { events, token, is_full } = self.replies.recv().await.ok_or_else(ended)??;
            (self.undecoded, self.reply_token, self.reply_was_full) = (events.into(), Some(token), is_full);
        }
        if self.decoded.is_empty() {
            self.decode(capture).await?;
        }
        let events = self.hand_out(capture).await?;
        if self.decoded.is_empty()
            && self.undecoded.is_empty()
            && let Some(token) = self.reply_token.take()
        {
            capture.offset.pass(token);
        }
        Ok(events)
    }

    /// Decodes the events before the next drop or rename, or that one alone.
    async fn decode(&mut self, capture: &mut Capture) -> Result<()> {
        self.decoded.reserve(self.undecoded.len());
        while let Some(event) = self.undecoded.pop_front() {
            let parts = Parts::read(&event)?;
            let ends_collection = matches!(parts.operation, "drop" | "rename");
            let needs_paths = self.ends_at_dotted_path && parts.has_dotted_path();
            if needs_paths {
                (capture.needs_paths, capture.is_reshaped) = (true, true);
            }
            if needs_paths || (ends_collection && !self.decoded.is_empty()) {
                self.undecoded.push_front(event);
                break;
            }
            let (database, name) = parts.namespace;
            let collection = match capture.find(database, name) {
                _ if parts.operation == "invalidate" => None,
                Some(known) => known.cloned(),
                None => capture.admit(&Name::new(database, name)).await?,
            };
            if let Some(replaced) = replaced_by(&parts, collection.as_deref(), capture) {
                // Its contracts are filled anew instead.
                self.decoded.push_back(Decoded { is_raw: true, ..self.change(&event, &parts, replaced)? });
            }
            if let Some(collection) = collection {
                self.decoded.push_back(self.change(&event, &parts, collection)?);
            }
            if ends_collection {
                return end_collection(capture, &parts).await;
            }
        }
        Ok(())
    }

    fn change(&self, event: &Bytes, parts: &Parts<'_>, collection: Arc<Collection>) -> Result<Decoded> {
        let op = match parts.operation {
            "insert" => Op::Create,
            "update" | "replace" => Op::Update,
            "delete" => Op::Delete,
            "drop" | "rename" => Op::Truncate,
            _ => Op::Read,
        };
        let time = time_in(event::token_data(parts.token)?).ok_or_else(event::no_token)?;
        let timestamp_ms = parts.wall_time_ms.unwrap_or((time >> 32).cast_signed() * 1000);
        let mut change = Change::of(
            &collection.table,
            op,
            Position::default(),
            timestamp_ms.saturating_mul(1000),
            SnapshotMark::Streamed,
        );

        let id = parts.key.or(parts.after).map(|holder| find(holder, "_id")).transpose()?.flatten();
        let row = |document: Option<&[u8]>, otherwise| {
            let id = id.map_or(Value::Absent, |(kind, id)| Value::Bson(Bson::new(kind, event.slice_ref(id))));
            vec![id, document.map_or(otherwise, |document| Value::Bson(Bson::document(event.slice_ref(document))))]
        };
        if matches!(op, Op::Create | Op::Update) || parts.after.is_some() {
            change.after = Some(row(parts.after, Value::Unchanged));
        }
        if op == Op::Delete || parts.before.is_some() {
            change.before = Some(row(parts.before, Value::Absent));
        }
        change.event = event.clone();

        let wants_document =
            op == Op::Update && parts.after.is_none() && (self.looks_up_for_raw || collection.has_contract);
        let lookup = match (parts.key, id) {
            (Some(key), _) if wants_document => Lookup::Due(event.slice_ref(key)),
            (_, Some((kind, id))) if op == Op::Delete && parts.in_transaction && self.follows_moves => {
                Lookup::Due(single_field("_id", kind, id)?.into_bytes().into())
            }
            _ => Lookup::Needless,
        };
        Ok(Decoded { change, collection, time, token: event.slice_ref(parts.token), lookup, is_raw: op == Op::Read })
    }

    /// Whether an insert of the document that `delete` is about is waiting its turn.
    fn inserts_again(&self, delete: &Change) -> bool {
        fn id(row: &Option<Vec<Value>>) -> Option<&Value> {
            row.as_ref()?.get(Table::ID_COLUMN)
        }
        self.decoded.iter().any(|Decoded { change, .. }| {
            change.op == Op::Create
                && Arc::ptr_eq(&change.table, &delete.table)
                && id(&change.after) == id(&delete.before)
        })
    }

    async fn hand_out(&mut self, capture: &mut Capture) -> Result<Vec<Event>> {
        let (mut events, mut bytes) = (Vec::with_capacity(self.decoded.len()), 0);
        // A reply is up to twice the wanted size.
        while bytes < 2 * capture.batch_bytes {
            if self.decoded.front().is_some_and(|next| matches!(next.lookup, Lookup::Due(_))) {
                lookup::fill(&capture.server, &mut self.decoded, &mut self.lookups).await?;
            }
            let Some(Decoded { mut change, collection, time, token, lookup, is_raw }) = self.decoded.pop_front() else {
                break;
            };
            bytes += change.event.len();
            match lookup {
                Lookup::Done(Some(document)) if change.op == Op::Delete && !self.inserts_again(&change) => {
                    bytes += document.len();
                    let moved = collection.existing(document, change.position, change.timestamp_us, change.snapshot)?;
                    // The token goes with the second change alone, so that no offset lies between the two.
                    events.push(Event::Change(Change { position: capture.offset.count_change(time), ..change }));
                    change = Change { op: Op::Create, reread: true, ..moved };
                }
                Lookup::Done(document) if change.op == Op::Update => {
                    if self.looks_up_for_raw {
                        change.event = event::with_full_document(&change.event, document.as_deref())?;
                    }
                    if let (Some(document), Some(after)) = (document, &mut change.after) {
                        bytes += document.len();
                        (after[Table::DOCUMENT_COLUMN], change.reread) = (Value::Bson(Bson::document(document)), true);
                    }
                }
                _ => {}
            }
            change.position = capture.offset.count_change(time);
            self.handed_out.push((change.position, token));
            events.push(if is_raw { Event::RawRow(change) } else { Event::Change(change) });
        }
        if let Some((position, token)) = self.handed_out.last() {
            capture.offset.pass(event::read_token(token)?);
            capture.offset.origin.last_change = position.commit;
        }
        Ok(events)
    }
}

/// The collection whose name a rename takes, if its raw topic would not hear of that otherwise.
fn replaced_by(parts: &Parts<'_>, renamed: Option<&Collection>, capture: &Capture) -> Option<Arc<Collection>> {
    if parts.operation != "rename" || parts.to.1.is_empty() || !capture.server.scope.needs.raw {
        return None;
    }
    let replaced = capture.get(&Name::new(parts.to.0, parts.to.1))?;
    renamed.is_none_or(|renamed| renamed.table.topic != replaced.table.topic).then(|| replaced.clone())
}

async fn end_collection(capture: &mut Capture, parts: &Parts<'_>) -> Result<()> {
    let [name, to] = [parts.namespace, parts.to].map(|(database, collection)| Name::new(database, collection));
    if let Some(collection) = capture.get(&name).filter(|_| !name.collection.is_empty()) {
        let fate = if to.collection.is_empty() { "dropped".to_owned() } else { format!("renamed to {to}") };
        let contracts = if collection.has_contract { ", so its contracts are emptied" } else { "" };
        capture.notices.warn(format!("{name} was {fate}{contracts}"));
    }
    capture.forget(&name);
    if !to.collection.is_empty() {
        capture.replace(&to, &name).await?;
    }
    // There is no change to move it if only the new name is captured.
    capture.offset.pass(event::read_token(parts.token)?);
    Ok(())
}
