//! `header.converter`: typed headers to a topic's bytes, and back.

use bytes::Bytes;
use lockgate_connector::transform::{Header, HeaderValue, PerSchema};
use lockgate_connector::{Config, Error, Options, Result};
use lockgate_schemas::{ByteString, Datum, Value, ValueError};
use lockgate_transforms::values;

use super::plain::{Plain, Reader, Writer, bytes_datum};
use super::settings;

/// Lockgate's own headers are plain text under any converter, so that every reader knows them.
const OWN_PREFIX: &str = "lockgate.";

#[derive(Clone, Copy)]
pub struct HeaderConverter {
    pub class: &'static str,
    /// `None` is `SimpleHeaderConverter`.
    format: Option<Plain>,
}

impl HeaderConverter {
    /// As [`super::Converter::configure`].
    pub fn configure(options: &Options, worker: &Config) -> Self {
        let (class, format) = settings::resolve(options, "header.converter", worker, settings::read_headers);
        Self { class, format }
    }

    /// Whether the text that sources put into headers is written as it is.
    pub fn writes_text(self) -> bool {
        self.format.is_none()
    }

    /// Whether sinks, which read headers as text or bytes, can take them as they are stored.
    pub fn reads_text(self) -> bool {
        matches!(self.format, None | Some(Plain::String | Plain::ByteArray))
    }

    pub fn codec(self) -> HeaderCodec {
        HeaderCodec { format: self.format, reader: self.format.map(Plain::reader), writers: PerSchema::default() }
    }
}

pub struct HeaderCodec {
    format: Option<Plain>,
    reader: Option<Reader>,
    writers: PerSchema<Writer>,
}

fn refusal(name: &str, cause: impl std::fmt::Display) -> Error {
    Error::Record(format!("header {name}: {cause}"))
}

fn read_simple(bytes: &Bytes) -> Result<Datum> {
    Ok(str::from_utf8(bytes).map_or_else(|_| bytes_datum(bytes.clone()), values::parse_string))
}

fn read_string(bytes: &Bytes) -> Result<Datum> {
    Reader::String.read(bytes).map_err(|error| Error::Record(error.to_string()))
}

impl HeaderCodec {
    /// A stored header. Text and bytes are read only if a transform asks.
    pub fn read(&mut self, name: ByteString, bytes: Option<Bytes>) -> Result<Header> {
        let value = match (bytes, self.reader.as_mut().filter(|_| !name.starts_with(OWN_PREFIX))) {
            (None, _) => HeaderValue::Typed(Datum::default()),
            (Some(bytes), None) => HeaderValue::Encoded(bytes, read_simple),
            (Some(bytes), Some(Reader::String)) => HeaderValue::Encoded(bytes, read_string),
            (Some(bytes), Some(Reader::ByteArray)) => HeaderValue::Encoded(bytes, |it| Ok(bytes_datum(it.clone()))),
            (Some(bytes), Some(reader)) => {
                HeaderValue::Typed(reader.read(&bytes).map_err(|error| refusal(&name, error))?)
            }
        };
        Ok(Header { name, value })
    }

    /// What to store for `header`, which may lie in `buffer`.
    pub fn write<'a>(&mut self, header: &'a Header, buffer: &'a mut Vec<u8>) -> Result<Option<&'a [u8]>> {
        let format = self.format.filter(|_| !header.name.starts_with(OWN_PREFIX));
        let (Some(format), HeaderValue::Typed(Datum { schema, value })) = (format, &header.value) else {
            return Self::write_text(header, buffer);
        };
        buffer.clear();
        let prepare = || format.writer(schema.as_deref()).map_err(ValueError::new);
        let written = match (schema, value) {
            (Some(schema), _) if *value != Value::Null || (schema.optional && matches!(format, Plain::Json(_))) => {
                self.writers.get(schema, prepare).and_then(|writer| writer.write(value, buffer))
            }
            (_, Value::Null) => return Ok(None),
            _ => prepare().and_then(|writer| writer.write(value, buffer)),
        };
        written.map_err(|error| refusal(&header.name, error))?;
        Ok(Some(buffer))
    }

    /// As `SimpleHeaderConverter` writes it.
    pub fn write_text<'a>(header: &'a Header, buffer: &'a mut Vec<u8>) -> Result<Option<&'a [u8]>> {
        match &header.value {
            HeaderValue::Encoded(bytes, _) => Ok(Some(bytes)),
            HeaderValue::Typed(Datum { value: Value::Null, .. }) => Ok(None),
            HeaderValue::Typed(Datum { value: Value::Text(text), .. }) => Ok(Some(text.as_bytes())),
            HeaderValue::Typed(Datum { schema, value }) => {
                buffer.clear();
                values::write_string(schema.as_deref(), value, buffer).map_err(|error| refusal(&header.name, error))?;
                Ok(Some(buffer))
            }
        }
    }
}
