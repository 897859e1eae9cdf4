//! For queues that hold only the text that XML allows, and few headers or none.

use bytes::Bytes;
use serde_json::{Value as Json, json};

use crate::{HeaderValue, Metadata, names};

/// The header that carries a record's key where the queue has no field for it.
pub const KEY: &str = "lockgate.key";

/// The key, the parts of a [`Metadata`] and its headers, in one list.
pub type Parts = Vec<(String, HeaderValue)>;

/// The bytes as text, or in words what is wrong with them.
pub fn xml_text(bytes: &[u8]) -> Result<&str, String> {
    let text = str::from_utf8(bytes).map_err(|error| format!("is not UTF-8 (at byte {})", error.valid_up_to()))?;
    let is_forbidden =
        |it: char| matches!(it, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    match text.char_indices().find(|(_, it)| is_forbidden(*it)) {
        Some((at, found)) => Err(format!("has the forbidden character U+{:04X} (at byte {at})", u32::from(found))),
        None => Ok(text),
    }
}

/// JSON that passes [`xml_text`].
pub fn xml_json(json: &Json) -> String {
    json.to_string().replace('\u{fffe}', r"\ufffe").replace('\u{ffff}', r"\uffff")
}

/// What a reader needs most comes first: the key, and what it takes to reply. Then come the producer's own headers.
pub fn into_parts(key: Option<&Bytes>, mut metadata: Metadata) -> Parts {
    const FIRST: [&str; 4] = [names::ID, names::CORRELATION_ID, names::REPLY_TO, names::CONTENT_TYPE];
    let headers = std::mem::take(&mut metadata.headers);
    let own = metadata.into_headers().into_iter();
    let own = own.map(|(name, value)| (name, HeaderValue::from_plain(value.as_ref(), None)));
    let (first, last): (Parts, Parts) = own.partition(|(name, _)| FIRST.contains(&&**name));
    let key = key.map(|key| (KEY.to_owned(), HeaderValue::from_plain(Some(key), None)));
    key.into_iter().chain(first).chain(headers).chain(last).collect()
}

/// The inverse of [`into_parts`].
pub fn from_parts(parts: Parts) -> (Option<Bytes>, Metadata) {
    let (mut key, mut metadata) = (None, Metadata::default());
    for (name, value) in parts {
        if name == KEY && key.is_none() {
            key = value.into_plain();
        } else if !matches!(&value, HeaderValue::Text(text) if metadata.take(&name, text)) {
            metadata.headers.push((name, value));
        }
    }
    (key, metadata)
}

/// An array in which each is `[name, type, text]`.
pub fn pack(parts: &[(String, HeaderValue)]) -> Json {
    parts.iter().map(|(name, value)| json!([name, value.type_name(), value.text()])).collect()
}

pub fn unpack(packed: &Json) -> Option<Parts> {
    let part = |it: &Json| Some((it[0].as_str()?.to_owned(), HeaderValue::parse(it[1].as_str()?, it[2].as_str()?)?));
    packed.as_array()?.iter().map(part).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_comes_back_from_text_that_xml_allows() {
        let headers = vec![("a\0".into(), HeaderValue::Text("\u{ffff}\x01".into())), ("n".into(), HeaderValue::I8(1))];
        let metadata = Metadata { id: Some("m".into()), priority: Some(3), headers, ..Metadata::default() };
        let key = Some(Bytes::from_static(&[255]));
        let text = xml_json(&pack(&into_parts(key.as_ref(), metadata.clone())));
        let packed = serde_json::from_str(xml_text(text.as_bytes()).unwrap()).unwrap();
        assert_eq!(from_parts(unpack(&packed).unwrap()), (key, metadata));
    }

    #[test]
    fn names_what_xml_forbids() {
        assert_eq!(xml_text("\t\r\n é\u{10ffff}".as_bytes()), Ok("\t\r\n é\u{10ffff}"));
        assert_eq!(xml_text(b"ab\x1b").unwrap_err(), "has the forbidden character U+001B (at byte 2)");
        assert_eq!(xml_text(b"a\xff").unwrap_err(), "is not UTF-8 (at byte 1)");
    }
}
