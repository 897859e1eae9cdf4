//! Reads Confluent's wire format, and tries our schemas in the original's subjects.

use std::collections::HashMap;

use bytes::Bytes;
use lockgate_schemas::AvroSchema;
use lockgate_schemas::avro::Decoder;
use lockgate_tests::Rest;
use serde_json::{Value, json};

use crate::topics::ORIGINALS;

pub struct Registry<'a> {
    rest: &'a Rest,
    /// By id. A schema is taken out for the first record that has it, since comparing it once is enough.
    schemas: HashMap<u32, (Option<Value>, Decoder)>,
}

impl<'a> Registry<'a> {
    pub fn new(rest: &'a Rest) -> Self {
        Self { rest, schemas: HashMap::new() }
    }

    /// In the form that the JSON converter gives a message with its schema. `None` if it is not Avro.
    pub async fn decode(&mut self, message: Option<&[u8]>) -> Option<Value> {
        let (id, payload) = message?.strip_prefix(&[0])?.split_first_chunk()?;
        let id = u32::from_be_bytes(*id);
        if !self.schemas.contains_key(&id) {
            let reply = self.rest.get(&format!("/schemas/ids/{id}")).await;
            let text = reply.body["schema"].as_str()?;
            let decoder = Decoder::new(&AvroSchema::parse(text).expect("a registered schema is valid"));
            self.schemas.insert(id, (serde_json::from_str(text).ok(), decoder));
        }
        let ((schema, decoder), mut text) = (self.schemas.get_mut(&id)?, Vec::new());
        decoder.to_plain_json(&Bytes::copy_from_slice(payload), &mut text).expect("a record fits its schema");
        Some(json!({"schema": schema.take(), "payload": serde_json::from_slice::<Value>(&text).expect("JSON")}))
    }

    /// Registers the latest schemas of our `topic` after the original's. The error is the registry's refusal.
    pub async fn succeed_original(&self, topic: &str) -> Result<(), String> {
        for part in ["key", "value"] {
            let ours = self.rest.get(&format!("/subjects/{topic}-{part}/versions/latest")).await;
            if ours.status == 200 {
                let subject = format!("/subjects/{ORIGINALS}{topic}-{part}/versions");
                let reply = self.rest.post(&subject, json!({"schema": ours.body["schema"]})).await;
                if reply.status != 200 {
                    return Err(format!("{topic}-{part} does not follow the original's: {}", reply.body["message"]));
                }
            }
        }
        Ok(())
    }
}
