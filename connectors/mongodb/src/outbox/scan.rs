//! Finds the first events that a destination is owed.
//!
//! They lie in a few ranges of one index, by status and hint, so no scan passes over another destination's backlog.
//! The ranges are read under one snapshot: otherwise an event could commit behind a scan and the next of its key ahead.
//!
//! Equal keys of an index are in the order of their record ids, which is that of insertion. That is the only order
//! that events with random ids and no date have, and the server would lose it in a merge, so the merge is done here.

use futures_util::TryStreamExt;
use lockgate_connector::{Destination, Error, Result};
use lockgate_outbox::{Head, MAX_KEY_BYTES, Skip};
use lockgate_schemas::Bson as Raw;
use lockgate_schemas::bson::ElementType;
use mongodb::bson::{Bson, Document, doc};

use super::Outbox;
use super::event::{field, id_of, key_of, parsed, unreadable};
use super::notification::{GIVEN_UP, GIVEN_UP_MARK, PROCESSED, STATUS, WAITING, counts};
use super::store::MongoStore;
use crate::connection::{classify, code};

const BAD_VALUE: i32 = 2;

/// Sorts as MongoDB sorts the types that an order can be told in.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Missing,
    /// With the bits of its fraction.
    Number(i128, u64),
    Text(String),
    Other,
    Binary(usize, u8, Vec<u8>),
    ObjectId(Vec<u8>),
    Date(i64),
    Timestamp(u64),
}

impl Place {
    fn of(value: Option<Raw>) -> Self {
        let Some(value) = value else { return Self::Missing };
        let place = match value.kind() {
            ElementType::Int32 | ElementType::Int64 => value.as_i64().map(|number| Self::Number(number.into(), 0)),
            ElementType::Double => {
                value.as_f64().map(|it| Self::Number(it.floor() as i128, (it - it.floor()).to_bits()))
            }
            ElementType::String => value.as_str().map(|text| Self::Text(text.to_owned())),
            ElementType::Binary => value.binary().map(|(subtype, data)| Self::Binary(data.len(), subtype, data.into())),
            ElementType::ObjectId => Some(Self::ObjectId(value.bytes().to_vec())),
            ElementType::DateTime => value.as_millis().map(Self::Date),
            ElementType::Timestamp => value.bytes()[..].try_into().ok().map(u64::from_le_bytes).map(Self::Timestamp),
            _ => None,
        };
        place.unwrap_or(Self::Other)
    }
}

impl Outbox {
    pub(super) fn index(&self) -> Document {
        doc! {STATUS: 1, WAITING: 1, &self.order: 1}
    }

    fn head_projection(&self) -> Document {
        let key = self.key();
        let is_short = doc! {"$lte": [{"$bsonSize": {"key": &key}}, MAX_KEY_BYTES as i32 + 32]};
        doc! {
            "key": {"$cond": [is_short, key, null]},
            "order": format!("${}", self.order),
            "counts": counts(),
            "bytes": {"$bsonSize": "$$ROOT"},
        }
    }
}

/// An event only ever moves to a later one of them.
fn ranges(to: &Destination) -> Vec<Document> {
    let name = to.name.as_str();
    let mut ranges = vec![
        doc! {STATUS: null, WAITING: null},
        doc! {STATUS: "PENDING", WAITING: null},
        doc! {STATUS: "PENDING", WAITING: format!("{GIVEN_UP_MARK}{name}")},
        doc! {STATUS: "PENDING", WAITING: name},
        doc! {STATUS: "FAILED", WAITING: name, GIVEN_UP: {"$ne": name}, format!("{GIVEN_UP}.0"): {"$exists": true}},
    ];
    ranges.extend(to.since_ms.map(|_| doc! {STATUS: "SENT", WAITING: name}));
    ranges
}

fn head_of(document: &Raw, destination: &str) -> Result<(Place, Place, Head<Bson>)> {
    let part = |document, name| field(document, name).map_err(unreadable);
    let number = |value: Option<Raw>| value.and_then(|value| value.as_i64()).unwrap_or_default();
    let (id, name) = id_of(document)?;
    let counts = part(document, "counts")?;
    let head = Head {
        id: parsed(&id).map_err(unreadable)?,
        name,
        // Loading the event tells what is wrong with its key.
        key: key_of(document).unwrap_or_default(),
        attempts: number(counts.and_then(|counts| counts.get(destination).ok()?)).try_into().unwrap_or_default(),
        bytes: number(part(document, "bytes")?) as usize,
    };
    Ok((Place::of(part(document, "order")?), Place::of(part(document, "$recordId")?), head))
}

impl MongoStore {
    pub(super) async fn scan(&self, to: &Destination, skip: &Skip<Bson>, limit: usize) -> Result<Vec<Head<Bson>>> {
        let mut session = self.events.client().start_session().snapshot(self.has_oplog).await.map_err(classify)?;
        let mut conditions = vec![doc! {PROCESSED: {"$ne": &to.name}}];
        conditions.extend((!skip.ids.is_empty()).then(|| doc! {"_id": {"$nin": &skip.ids}}));
        conditions.extend((!skip.keys.is_empty()).then(|| self.outbox.has_none_of(&skip.keys)));
        // Growing it step by step would leave the allocator several times its size.
        let mut found = Vec::with_capacity(limit);
        for mut range in ranges(to) {
            range.insert("$and", &conditions);
            let find = self.events.find(range).sort(doc! {&self.outbox.order: 1}).limit(limit as i64);
            let find = find.projection(self.outbox.head_projection()).show_record_id(true).batch_size(limit as u32 + 1);
            let find = match &self.hint {
                Some(hint) => find.hint(hint.clone()),
                None => find,
            };
            let mut cursor = find.session(&mut session).await.map_err(|error| match code(&error) {
                // A new connection makes it again.
                Some(BAD_VALUE) if self.hint.is_some() => {
                    Error::Transient(classify(error).to_string()).context("its index is gone")
                }
                _ => classify(error),
            })?;
            let mut documents = cursor.stream(&mut session);
            while let Some(document) = documents.try_next().await.map_err(classify)? {
                found.push(head_of(&document.into(), &to.name)?);
            }
            // After each range, so that no more than two ranges' worth is held.
            found.sort_by(|a, b| (&a.0, &a.1).cmp(&(&b.0, &b.1)));
            found.dedup_by(|a, b| a.2.id == b.2.id);
            found.truncate(limit);
        }
        Ok(found.into_iter().map(|(_, _, head)| head).collect())
    }
}
