//! All that survives a restart.
//!
//! What must hold: every event up to `token` has been handed out, and so has every document that
//! its collection's entry does not call unread. The ledger lists exactly the collections whose
//! events the stream has been carrying, so one that is missing from it has been captured anew.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Bytes;
use lockgate_connector::advice::{check_offset_format, foreign_offset};
use lockgate_connector::{Error, Result};
use lockgate_schemas::bson::ElementType;
use lockgate_schemas::{Bson, Position};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::token::Token;

const VERSION: u64 = 1;
/// The offset must fit in a Kafka message.
const MAX_LEDGER_BYTES: usize = 640 << 10;

/// An `_id` that bounds a range. It is stored as its type's byte and its BSON, in base64.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(super) struct Bound(pub Bson);

impl Bound {
    const MAX_STORED_BYTES: usize = 1024;

    /// Lets go of the reply that `id` is a part of.
    pub fn new(id: &Bson) -> Self {
        Self(Bson::new(id.kind(), Bytes::copy_from_slice(id.bytes())))
    }

    pub fn can_be_stored(&self) -> bool {
        self.0.bytes().len() <= Self::MAX_STORED_BYTES
    }
}

impl From<Bound> for String {
    fn from(Bound(id): Bound) -> Self {
        BASE64.encode([&[id.kind() as u8], &id.bytes()[..]].concat())
    }
}

impl TryFrom<String> for Bound {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mut bytes = Bytes::from(BASE64.decode(text).map_err(|_| "an _id is not base64")?);
        let kind = bytes.first().copied().and_then(ElementType::from).ok_or("an _id has no BSON type")?;
        Ok(Self(Bson::new(kind, bytes.split_off(1))))
    }
}

/// The documents from `from` up to but without `to`, in the order of the `_id` index.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub(super) struct Range {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Bound>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<Bound>,
}

impl Range {
    pub fn whole() -> Vec<Self> {
        vec![Self::default()]
    }

    /// Notes that all before `next` is read. Past a bound that is too large, more is read again.
    pub fn record(&mut self, next: &Bound) {
        if next.can_be_stored() {
            self.from = Some(next.clone());
        }
    }
}

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub(super) struct Entry {
    /// As in [`super::server::Listed`]; empty if the collection was gone when it was looked for.
    pub id: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<Range>,
}

/// The collections in use, by `database.collection`.
#[derive(Debug, Clone, Default)]
pub(super) struct Ledger(lockgate_connector::Ledger<Entry>);

