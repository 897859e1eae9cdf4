//! A record's headers as HTTP headers, and back. A webhook sends this form and a worker takes it in a post, so one
//! worker can pass messages to another.
//!
//! What must hold: whoever wrote a message cannot make it say anything to a server or a proxy on the way.

use std::borrow::Cow;

use bytes::Bytes;
use lockgate_messaging::names;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};

pub const KEY: HeaderName = HeaderName::from_static("lockgate-key");
pub const TOPIC: HeaderName = HeaderName::from_static("lockgate-topic");
pub const TOMBSTONE: HeaderName = HeaderName::from_static("lockgate-tombstone");
pub const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const PREFIX: &str = "lockgate-header-";

/// These go under their own names, with dashes for dots.
const METADATA: [&str; 13] = [
    names::ID,
    names::CORRELATION_ID,
    names::REPLY_TO,
    names::CONTENT_TYPE,
    names::CONTENT_ENCODING,
    names::SUBJECT,
    names::PRIORITY,
    names::CREATED,
    names::EXPIRES,
    names::ROUTING_KEY,
    names::TEXT,
    names::TYPES,
    names::SITES,
];

/// A name that has one of these in it may frame, route or authorise a request.
const RESERVED_PARTS: &str = "accept access-control api-key apikey auth cache-control client connection content cookie \
    csrf digest envoy expect forward host http idempotency keep-alive lockgate max- method origin override pragma \
    proxy range real-ip referer remote rewrite secret signature ssl token trailer transfer upgrade user webhook x-amz";
const RESERVED_STARTS: [&str; 3] = ["cf-", "if-", "sec-"];
const RESERVED_NAMES: [&str; 3] = ["date", "te", "via"];

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

/// What becomes of a message's own headers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Passing {
    /// Under their own names where that is safe, and else as `Prefixed`.
    Plain,
    Prefixed,
    None,
}

pub(crate) fn escaped(bytes: &[u8]) -> HeaderValue {
    HeaderValue::from_str(&Cow::from(percent_encode(bytes, ESCAPED))).expect("it is visible ASCII")
}

pub fn unescaped(value: &HeaderValue) -> Bytes {
    percent_decode(value.as_bytes()).collect()
}

/// The value, if HTTP would carry it unchanged.
fn verbatim(bytes: &[u8]) -> Option<HeaderValue> {
    let is_plain = bytes.iter().all(|byte| matches!(byte, b' '..=b'~')) && bytes.trim_ascii() == bytes;
    HeaderValue::from_bytes(bytes).ok().filter(|_| is_plain)
}

/// Some servers read `_` and `.` as `-`, so a name with them could pass for a reserved one.
fn own_name(name: &[u8]) -> Option<HeaderName> {
    let is_plain = name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'-');
    let name = HeaderName::from_bytes(name).ok().filter(|_| is_plain)?;
    let text = name.as_str();
    let is_reserved = RESERVED_NAMES.contains(&text)
        || RESERVED_STARTS.iter().any(|start| text.starts_with(start))
        || RESERVED_PARTS.split(' ').any(|part| text.contains(part));
    (!is_reserved).then_some(name)
}

/// Capitals are escaped too, since HTTP would lose them.
fn prefixed_name(name: &[u8]) -> Option<HeaderName> {
    let mut text = PREFIX.to_owned();
    for byte in name {
        match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.' => text.push(char::from(*byte)),
            _ => text.push_str(percent_encoding::percent_encode_byte(*byte)),
        }
    }
    text.parse().ok()
}

