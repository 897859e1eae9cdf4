//! Offsets in the shapes of Debezium and mongo-kafka.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use lockgate_connector::{Error, Result};
use lockgate_debezium::offsets::{is_true, unfinished_snapshot};
use mongodb::bson::{RawDocument, rawdoc};
use serde_json::{Value as Json, json};

use super::offset::Offset;
use super::token::{Token, time_in, timestamp};

/// `operationType: "delete"`, as a token of MongoDB 7 or later spells it.
const DELETE_IN_TOKEN: &str = "6F7065726174696F6E54797065003C64656C65746500";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum OffsetShape {
    Debezium,
    /// With the name that it gives its partition.
    MongoKafka(String),
}

#[derive(Debug, PartialEq)]
pub(super) struct OriginalOffset {
    /// `None` only in a copy, which then starts as a first one does.
    pub token: Option<Token>,
    pub in_copy: bool,
    /// Each `database.collection` of an unfinished incremental snapshot.
    pub cut_short: Vec<String>,
}

impl OffsetShape {
    pub(super) fn show(&self, offset: &Offset) -> Json {
        let data = offset.token.for_others();
        let (mut shown, in_copy) = match self {
            Self::Debezium => {
                let time = timestamp(time_in(&data).unwrap_or_default());
                let token = BASE64.encode(rawdoc! { "_data": data }.as_bytes());
                (json!({"sec": time.time, "ord": time.increment, "resume_token": token}), ("initsync", json!(true)))
            }
            Self::MongoKafka(_) => (json!({"_id": format!(r#"{{"_data": "{data}"}}"#)}), ("copy", json!("true"))),
        };
        if offset.in_copy {
            shown[in_copy.0] = in_copy.1;
        }
        shown
    }

    pub(super) fn read(&self, offset: &Json) -> Result<OriginalOffset> {
        let (token, in_copy, wanted) = match self {
            Self::Debezium => {
                (debezium_token(offset), is_true(&offset["initsync"]), "resume_token in base64, or sec and ord alone")
            }
            Self::MongoKafka(_) => {
                (mongo_kafka_token(offset), is_true(&offset["copy"]), "_id, with a resume token as JSON text")
            }
        };
        if token.is_none() && !in_copy {
            return Err(Error::Fatal(format!("the offset needs {wanted}")));
        }
        Ok(OriginalOffset { token, in_copy, cut_short: unfinished_snapshot(offset) })
    }
}

fn debezium_token(offset: &Json) -> Option<Token> {
    let before = |time: u64| Some(Token::after(time.checked_sub(1)?));
    let Some(text) = offset["resume_token"].as_str() else {
        let part = |field: &str| u32::try_from(offset[field].as_u64()?).ok().map(u64::from);
        return before(part("sec")? << 32 | part("ord").unwrap_or(0));
    };
    // Older releases store `_data` as it is.
    let token = Token::new(text, true).or_else(|| {
        let bytes = BASE64.decode(text).ok()?;
        let document = RawDocument::from_bytes(&bytes).ok()?;
        Token::new(document.get_str("_data").ok()?, document.iter().count() == 1)
    })?;
    // A delete and its tombstone have one offset, so the tombstone may still be owed.
    if token.as_str().contains(DELETE_IN_TOKEN) { before(token.time()) } else { Some(token) }
}

fn mongo_kafka_token(offset: &Json) -> Option<Token> {
    let token: Json = serde_json::from_str(offset["_id"].as_str()?).ok()?;
    Token::new(token["_data"].as_str()?, token.as_object()?.len() == 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const EVENT: &str = "826B38F2BB000000422B042C0100296E5A1004AB461E5F6964002B02000004";

    #[test]
    fn what_is_shown_reads_back() {
        let offset = Offset { token: Token::parse(EVENT).unwrap(), in_copy: true, ..Offset::new(1, 0) };
        for shape in [OffsetShape::Debezium, OffsetShape::MongoKafka(String::new())] {
            let read = shape.read(&shape.show(&offset)).unwrap();
            assert_eq!((read.token.as_ref(), read.in_copy), (Some(&offset.token), true));
            let mark = shape.read(&shape.show(&Offset::new(7 << 32, 0))).unwrap().token.unwrap();
            assert_eq!(mark.time(), (7 << 32) + 1);
            assert!(shape.read(&json!({"lsn": 1})).is_err());
        }
    }

    #[test]
    fn reads_debeziums_other_forms() {
        let token = |offset| OffsetShape::Debezium.read(&offset).unwrap().token;
        assert_eq!(token(json!({"resume_token": EVENT})), Token::parse(EVENT));
        assert_eq!(token(json!({"sec": 7, "ord": 2})), Some(Token::after((7 << 32) + 1)));
        assert_eq!(token(json!({"sec": -1, "ord": -1, "initsync": true})), None);
        let delete = format!("{}{DELETE_IN_TOKEN}04", &EVENT[..40]);
        assert_eq!(token(json!({"resume_token": delete})), Some(Token::after(0x6B38F2BB_00000041)));
    }

    #[test]
    fn no_offset_panics() {
        let offset = Offset { token: Token::parse(EVENT).unwrap(), ..Offset::new(1, 0) };
        let (debezium, mongo_kafka) = (OffsetShape::Debezium, OffsetShape::MongoKafka(String::new()));
        let samples = [
            debezium.show(&offset),
            json!({"resume_token": format!("{}{DELETE_IN_TOKEN}04", &EVENT[..40])}),
            json!({"sec": 7, "ord": 2, "initsync": "false", "incremental_snapshot_collections": "shop.a,shop.b"}),
        ];
        lockgate_fuzz::json(&samples, 3000, |json| debezium.read(json).is_ok());
        lockgate_fuzz::json(&[mongo_kafka.show(&offset)], 2000, |json| mongo_kafka.read(json).is_ok());
    }
}
