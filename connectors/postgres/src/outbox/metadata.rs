//! An event's metadata, from JSON to typed headers, with every number exact.

use std::collections::BTreeMap;

use lockgate_messaging::HeaderValue;
use lockgate_outbox::decimal;
use serde_json::value::RawValue;

/// Each level is parsed by itself.
const MAX_DEPTH: usize = 32;

pub fn headers_of(json: Option<&str>) -> Result<Vec<(String, HeaderValue)>, String> {
    match json.map(|json| value_of(json.trim(), 0)).transpose()? {
        None | Some(HeaderValue::Null) => Ok(Vec::new()),
        Some(HeaderValue::Table(headers)) => Ok(headers),
        Some(_) => Err("its metadata is not an object".to_owned()),
    }
}

fn value_of(json: &str, depth: usize) -> Result<HeaderValue, String> {
    if depth > MAX_DEPTH {
        return Err(format!("its metadata nests more than {MAX_DEPTH} levels deep"));
    }
    let unreadable = |_| "its metadata has text that is not Unicode".to_owned();
    let inner = |value: &RawValue| value_of(value.get(), depth + 1);
    Ok(match json.as_bytes().first() {
        Some(b'n') => HeaderValue::Null,
        Some(b't' | b'f') => HeaderValue::Bool(json == "true"),
        Some(b'"') => HeaderValue::Text(serde_json::from_str(json).map_err(unreadable)?),
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(json).map_err(unreadable)?;
            HeaderValue::List(items.into_iter().map(inner).collect::<Result<_, _>>()?)
        }
        Some(b'{') => {
            let entries: BTreeMap<String, &RawValue> = serde_json::from_str(json).map_err(unreadable)?;
            let entries = entries.into_iter().map(|(name, value)| inner(value).map(|value| (name, value)));
            HeaderValue::Table(entries.collect::<Result<_, _>>()?)
        }
        _ => match (json.parse::<i64>(), json.parse::<f64>()) {
            (Ok(whole), _) => HeaderValue::I64(whole),
            (_, Ok(float)) if json.contains('.') && float.to_string() == json => HeaderValue::F64(float),
            _ => decimal(json),
        },
    })
}

#[cfg(test)]
mod tests {
    use HeaderValue::*;

    use super::*;

    #[test]
    fn numbers_keep_their_digits() {
        let json = r#" {"a": [7, 1.5, 1.50, 100000000000000000000, 1e400, null], "b": {"c": true}} "#;
        let (cents, huge) = (Decimal("1.50".into()), Decimal("100000000000000000000".into()));
        let numbers = List(vec![I64(7), F64(1.5), cents, huge, Text("1e400".into()), Null]);
        let expected = [("a".into(), numbers), ("b".into(), Table(vec![("c".into(), Bool(true))]))];
        assert_eq!(headers_of(Some(json)).unwrap(), expected);
    }

    #[test]
    fn refuses_what_cannot_be_headers() {
        let deep = format!("{{\"a\": {}{}}}", "[".repeat(99), "]".repeat(99));
        for (json, cause) in [("[]", "not an object"), (r#"{"a": "\ud800"}"#, "Unicode"), (&deep, "levels")] {
            assert!(headers_of(Some(json)).unwrap_err().contains(cause), "{json}");
        }
    }

    #[test]
    fn no_metadata_panics() {
        let sample = r#"{"a": [7, -1.5, 1.50, 10000000000000000000, 1e400, null], "b": {"c": true, "é": "\u00e9\n"}}"#;
        lockgate_fuzz::text(&[sample], 5000, |json| headers_of(Some(json)).is_ok());
    }
}
