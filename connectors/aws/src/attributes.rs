//! A message's key, metadata and headers as at most ten attributes, and back.
//!
//! Attributes get only the plain data types, which SNS's filter policies know. What those do not tell is in
//! `lockgate.types`, and what cannot be an attribute is packed into the last one.

use std::collections::BTreeMap;

use bytes::Bytes;
use lockgate_messaging::textual::{Parts, from_parts, into_parts, pack, unpack, xml_json, xml_text};
use lockgate_messaging::{HeaderValue, Metadata, names};
use serde_json::{Value as Json, json};

use crate::body;

const MAX_ATTRIBUTES: usize = 10;
const MAX_NAME_BYTES: usize = 256;
const MAX_DIGITS: usize = 38;
const MORE: &str = "lockgate.more";
const FORMAT: u32 = 1;
/// A header with the data types that the values do not tell, such as `Number.float`, for a later SQS or SNS sink.
const DATA_TYPES: &str = "lockgate.sqs.types";

type Types = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq)]
pub struct Attribute {
    pub name: String,
    pub data_type: String,
    pub value: Bytes,
}

fn is_name(name: &str) -> bool {
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it));
    let is_amazons = |(first, _): (&str, _)| ["aws", "amazon"].iter().any(|it| first.eq_ignore_ascii_case(it));
    name.len() <= MAX_NAME_BYTES
        && name.split('.').all(is_word)
        && !name.split_once('.').is_some_and(is_amazons)
        && ![MORE, body::FORM, names::TYPES].contains(&name)
}

/// SQS trims a number's leading and trailing zeros, so one that has any would change.
fn is_plain_number(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, "1"));
    let are_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let has_spare_zero = (whole.len() > 1 && whole.starts_with('0')) || fraction.ends_with('0') || text == "-0";
    digits.len() <= MAX_DIGITS && are_digits(whole) && are_digits(fraction) && !has_spare_zero
}

fn data_type_of(value: &HeaderValue) -> &'static str {
    use HeaderValue::*;
    match value {
        Bytes(_) => "Binary",
        Null | Text(_) | Bool(_) | Uuid(_) | Symbol(_) | List(_) | Table(_) => "String",
        number if is_plain_number(&number.text()) => "Number",
        _ => "String",
    }
}

fn base_of(data_type: &str) -> &str {
    data_type.split('.').next().unwrap_or_default()
}

impl Attribute {
    fn text(name: &str, text: String) -> Self {
        Self { name: name.to_owned(), data_type: "String".to_owned(), value: text.into() }
    }

    /// `None` if it cannot be one. `original` is the data type that it had in SQS before.
    fn of(name: &str, value: &HeaderValue, original: Option<&String>) -> Option<Self> {
        let (plain, own) = (value.clone().into_plain()?, data_type_of(value));
        let is_number = || own == "String" && value.text().parse().is_ok_and(f64::is_finite);
        let original =
            original.filter(|it| is_name(it) && (base_of(it) == own || (base_of(it) == "Number" && is_number())));
        let data_type = original.map_or(own, String::as_str).to_owned();
        let is_allowed = is_name(name) && !plain.is_empty() && (own == "Binary" || xml_text(&plain).is_ok());
        is_allowed.then(|| Self { name: name.to_owned(), data_type, value: plain })
    }

    pub fn is_binary(&self) -> bool {
        base_of(&self.data_type) == "Binary"
    }

    /// As the SDKs want it: either a string or bytes.
    pub fn split(&self) -> (Option<String>, Option<Vec<u8>>) {
        match self.is_binary() {
            true => (None, Some(self.value.to_vec())),
            false => (Some(String::from_utf8_lossy(&self.value).into_owned()), None),
        }
    }

    /// What counts towards a message's size.
    pub fn size(&self) -> usize {
        self.name.len() + self.data_type.len() + self.value.len()
    }

    /// What it is when nothing else says.
    fn natural_value(&self) -> HeaderValue {
        match HeaderValue::from_plain(Some(&self.value), self.is_binary().then_some("bytes")) {
            HeaderValue::Text(text) if base_of(&self.data_type) == "Number" && is_plain_number(&text) => {
                text.parse().map_or(HeaderValue::Decimal(text), HeaderValue::I64)
            }
            other => other,
        }
    }
}

