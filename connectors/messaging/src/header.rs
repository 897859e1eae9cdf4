//! A broker's typed header, as a record's header of plain bytes and the name of its type.

use std::fmt::Display;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use serde_json::{Value as Json, json};

#[derive(Debug, Clone, PartialEq)]
pub enum HeaderValue {
    Null,
    Text(String),
    Bytes(Bytes),
    Bool(bool),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    U8(u8),
    U16(u16),
    U32(u32),
    U64(u64),
    F32(f32),
    F64(f64),
    /// Its digits, as in `-12.50`.
    Decimal(String),
    /// Milliseconds since 1970.
    Timestamp(i64),
    /// With hyphens.
    Uuid(String),
    Symbol(String),
    List(Vec<HeaderValue>),
    Table(Vec<(String, HeaderValue)>),
}

impl HeaderValue {
    pub const fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Text(_) => "text",
            Self::Bytes(_) => "bytes",
            Self::Bool(_) => "bool",
            Self::I8(_) => "i8",
            Self::I16(_) => "i16",
            Self::I32(_) => "i32",
            Self::I64(_) => "i64",
            Self::U8(_) => "u8",
            Self::U16(_) => "u16",
            Self::U32(_) => "u32",
            Self::U64(_) => "u64",
            Self::F32(_) => "f32",
            Self::F64(_) => "f64",
            Self::Decimal(_) => "decimal",
            Self::Timestamp(_) => "timestamp",
            Self::Uuid(_) => "uuid",
            Self::Symbol(_) => "symbol",
            Self::List(_) => "list",
            Self::Table(_) => "table",
        }
    }

    /// What a reader without types would expect: numbers as their digits. A list or a table is JSON, in which each
    /// value is `[type, text]`.
    pub fn into_plain(self) -> Option<Bytes> {
        match self {
            Self::Null => None,
            Self::Text(text) => Some(text.into()),
            Self::Bytes(bytes) => Some(bytes),
            other => Some(other.text().into()),
        }
    }

    /// Without a type, or with one that no longer fits since a transform has replaced the value, it is text if it
    /// is UTF-8, and bytes otherwise.
    pub fn from_plain(plain: Option<&Bytes>, type_name: Option<&str>) -> Self {
        let Some(bytes) = plain else { return Self::Null };
        match str::from_utf8(bytes) {
            Ok(text) if type_name != Some("bytes") => {
                type_name.and_then(|name| Self::parse(name, text)).unwrap_or_else(|| Self::Text(text.to_owned()))
            }
            _ => Self::Bytes(bytes.clone()),
        }
    }

    /// For a place that holds only text. Bytes are in Base64.
    pub fn text(&self) -> String {
        fn of(value: &dyn Display) -> String {
            value.to_string()
        }
        match self {
            Self::Null => String::new(),
            Self::Text(text) | Self::Decimal(text) | Self::Uuid(text) | Self::Symbol(text) => text.clone(),
            Self::Bytes(bytes) => STANDARD.encode(bytes),
            Self::Bool(value) => of(value),
            Self::I8(value) => of(value),
            Self::I16(value) => of(value),
            Self::I32(value) => of(value),
            Self::I64(value) | Self::Timestamp(value) => of(value),
            Self::U8(value) => of(value),
            Self::U16(value) => of(value),
            Self::U32(value) => of(value),
            Self::U64(value) => of(value),
            Self::F32(value) => of(value),
            Self::F64(value) => of(value),
            Self::List(_) | Self::Table(_) => of(&self.content()),
        }
    }

    /// The inverse of [`Self::type_name`] and [`Self::text`].
    pub fn parse(type_name: &str, text: &str) -> Option<Self> {
        fn read<T: FromStr>(text: &str, variant: fn(T) -> HeaderValue) -> Option<HeaderValue> {
            text.parse().ok().map(variant)
        }
        match type_name {
            "null" => Some(Self::Null),
            "text" => read(text, Self::Text),
            "bytes" => STANDARD.decode(text).ok().map(|bytes| Self::Bytes(bytes.into())),
            "bool" => read(text, Self::Bool),
            "i8" => read(text, Self::I8),
            "i16" => read(text, Self::I16),
            "i32" => read(text, Self::I32),
            "i64" => read(text, Self::I64),
            "u8" => read(text, Self::U8),
            "u16" => read(text, Self::U16),
            "u32" => read(text, Self::U32),
            "u64" => read(text, Self::U64),
            "f32" => read(text, Self::F32),
            "f64" => read(text, Self::F64),
            "decimal" => read(text, Self::Decimal),
            "timestamp" => read(text, Self::Timestamp),
            "uuid" => read(text, Self::Uuid),
            "symbol" => read(text, Self::Symbol),
            "list" | "table" => Self::from_content(type_name, &serde_json::from_str(text).ok()?),
            _ => None,
        }
    }

    fn content(&self) -> Json {
        let typed = |value: &Self| json!([value.type_name(), value.content()]);
        match self {
            Self::List(items) => items.iter().map(typed).collect(),
            Self::Table(entries) => entries.iter().map(|(name, value)| (name.clone(), typed(value))).collect(),
            scalar => scalar.text().into(),
        }
    }

    fn from_content(type_name: &str, content: &Json) -> Option<Self> {
        let typed = |pair: &Json| Self::from_content(pair[0].as_str()?, &pair[1]);
        match (type_name, content) {
            ("list", Json::Array(items)) => items.iter().map(typed).collect::<Option<_>>().map(Self::List),
            ("table", Json::Object(entries)) => {
                let entries = entries.iter().map(|(name, pair)| Some((name.clone(), typed(pair)?)));
                entries.collect::<Option<_>>().map(Self::Table)
            }
            ("list" | "table", _) => None,
            _ => Self::parse(type_name, content.as_str()?),
        }
    }
}
