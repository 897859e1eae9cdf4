//! With `transport.transformer=jms`, ActiveMQ stores a data section with a textual content type as a `TextMessage`, and
//! hands it to AMQP consumers as it is stored: in Java's modified UTF-8, which differs for NUL and for characters above
//! U+FFFF, such as emoji. A sender cannot tell which transformer it talks to.

use bytes::Bytes;
use simd_cesu8::mutf8;

/// The annotation of every message that the broker has converted from its JMS form.
pub const FROM_JMS: &str = "x-opt-jms-dest";

/// As the broker's `AmqpContentTypeSupport` decides it.
pub fn is_stored_as_text(content_type: Option<&str>) -> bool {
    let content_type = content_type.unwrap_or_default().to_ascii_lowercase();
    let mut parts = content_type.split(';');
    let is_textual = match parts.next().and_then(|name| name.split_once('/')).map(|(a, b)| (a.trim(), b.trim())) {
        Some(("text", subtype)) => !subtype.is_empty(),
        Some(("application", "xml" | "json" | "javascript" | "ecmascript" | "xml-dtd")) => true,
        Some(("application", subtype)) => subtype.ends_with("+xml") || subtype.ends_with("+json"),
        _ => false,
    };
    let charset = parts.filter_map(|part| part.split_once('=')).find(|(name, _)| name.trim() == "charset");
    is_textual && charset.is_none_or(|(_, charset)| matches!(charset.trim().trim_matches('"'), "utf-8" | "utf8"))
}

pub fn would_recode(text: &str) -> bool {
    mutf8::needs_encoded(text)
}

/// The bytes that the producer sent. No text that was recoded is valid UTF-8.
pub fn as_sent(payload: Bytes) -> Bytes {
    if str::from_utf8(&payload).is_ok() {
        return payload;
    }
    mutf8::decode_strict(&payload).ok().map(|text| text.into_owned().into()).unwrap_or(payload)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_the_textual_types() {
        let types =
            ["Text/CSV", "application/ld+json; charset=\"UTF-8\"", "text/plain;charset=latin1", "image/svg+xml"];
        assert_eq!(types.map(|name| is_stored_as_text(Some(name))), [true, true, false, false]);
        assert!(!is_stored_as_text(None));
    }

    #[test]
    fn undoes_the_recoding_and_nothing_else() {
        assert_eq!(as_sent(Bytes::from_static(b"\xed\xa0\xbd\xed\xb8\x80\xc0\x80")), "\u{1f600}\0");
        for bytes in [&b"gr\xfc\xdf"[..], b"\xed\xa0\xbd", b"\xc0\x80\0", "\u{1f600}\0".as_bytes()] {
            assert_eq!(as_sent(Bytes::from_static(bytes)), bytes);
        }
    }
}
