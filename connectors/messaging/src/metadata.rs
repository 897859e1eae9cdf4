//! What travels beside a payload. Between a source and a sink, and in the log, it is a record's headers.
//!
//! A broker whose own form has no room for a part carries it under the same header name, so that a later
//! link finds it again: its sink takes what it can place and sends [`Metadata::into_headers`] of the rest, and its
//! source starts from [`Metadata::from_headers`].

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::UNIX_EPOCH;

use bytes::Bytes;

use crate::HeaderValue;

/// The clock that [`Metadata::expires_ms`] goes by.
pub fn now_ms() -> i64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}

/// These are stored in users' topics, so a name or its form never changes.
pub mod names {
    pub const ID: &str = "lockgate.message.id";
    pub const CORRELATION_ID: &str = "lockgate.correlation.id";
    pub const REPLY_TO: &str = "lockgate.reply.to";
    pub const CONTENT_TYPE: &str = "lockgate.content.type";
    pub const CONTENT_ENCODING: &str = "lockgate.content.encoding";
    pub const SUBJECT: &str = "lockgate.subject";
    pub const PRIORITY: &str = "lockgate.priority";
    pub const CREATED: &str = "lockgate.created.ms";
    pub const EXPIRES: &str = "lockgate.expires.ms";
    pub const ROUTING_KEY: &str = "lockgate.routing.key";
    pub const TEXT: &str = "lockgate.text";
    /// The sites that a message has been at, with commas between them. It stays among [`super::Metadata::headers`].
    pub const SITES: &str = "lockgate.sites";
    /// A JSON object with the type of each header that its bytes do not tell.
    pub const TYPES: &str = "lockgate.types";
}

/// A broker's group or session id is the record's key.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Metadata {
    pub id: Option<String>,
    pub correlation_id: Option<String>,
    pub reply_to: Option<String>,
    pub content_type: Option<String>,
    pub content_encoding: Option<String>,
    /// What kind of message it is: AMQP 0-9-1's `type`, and the `subject` of AMQP 1.0 and SNS.
    pub subject: Option<String>,
    pub priority: Option<u8>,
    /// As its producer stamped it, in milliseconds since 1970.
    pub created_ms: Option<i64>,
    /// A moment and no duration, so that waiting in the log does not prolong its life.
    pub expires_ms: Option<i64>,
    /// What it was published with, where it was read as a copy from an exchange.
    pub routing_key: Option<String>,
    /// Whether the body is text, where its broker tells text from bytes, as JMS does.
    pub is_text: Option<bool>,
    pub headers: Vec<(String, HeaderValue)>,
}

impl Metadata {
    /// For [`lockgate_connector::Message::headers`].
    pub fn into_headers(self) -> Vec<(String, Option<Bytes>)> {
        let own = [
            (names::ID, self.id),
            (names::CORRELATION_ID, self.correlation_id),
            (names::REPLY_TO, self.reply_to),
            (names::CONTENT_TYPE, self.content_type),
            (names::CONTENT_ENCODING, self.content_encoding),
            (names::SUBJECT, self.subject),
            (names::PRIORITY, self.priority.map(|value| value.to_string())),
            (names::CREATED, self.created_ms.map(|value| value.to_string())),
            (names::EXPIRES, self.expires_ms.map(|value| value.to_string())),
            (names::ROUTING_KEY, self.routing_key),
            (names::TEXT, self.is_text.map(|value| value.to_string())),
            (names::TYPES, types_of(&self.headers)),
        ];
        let own = own.into_iter().filter_map(|(name, value)| Some((name.to_owned(), Some(value?.into()))));
        self.headers.into_iter().map(|(name, value)| (name, value.into_plain())).chain(own).collect()
    }

    /// From [`lockgate_connector::SinkRecord::headers`]. A header of ours that does not read stays a plain one.
    pub fn from_headers(headers: &[(impl AsRef<[u8]>, Option<Bytes>)]) -> Self {
        let types = headers.iter().rfind(|(name, _)| name.as_ref() == names::TYPES.as_bytes());
        let types: Option<BTreeMap<String, String>> =
            types.and_then(|(_, types)| serde_json::from_slice(types.as_ref()?).ok());
        let mut metadata = Self::default();
        for (name, value) in headers {
            let name = String::from_utf8_lossy(name.as_ref());
            let text = value.as_ref().and_then(|value| str::from_utf8(value).ok());
            if (name == names::TYPES && types.is_some()) || text.is_some_and(|text| metadata.take(&name, text)) {
                continue;
            }
            let type_name = types.as_ref().and_then(|types| types.get(&*name)).map(String::as_str);
            metadata.headers.push((name.into_owned(), HeaderValue::from_plain(value.as_ref(), type_name)));
        }
        metadata
    }

