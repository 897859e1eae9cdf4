//! Keys and values for people to read, whichever converter wrote them.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use lockgate_connector::{Error, Result};
use lockgate_log::Record;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::wire::WireDecoder;
use crate::{Registry, Side};

pub struct Printer {
    avro: WireDecoder,
}

impl Printer {
    pub fn new(registry: &Arc<Registry>, side: Side) -> Self {
        Self { avro: WireDecoder::new(registry.clone(), side, None) }
    }

    /// Appends one JSON value with no line break in it: Avro as plain JSON, JSON as it is stored,
    /// other text as a string, and the rest as `{"base64": ...}`. It fails only if the registry does.
    pub async fn print(&mut self, record: &Record, bytes: &Bytes, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        match self.avro.write_plain_json(record, bytes, out).await {
            Err(Error::Record(_)) => out.truncate(start),
            done => return done,
        }
        // Bytes with a zero in them, such as BSON, are text only by chance.
        match str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')) {
            // In valid JSON a raw line break can only be whitespace.
            Some(text) if serde_json::from_str::<IgnoredAny>(text).is_ok() => {
                out.extend(text.bytes().filter(|byte| !matches!(byte, b'\n' | b'\r')));
            }
            Some(text) => out.extend(json!(text).to_string().as_bytes()),
            None => out.extend(json!({"base64": BASE64_STANDARD.encode(bytes)}).to_string().as_bytes()),
        }
        Ok(())
    }
}