/// Takes out the part of that name, if it is a JSON object of texts.
fn take_types(parts: &mut Parts, name: &str) -> Types {
    let read = |(at, (other, value)): (usize, &(String, HeaderValue))| {
        (other == name).then(|| Some((at, serde_json::from_str(&value.text()).ok()?)))?
    };
    let Some((at, types)) = parts.iter().enumerate().find_map(read) else { return Types::new() };
    parts.remove(at);
    types
}

/// `form` is the body's.
pub fn write(key: Option<&Bytes>, metadata: Metadata, form: Option<&str>) -> Vec<Attribute> {
    let mut parts = into_parts(key, metadata);
    let originals = take_types(&mut parts, DATA_TYPES);
    let room = MAX_ATTRIBUTES - usize::from(form.is_some());
    let (mut attributes, mut types, mut rest) = place(&parts, &originals, room);
    if attributes.len() + usize::from(!types.is_empty()) + usize::from(!rest.is_empty()) > room {
        (attributes, types, rest) = place(&parts, &originals, room - 1);
    }
    let has_room = attributes.len() + usize::from(!rest.is_empty()) < room;
    if !types.is_empty() && has_room {
        attributes.push(Attribute::text(names::TYPES, json!(std::mem::take(&mut types)).to_string()));
    }
    if !rest.is_empty() || !types.is_empty() {
        attributes
            .push(Attribute::text(MORE, xml_json(&json!({"format": FORMAT, "headers": pack(&rest), "types": types}))));
    }
    attributes.extend(form.map(|form| Attribute::text(body::FORM, form.to_owned())));
    attributes
}

/// Up to `room` attributes, the types that they do not tell, and the parts that are left.
fn place(parts: &Parts, originals: &Types, room: usize) -> (Vec<Attribute>, Types, Parts) {
    let (mut attributes, mut types, mut rest) = (Vec::<Attribute>::new(), Types::new(), Parts::new());
    for (name, value) in parts {
        let is_free = attributes.len() < room
            && attributes.iter().all(|other| other.name != *name)
            && rest.iter().all(|(other, _)| other != name);
        match is_free.then(|| Attribute::of(name, value, originals.get(name))).flatten() {
            Some(attribute) => {
                if attribute.natural_value().type_name() != value.type_name() {
                    types.insert(name.clone(), value.type_name().to_owned());
                }
                attributes.push(attribute);
            }
            None => rest.push((name.clone(), value.clone())),
        }
    }
    (attributes, types, rest)
}

fn read_more(attribute: &Attribute) -> Option<(Parts, Types)> {
    let mut more: Json =
        serde_json::from_slice(&attribute.value).ok().filter(|more: &Json| more["format"] == FORMAT)?;
    Some((unpack(&more["headers"])?, serde_json::from_value(more["types"].take()).ok()?))
}

/// The key and the metadata, leaving out the body's form.
pub fn read(attributes: &[Attribute]) -> Result<(Option<Bytes>, Metadata), String> {
    let unknown =
        || format!("its attribute {MORE} is in no format that this release knows; upgrade, or mend its producer");
    let more = attributes.iter().find(|attribute| attribute.name == MORE).map(|it| read_more(it).ok_or_else(unknown));
    let (rest, mut types) = more.transpose()?.unwrap_or_default();
    let (mut parts, mut originals) = (Parts::new(), Types::new());
    for attribute in attributes.iter().filter(|it| it.name != MORE && it.name != body::FORM) {
        let value = attribute.natural_value();
        if data_type_of(&value) != attribute.data_type {
            originals.insert(attribute.name.clone(), attribute.data_type.clone());
        }
        parts.push((attribute.name.clone(), value));
    }
    types.append(&mut take_types(&mut parts, names::TYPES));
    for (name, value) in &mut parts {
        if let Some(typed) = types.get(name).and_then(|type_name| HeaderValue::parse(type_name, &value.text())) {
            *value = typed;
        }
    }
    parts.extend(rest);
    if !originals.is_empty() {
        parts.push((DATA_TYPES.to_owned(), HeaderValue::Text(json!(originals).to_string())));
    }
    Ok(from_parts(parts))
}