    pub fn has_expired(&self) -> bool {
        self.ms_left().is_some_and(|left| left <= 0)
    }

    /// Until it expires, if it ever does.
    pub fn ms_left(&self) -> Option<i64> {
        let expires_ms = self.expires_ms?;
        Some(expires_ms.saturating_sub(now_ms()))
    }

    /// Fills the part that a header of this name stands for. False if it stands for none, or does not read.
    pub fn take(&mut self, name: &str, text: &str) -> bool {
        fn fill<T: FromStr>(part: &mut Option<T>, text: &str) -> bool {
            text.parse().map(|value| *part = Some(value)).is_ok()
        }
        match name {
            names::ID => fill(&mut self.id, text),
            names::CORRELATION_ID => fill(&mut self.correlation_id, text),
            names::REPLY_TO => fill(&mut self.reply_to, text),
            names::CONTENT_TYPE => fill(&mut self.content_type, text),
            names::CONTENT_ENCODING => fill(&mut self.content_encoding, text),
            names::SUBJECT => fill(&mut self.subject, text),
            names::PRIORITY => fill(&mut self.priority, text),
            names::CREATED => fill(&mut self.created_ms, text),
            names::EXPIRES => fill(&mut self.expires_ms, text),
            names::ROUTING_KEY => fill(&mut self.routing_key, text),
            names::TEXT => fill(&mut self.is_text, text),
            _ => false,
        }
    }
}

fn types_of(headers: &[(String, HeaderValue)]) -> Option<String> {
    let needs_type = |value: &HeaderValue| match value {
        HeaderValue::Null | HeaderValue::Text(_) => false,
        HeaderValue::Bytes(bytes) => str::from_utf8(bytes).is_ok(),
        _ => true,
    };
    let typed = headers.iter().filter(|(_, value)| needs_type(value));
    let mut types: BTreeMap<_, _> = typed.map(|(name, value)| (name, value.type_name())).collect();
    // A name has one type. Repeats that differ in theirs keep their text, which another's type could change.
    for (name, value) in headers.iter().filter(|(_, value)| *value != HeaderValue::Null) {
        if types.get(name).is_some_and(|known| *known != value.type_name()) {
            types.remove(name);
        }
    }
    (!types.is_empty()).then(|| serde_json::json!(types).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use HeaderValue::*;

    #[test]
    fn every_part_and_type_comes_back() {
        let nested = Table(vec![("a".into(), List(vec![I8(-1), Null, Bytes([0, 255][..].into()), F32(0.1)]))]);
        let values = [Null, Text("7".into()), Bytes("7".into()), Bytes([255][..].into()), Bool(true), nested];
        let numbers = [I16(7), I64(i64::MIN), U64(u64::MAX), F64(f64::INFINITY), Decimal("1.50".into()), Timestamp(1)];
        let metadata = Metadata {
            id: Some("m-1".into()),
            reply_to: Some(String::new()),
            priority: Some(9),
            expires_ms: Some(1_800_000_000_000),
            is_text: Some(false),
            headers: values.into_iter().chain(numbers).enumerate().map(|(n, value)| (format!("h{n}"), value)).collect(),
            ..Metadata::default()
        };
        assert_eq!(Metadata::from_headers(&metadata.clone().into_headers()), metadata);
    }

    #[test]
    fn text_headers_need_nothing_more() {
        let metadata = Metadata { headers: vec![("a".into(), Text("b".into()))], ..Metadata::default() };
        assert_eq!(metadata.into_headers(), [("a".to_owned(), Some("b".into()))]);
    }

    #[test]
    fn a_repeated_name_lends_its_type_to_no_other_value() {
        let metadata =
            Metadata { headers: vec![("n".into(), Text("007".into())), ("n".into(), I64(7))], ..Metadata::default() };
        let back = Metadata::from_headers(&metadata.into_headers()).headers;
        assert_eq!(back, [("n".into(), Text("007".into())), ("n".into(), Text("7".into()))]);
    }

    #[test]
    fn what_does_not_read_stays_a_header() {
        let headers = [(names::PRIORITY, "high"), ("n", "seven"), (names::TYPES, r#"{"n": "i32"}"#)];
        let metadata = Metadata::from_headers(&headers.map(|(name, value)| (name, Some(value.into()))));
        assert_eq!(metadata.priority, None);
        assert_eq!(
            metadata.headers,
            [(names::PRIORITY.into(), Text("high".into())), ("n".into(), Text("seven".into()))]
        );
    }
}
