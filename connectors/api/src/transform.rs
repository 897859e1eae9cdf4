//! Single-message transforms and predicates: what `transforms` and `predicates` can name.
//!
//! A transform edits a record in place. What depends only on a schema or a topic is worked out once
//! and kept in a [`PerSchema`] or a [`PerTopic`]. Later transforms and the converters find what they
//! have prepared by a schema's address, so equal inputs must give the very same `Arc` each time.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use lockgate_schemas::{ByteString, Datum, Schema, Value};

pub use crate::prepared::{PerSchema, PerTopic};
use crate::{OptionSpec, Options, Result};

/// A class that `transforms.<alias>.type` or `predicates.<alias>.type` can name.
pub struct Class<T: ?Sized> {
    pub class: &'static str,
    /// Without the `transforms.<alias>.` before them. The runtime adds `type`, `predicate` and `negate`.
    pub options: Vec<OptionSpec>,
    /// As [`crate::Plugin::configure`]. Each task calls it for an instance of its own.
    pub configure: fn(&Options) -> Box<T>,
}

pub type TransformPlugin = Class<dyn Transform>;
pub type PredicatePlugin = Class<dyn Predicate>;

impl<T: ?Sized> Clone for Class<T> {
    fn clone(&self) -> Self {
        Self { class: self.class, options: self.options.clone(), configure: self.configure }
    }
}

pub trait Transform: Send {
    /// [`crate::Error::Record`] follows `errors.tolerance`; the record may then be left half edited.
    /// The runtime adds the alias, the topic and the key to the text.
    fn apply(&mut self, record: &mut Record) -> Result<Flow>;

    /// The schema that [`Self::apply`] gives every value of schema `input`, or why it fails them all.
    /// `None` if only a record can tell.
    fn value_schema(&mut self, _input: &Arc<Schema>) -> Result<Option<Arc<Schema>>> {
        Ok(None)
    }
}

pub trait Predicate: Send {
    fn test(&mut self, record: &Record) -> bool;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Keep,
    /// The record goes no further, and counts as finished.
    Drop,
}

#[derive(Debug, Clone, Default)]
pub struct Record {
    pub topic: Arc<str>,
    /// In a source, `None` leaves the choice to the key. In a sink, a change reaches later transforms alone.
    pub partition: Option<i32>,
    /// A source may give the record's place in its own system, which errors then name. Its transforms see `None`.
    pub offset: Option<i64>,
    /// In a source, `None` is the time of writing.
    pub timestamp_ms: Option<i64>,
    /// [`Value::Null`] if there is none.
    pub key: Datum,
    /// [`Value::Null`] is a tombstone. Without a schema, objects are [`Value::Map`]s.
    pub value: Datum,
    pub headers: Vec<Header>,
}

impl Record {
    pub fn side(&self, side: Side) -> &Datum {
        match side {
            Side::Key => &self.key,
            Side::Value => &self.value,
        }
    }

    pub fn side_mut(&mut self, side: Side) -> &mut Datum {
        match side {
            Side::Key => &mut self.key,
            Side::Value => &mut self.value,
        }
    }

    pub fn is_tombstone(&self) -> bool {
        matches!(self.value.value, Value::Null)
    }

    /// The last header of that name.
    pub fn header(&self, name: &str) -> Option<&Header> {
        self.headers.iter().rev().find(|header| header.name == name)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Key,
    Value,
}

impl fmt::Display for Side {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Key => "key",
            Self::Value => "value",
        })
    }
}

#[derive(Debug, Clone)]
pub struct Header {
    pub name: ByteString,
    pub value: HeaderValue,
}

#[derive(Debug, Clone)]
pub enum HeaderValue {
    /// The header converter writes it.
    Typed(Datum),
    /// As it arrived, with the header converter's way to read it. It leaves byte for byte.
    Encoded(Bytes, fn(&Bytes) -> Result<Datum>),
}

impl Header {
    pub fn new(name: impl Into<ByteString>, value: Datum) -> Self {
        Self { name: name.into(), value: HeaderValue::Typed(value) }
    }

    pub fn datum(&self) -> Result<Datum> {
        match &self.value {
            HeaderValue::Typed(datum) => Ok(datum.clone()),
            HeaderValue::Encoded(bytes, read) => read(bytes),
        }
    }
}