/// Each attribute as it is, for the dead letter of a message that cannot be read.
pub fn as_headers(attributes: Vec<Attribute>) -> Metadata {
    let headers = attributes.into_iter().map(|attribute| (attribute.name.clone(), attribute.natural_value()));
    Metadata { headers: headers.collect(), ..Metadata::default() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use HeaderValue::*;

    fn sorted(mut metadata: Metadata) -> Metadata {
        metadata.headers.sort_by(|(one, _), (other, _)| one.cmp(other));
        metadata
    }

    #[test]
    fn any_number_of_any_headers_comes_back() {
        let values = [I32(7), I64(7), F64(0.5), F32(f32::MAX), Decimal("1.50".into()), Bool(true), Null, U64(u64::MAX)];
        let odd = [Text(String::new()), Text("\0".into()), Bytes("a".into()), List(vec![I8(1)]), Text("7".into())];
        let names = ["AWS.x", "a b", "a..b", ".a", "é", "h0", MORE, body::FORM];
        let headers = values.into_iter().chain(odd).enumerate().map(|(n, value)| (format!("h{n}"), value));
        let mut headers: Vec<_> = headers.chain(names.map(|name| (name.to_owned(), I8(1)))).collect();
        for turn in 0..headers.len() * headers.len() {
            headers.rotate_left(usize::from(turn % 21 == 0));
            let (key, form) =
                (Some(bytes::Bytes::from("k")).filter(|_| turn % 2 == 0), Some("null").filter(|_| turn % 5 == 0));
            let metadata =
                Metadata { id: Some("m".into()), headers: headers[..turn % 21 + 1].to_vec(), ..Metadata::default() };
            let attributes = write(key.as_ref(), metadata.clone(), form);
            assert!(attributes.len() <= MAX_ATTRIBUTES);
            assert!(
                attributes.iter().all(|it| !it.value.is_empty() && xml_text(&it.value).is_ok() && it.name.is_ascii())
            );
            assert_eq!(attributes.iter().any(|it| it.name == body::FORM), form.is_some());
            let (read_key, read) = read(&attributes).unwrap();
            assert_eq!((read_key, sorted(read)), (key, sorted(metadata)));
        }
    }

    #[test]
    fn attributes_pass_from_queue_to_queue_unchanged() {
        let attribute = |(name, data_type, value): (&str, &str, &'static str)| Attribute {
            name: name.into(),
            data_type: data_type.into(),
            value: value.into(),
        };
        let given =
            [("a", "Number.float", "1.5"), ("b", "Number", "1e40"), ("c", "Binary.png", "x"), ("d", "Number", "3")];
        let attributes: Vec<_> = given.into_iter().chain([("e", "String", "3"); 1]).map(attribute).collect();
        let headers = read(&attributes).unwrap().1.into_headers();
        assert_eq!(write(None, Metadata::from_headers(&headers), None), attributes);
    }

    #[test]
    fn refuses_a_format_that_it_does_not_know() {
        assert!(read(&[Attribute::text(MORE, r#"{"format": 2, "headers": [], "types": {}}"#.into())]).is_err());
    }

    #[test]
    fn no_attributes_panic() {
        let more = r#"{"format": 1, "headers": [["a b", "list", "[[\"i8\", \"1\"]]"]], "types": {"n": "i32"}}"#;
        let sample = json!([
            ["n", "Number", "7"],
            ["f", "Number.float", "-1.5"],
            ["b", "Binary.png", "x"],
            ["lockgate.key", "String", "k"],
            [names::TYPES, "String", r#"{"f": "f32"}"#],
            [MORE, "String", more],
        ]);
        lockgate_fuzz::json(&[sample], 5000, |json| {
            let given: Vec<[String; 3]> = serde_json::from_value(json.clone()).unwrap_or_default();
            let attribute = |[name, data_type, value]: [String; 3]| Attribute { name, data_type, value: value.into() };
            let attributes: Vec<_> = given.into_iter().map(attribute).collect();
            let Ok((key, metadata)) = read(&attributes) else { return false };
            assert!(write(key.as_ref(), metadata, None).len() <= MAX_ATTRIBUTES);
            true
        });
    }
}
