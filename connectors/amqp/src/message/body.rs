//! A body as a payload. Text and bytes are themselves; anything else is its sections as they are on the wire.

use std::fmt;

use bytes::Bytes;
use fe2o3_amqp::types::messaging::{AmqpValue, Body, Data};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The name by which the codec knows a value that it is to leave alone. It does not export it.
const LAZY_VALUE: &str = "__LAZY_VALUE";
const NULL: u8 = 0x40;
const BINARY_8: u8 = 0xa0;
const BINARY_32: u8 = 0xb0;
const STRING_8: u8 = 0xa1;
const STRING_32: u8 = 0xb1;

/// One AMQP value, left unread: it passes unchanged, however deep it is nested. The library's own `LazyValue`
/// cannot be read from a message of several frames.
#[derive(Debug, Clone, PartialEq)]
pub struct Encoded(Bytes);

impl Serialize for Encoded {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct Raw<'a>(&'a [u8]);
        impl Serialize for Raw<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_bytes(self.0)
            }
        }
        serializer.serialize_newtype_struct(LAZY_VALUE, &Raw(&self.0))
    }
}

impl<'de> Deserialize<'de> for Encoded {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl de::Visitor<'_> for Visitor {
            type Value = Encoded;

            fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str("an AMQP value")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Encoded, E> {
                Ok(Encoded(Bytes::copy_from_slice(bytes)))
            }

            fn visit_byte_buf<E>(self, bytes: Vec<u8>) -> Result<Encoded, E> {
                Ok(Encoded(bytes.into()))
            }
        }
        deserializer.deserialize_newtype_struct(LAZY_VALUE, Visitor)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// One data section.
    Data,
    /// A value section with a string.
    Text,
    /// A value section with a binary.
    Binary,
    Sections,
}

impl Form {
    /// For the header of the forms that `Metadata::is_text` does not tell.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Data | Self::Text => None,
            Self::Binary => Some("binary"),
            Self::Sections => Some("sections"),
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Binary, Self::Sections].into_iter().find(|form| form.name() == Some(name))
    }
}

/// `None` for a null or missing body.
pub fn payload_of(body: Body<Encoded>) -> Result<Option<(Form, Bytes)>, serde_amqp::Error> {
    Ok(Some(match body {
        Body::Empty => return Ok(None),
        Body::Data(mut sections) if sections.len() == 1 => (Form::Data, sections.remove(0).0.into_vec().into()),
        Body::Value(AmqpValue(Encoded(ref value))) => match value.first() {
            None | Some(&NULL) => return Ok(None),
            Some(&STRING_8) => (Form::Text, value.slice(2..)),
            Some(&STRING_32) => (Form::Text, value.slice(5..)),
            Some(&BINARY_8) => (Form::Binary, value.slice(2..)),
            Some(&BINARY_32) => (Form::Binary, value.slice(5..)),
            _ => (Form::Sections, serde_amqp::to_vec(&body)?.into()),
        },
        body => (Form::Sections, serde_amqp::to_vec(&body)?.into()),
    }))
}

pub fn body_of(form: Form, payload: &[u8]) -> Result<Body<Encoded>, String> {
    let length = u32::try_from(payload.len()).map_err(|_| "the payload is too large for AMQP")?;
    let value = |code| Body::Value(AmqpValue(Encoded([&[code][..], &length.to_be_bytes(), payload].concat().into())));
    match form {
        Form::Data => Ok(Body::Data(vec![Data(payload.to_vec().into())].into())),
        Form::Text => Ok(value(STRING_32)),
        Form::Binary => Ok(value(BINARY_32)),
        Form::Sections => {
            let body = serde_amqp::from_slice::<Body<Encoded>>(payload).ok();
            body.filter(|body| serde_amqp::to_vec(body).is_ok_and(|again| again == payload)).ok_or_else(|| {
                format!("its header {} says that the payload is AMQP sections, and it is not", super::own::BODY)
            })
        }
    }
}

pub fn has_several_sections(body: &Body<Encoded>) -> bool {
    match body {
        Body::Data(sections) => sections.len() > 1,
        Body::Sequence(sections) => sections.len() > 1,
        Body::Value(_) | Body::Empty => false,
    }
}