impl Deref for Ledger {
    type Target = lockgate_connector::Ledger<Entry>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Ledger {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl Ledger {
    pub fn unread(&self, namespace: &str) -> &[Range] {
        self.entries().get(namespace).map_or(&[], |entry| &entry.unread)
    }

    pub fn set_unread(&mut self, namespace: &str, unread: Vec<Range>) {
        self.update(namespace, |entry| entry.unread = unread);
    }

    pub fn check_size(&self) -> Result<()> {
        if self.text().len() <= MAX_LEDGER_BYTES {
            return Ok(());
        }
        let count = self.entries().len();
        Err(Error::Fatal(format!(
            "{count} collections are more than one connector's offset can list; share them out among several connectors"
        )))
    }
}

#[derive(Debug, Clone)]
pub(super) struct Offset {
    pub token: Token,
    /// `commit` is the token's cluster time, and `change` counts the changes of that time so far.
    /// `system` goes up when a new copy starts at an earlier time.
    pub position: Position,
    /// The first copy is not finished, and the stream has not begun.
    pub in_copy: bool,
    /// Raw topics were written, and so hold the ledger's collections.
    pub raw: bool,
    /// The topics that contracts were fed from.
    pub contracts: BTreeSet<String>,
    pub ledger: Ledger,
    pub origin: Origin,
}

/// What tells the history that an offset belongs to from any other.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Origin {
    /// Empty behind `mongos`.
    pub replica_set: String,
    /// The watched database or collection.
    pub watch: String,
    /// The cluster time of the last change that was handed out under this watch, or 0.
    #[serde(with = "as_text")]
    pub last_change: u64,
    /// Each collection with an id in the ledger was there at this cluster time, or later.
    #[serde(with = "as_text")]
    pub listed: u64,
}

/// Many JSON readers would round a cluster time.
mod as_text {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(number: &u64, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(number)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<u64, D::Error> {
        String::deserialize(input)?.parse().map_err(D::Error::custom)
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u64,
    token: String,
    epoch: u64,
    count: u64,
    copying: bool,
    raw: bool,
    #[serde(flatten)]
    origin: Origin,
    /// JSON as text, since Connect allows only scalars in an offset.
    contracts: String,
    collections: String,
}

impl Offset {
    /// Right after all that happened up to `time`.
    pub fn new(time: u64, epoch: u64) -> Self {
        Self {
            token: Token::after(time),
            position: Position { system: epoch, commit: time, ..Position::default() },
            in_copy: false,
            raw: false,
            contracts: BTreeSet::new(),
            ledger: Ledger::default(),
            origin: Origin::default(),
        }
    }

    pub fn parse(offset: Json) -> Result<Self> {
        check_offset_format(&offset, VERSION)?;
        let stored: Stored = serde_json::from_value(offset).map_err(foreign_offset)?;
        let token = Token::parse(&stored.token).ok_or_else(|| foreign_offset("its token holds no cluster time"))?;
        Ok(Self {
            position: Position { system: stored.epoch, commit: token.time(), change: stored.count, index: 0 },
            token,
            in_copy: stored.copying,
            raw: stored.raw,
            contracts: serde_json::from_str(&stored.contracts).map_err(foreign_offset)?,
            ledger: Ledger(lockgate_connector::Ledger::parse(&stored.collections)?),
            origin: stored.origin,
        })
    }

    /// The position of the next change, which happened at `time`. The token has yet to follow.
    pub fn count_change(&mut self, time: u64) -> Position {
        self.reach(time);
        self.position.change = self.position.change.saturating_add(1);
        self.position
    }

    pub fn pass(&mut self, token: Token) {
        if token > self.token {
            self.reach(token.time());
            self.token = token;
        }
    }

    fn reach(&mut self, time: u64) {
        if time > self.position.commit {
            (self.position.commit, self.position.change) = (time, 0);
        }
    }

    pub fn to_json(&self) -> Json {
        self.at(&self.token, self.position)
    }

    /// This offset, at an earlier place in the stream.
    pub fn at(&self, token: &Token, position: Position) -> Json {
        let Origin { last_change, listed, .. } = self.origin;
        let (last_change, listed) = (last_change.min(position.commit), listed.min(position.commit));
        json!(Stored {
            version: VERSION,
            token: token.as_str().to_owned(),
            epoch: position.system,
            count: position.change,
            copying: self.in_copy,
            raw: self.raw,
            origin: Origin { last_change, listed, ..self.origin.clone() },
            contracts: json!(self.contracts).to_string(),
            collections: self.ledger.text().to_owned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_is_flat_and_reads_back() {
        let mut offset = Offset::new(u64::MAX - 1, 3);
        offset.origin.last_change = offset.count_change(u64::MAX - 1).commit;
        offset.to_json();
        let bound = |kind, bytes: &'static [u8]| Some(Bound(Bson::new(kind, Bytes::from_static(bytes))));
        let range = Range { from: bound(ElementType::Int32, &[7, 0, 0, 0]), to: bound(ElementType::MaxKey, &[]) };
        offset.ledger.edit().insert("shop.a".to_owned(), Entry { id: "ab".to_owned(), unread: vec![range] });
        let json = offset.to_json();
        assert!(json.as_object().unwrap().values().all(|value| !value.is_object() && !value.is_array()));
        let read = Offset::parse(json).unwrap();
        assert_eq!(
            (read.position, &read.token, read.origin.last_change),
            (offset.position, &offset.token, u64::MAX - 1)
        );
        assert_eq!(read.ledger.entries(), offset.ledger.entries());
    }

    #[test]
    fn newer_and_foreign_offsets_are_refused() {
        let refusal = |offset| Offset::parse(offset).unwrap_err().to_string();
        assert!(refusal(json!({"version": 2})).contains("newer Lockgate"));
        assert!(refusal(json!({"sec": 1234, "ord": 7})).contains("DELETE /connectors"));
        assert!(refusal(json!({"version": 1, "token": "82"})).contains("DELETE /connectors"));
    }

    #[test]
    fn no_offset_panics() {
        let mut offset = Offset::new(7 << 32, 1);
        offset.contracts.insert("shop.a".to_owned());
        let from = Some(Bound(Bson::new(ElementType::Int32, Bytes::from_static(&[7, 0, 0, 0]))));
        let entry = Entry { id: "ab".to_owned(), unread: vec![Range { from, to: None }] };
        offset.ledger.edit().insert("shop.a".to_owned(), entry);
        lockgate_fuzz::json(&[offset.to_json()], 3000, |json| {
            Offset::parse(json.clone()).map(|it| Offset::parse(it.to_json()).unwrap()).is_ok()
        });
    }
}
