//! Fetches the documents of updates that came without one, many in a query.
//!
//! What must hold: a document is at least as new as its update, and can never be rolled back. If it
//! is gone, an event that tells so follows.
//!
//! A new shard key can move a document: one transaction deletes it on one shard and inserts it on
//! another. Each shard logs that at a time of its own, so the delete may come last, which would lose
//! the document wherever `_id` is its key. So such a delete is looked up too, by its `_id` alone.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use lockgate_schemas::bson::{ElementType, fields, find, write_array, write_document, write_fields};
use mongodb::bson::{RawDocumentBuf, rawdoc};

use super::Decoded;
use crate::source::capture::Collection;
use crate::source::cursor::{Fault, Freshness, Reply, Result, Stride, single_field};
use crate::source::scope::Name;
use crate::source::server::Server;

/// A command holds at most 16 MiB.
const MAX_KEY_BYTES: usize = 1 << 20;

pub(super) enum Lookup {
    Needless,
    /// With the event's `documentKey`, or only the `_id` of a delete.
    Due(Bytes),
    Done(Option<Bytes>),
}

type Id<'a> = (u8, &'a [u8]);

fn id_in(document: &[u8]) -> Result<(ElementType, &[u8])> {
    find(document, "_id")?.ok_or_else(|| Fault::malformed("a document or its key has no _id"))
}

/// Settles the first change's look-up, and those of its collection that follow closely.
pub(super) async fn fill(server: &Server, changes: &mut VecDeque<Decoded>, stride: &mut Stride) -> Result<()> {
    let Some(collection) = changes.front().map(|first| first.collection.clone()) else { return Ok(()) };
    let (due, time, reply) = loop {
        let (due, time) = choose(changes, &collection, stride.documents());
        let reply = fetch(server, &collection, by_ids(&due)?, time, due.len()).await?;
        if reply.is_last || due.len() == 1 {
            *stride = stride.after(due.len(), reply.bytes).unwrap_or(*stride);
            break (due, time, reply);
        }
        *stride = stride.halved();
    };
    let mut found = HashMap::<Id<'_>, &Bytes>::with_capacity(reply.documents.len());
    for document in &reply.documents {
        let (kind, id) = id_in(document)?;
        found.insert((kind as u8, id), document);
    }
    for (place, key) in &due {
        let (kind, id) = id_in(key)?;
        let document = match found.get(&(kind as u8, id)) {
            // An `_id` is unique only on each shard.
            Some(document) if !has_key(document, key)? => {
                fetch(server, &collection, by_key(key)?, time, 1).await?.documents.pop()
            }
            document => document.map(|document| Bytes::clone(document)),
        };
        changes[*place].lookup = Lookup::Done(document);
    }
    Ok(())
}

/// The places and keys of one collection's look-ups among the next `most`, and the latest one's time.
/// Going no further bounds the documents that wait for their turn.
fn choose(changes: &VecDeque<Decoded>, collection: &Arc<Collection>, most: usize) -> (Vec<(usize, Bytes)>, u64) {
    let (mut due, mut time, mut key_bytes) = (Vec::new(), 0, 0);
    let with_lookups = changes.iter().enumerate().filter(|(_, change)| !matches!(change.lookup, Lookup::Needless));
    for (place, decoded) in with_lookups.take(most).filter(|(_, change)| Arc::ptr_eq(&change.collection, collection)) {
        if let Lookup::Due(key) = &decoded.lookup {
            key_bytes += key.len();
            if key_bytes > MAX_KEY_BYTES && !due.is_empty() {
                break;
            }
            due.push((place, key.clone()));
            time = decoded.time;
        }
    }
    (due, time)
}

async fn fetch(server: &Server, of: &Collection, filter: RawDocumentBuf, time: u64, count: usize) -> Result<Reply> {
    let (name, stages) = (Name::of(&of.table), [rawdoc! { "$match": filter }]);
    // With room for one more, the reply also says that there are no others.
    let read = async { server.aggregate(&name, &stages, Freshness::After(time), count + 1).await?.next().await };
    let reply = read.await.map_err(|fault| fault.context(format_args!("cannot look up documents in {name}")))?;
    of.read_floor.fetch_max(reply.time, Ordering::Relaxed);
    Ok(reply)
}

/// No `_id` can be a pattern or an operator, so `$in` takes each as a value.
fn by_ids(due: &[(usize, Bytes)]) -> Result<RawDocumentBuf> {
    let ids = due.iter().map(|(_, key)| id_in(key)).collect::<Result<Vec<_>>>()?;
    let mut bytes = Vec::new();
    write_array(&mut bytes, ids, |(kind, id), out| {
        out.extend_from_slice(id);
        Ok(kind)
    })?;
    Ok(rawdoc! { "_id": single_field("$in", ElementType::Array, &bytes)? })
}

fn by_key(key: &[u8]) -> Result<RawDocumentBuf> {
    let mut bytes = Vec::new();
    write_document(&mut bytes, |filter| {
        fields(key).try_for_each(|part| {
            let (path, kind, value) = part?;
            filter.push_with(path, |out| write_fields(out, [("$eq", kind, value)]))
        })
    })?;
    Ok(RawDocumentBuf::from_bytes(bytes)?)
}

/// Whether the document has the very shard key that `key` holds by dotted paths.
fn has_key(document: &[u8], key: &[u8]) -> Result<bool> {
    for part in fields(key) {
        let (path, kind, value) = part?;
        let mut found = Some((ElementType::EmbeddedDocument, document));
        for step in path.split('.') {
            found = match found {
                Some((ElementType::EmbeddedDocument, parent)) => find(parent, step)?,
                _ => None,
            };
        }
        if found != Some((kind, value)) {
            return Ok(false);
        }
    }
    Ok(true)
}