/// Adds a record's headers to a request's. Those that `taken` has are the operator's, and no message sets them.
pub(crate) fn add_to_request(
    request: &mut HeaderMap,
    headers: &[(Bytes, Option<Bytes>)],
    passing: Passing,
    taken: &HeaderMap,
) -> Result<(), String> {
    for (name, value) in headers {
        let value = value.as_deref().unwrap_or_default();
        let metadata = METADATA.into_iter().find(|known| known.as_bytes() == name);
        let plain_name = match metadata {
            Some(names::CONTENT_TYPE) => Some(CONTENT_TYPE),
            Some(names::CONTENT_ENCODING) => Some(CONTENT_ENCODING),
            None if passing == Passing::Plain => own_name(name),
            None if passing == Passing::None => continue,
            _ => None,
        };
        let (name, value) = match plain_name.filter(|name| !taken.contains_key(name)).zip(verbatim(value)) {
            Some(plain) => plain,
            None => {
                let name = metadata.map_or_else(|| prefixed_name(name), |known| known.replace('.', "-").parse().ok());
                (name.ok_or("the name of one of its headers is too long for HTTP")?, escaped(value))
            }
        };
        let added = match metadata {
            Some(_) => request.try_insert(name, value).map(drop),
            None => request.try_append(name, value).map(drop),
        };
        added.map_err(|_| "it has more headers than HTTP can carry")?;
    }
    Ok(())
}

/// The record's headers that a request stands for. Its other headers, such as its credentials, are left out.
pub fn of_request(request: &HeaderMap) -> Vec<(String, Option<Bytes>)> {
    let mut headers = Vec::new();
    for (name, value) in request {
        if let Some(name) = name.as_str().strip_prefix(PREFIX) {
            headers.push((percent_decode(name.as_bytes()).decode_utf8_lossy().into_owned(), Some(unescaped(value))));
        }
    }
    for name in METADATA {
        let standard = match name {
            names::ID => request.get(IDEMPOTENCY_KEY).map(unescaped),
            names::CONTENT_TYPE => request.get(CONTENT_TYPE).map(|value| value.as_bytes().to_vec().into()),
            names::CONTENT_ENCODING => request.get(CONTENT_ENCODING).map(|value| value.as_bytes().to_vec().into()),
            _ => None,
        };
        let value = request.get(name.replace('.', "-")).map(unescaped).or(standard);
        headers.extend(value.map(|value| (name.to_owned(), Some(value))));
    }
    headers
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(headers: &[(&'static str, &'static [u8])], passing: Passing) -> HeaderMap {
        let headers: Vec<_> = headers.iter().map(|(name, value)| ((*name).into(), Some((*value).into()))).collect();
        let taken = HeaderMap::from_iter([(HeaderName::from_static("x-tenant"), HeaderValue::from_static("ours"))]);
        let mut request = HeaderMap::new();
        add_to_request(&mut request, &headers, passing, &taken).unwrap();
        request
    }

    #[test]
    fn a_message_sets_no_header_that_has_a_say() {
        let names = "Host Authorization Content-Length Transfer-Encoding TE Cookie X-Forwarded-For X_Forwarded_For \
            X-HTTP-Method-Override X-Api-Key Idempotency-Key webhook-id lockgate-claim X-Tenant a\r\nb :path";
        for name in names.split(' ') {
            let request = request(&[(name, b"x")], Passing::Plain);
            assert!(request.keys().all(|sent| sent.as_str().starts_with(PREFIX)), "{request:?}");
        }
        assert_eq!(request(&[("traceparent", b"00-1 2")], Passing::Plain)["traceparent"], "00-1 2");
        assert_eq!(request(&[("note", b"a\r\nb: c")], Passing::Plain)["lockgate-header-note"], "a%0D%0Ab:%20c");
        assert!(request(&[("note", b"a")], Passing::None).is_empty());
    }

    #[test]
    fn prefixed_headers_and_metadata_come_back_as_they_were() {
        let headers: [(_, &[u8]); 4] = [
            ("Größe 1", b" 100%\xff\n"),
            ("lockgate.key", b""),
            (names::ID, b"m 1"),
            (names::CONTENT_TYPE, b"text/plain; a=%41"),
        ];
        let expected = headers.map(|(name, value)| (name.to_owned(), Some(Bytes::from(value))));
        assert_eq!(of_request(&request(&headers, Passing::Prefixed)), expected);
    }
}
