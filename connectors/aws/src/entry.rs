//! A record as one entry of a batch request, alike for SQS and SNS.

use std::sync::Arc;

use lockgate_connector::SinkRecord;
use lockgate_messaging::{Metadata, names};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::attributes::{self, Attribute};
use crate::body::Encoding;

const MAX_GROUP_BYTES: usize = 128;

/// A queue or a topic.
#[derive(Debug)]
pub struct Target {
    /// In words, such as "SQS queue orders".
    pub shown: String,
    /// Its URL or ARN.
    pub address: String,
    /// Of a message, with its attributes.
    pub max_bytes: usize,
    /// Of all the messages of a request.
    pub max_request_bytes: usize,
}

pub struct Entry {
    /// The record's, in its batch.
    pub index: usize,
    pub target: Arc<Target>,
    pub body: String,
    pub attributes: Vec<Attribute>,
    pub subject: Option<String>,
    /// For a FIFO target, as is the next.
    pub group: Option<String>,
    pub deduplication_id: Option<String>,
    pub size: usize,
}

fn digest(parts: &[&[u8]]) -> String {
    let add = |hash: Sha256, part: &&[u8]| hash.chain_update((part.len() as u64).to_be_bytes()).chain_update(part);
    hex::encode(parts.iter().fold(Sha256::new(), add).finalize())
}

/// Records without a key keep the order of their topic.
fn group_of(record: &SinkRecord) -> String {
    let name = record.key_bytes().map_or(record.topic.original.as_bytes(), |key| key);
    match (1..=MAX_GROUP_BYTES).contains(&name.len()) && name.iter().all(u8::is_ascii_graphic) {
        true => String::from_utf8_lossy(name).into_owned(),
        false => digest(&[name]),
    }
}

/// The same each time that a message is sent. A second message under the same id is dropped without a word, and
/// producers do reuse message ids. So a place in the log counts before an id, and all that a message holds counts too.
fn deduplication_id(record: &SinkRecord, id: Option<&str>, log_id: &str, group: &str, body: &str) -> String {
    let identity = match id.filter(|id| !id.is_empty()) {
        _ if record.offset >= 0 => {
            format!("log {log_id} {} {} {}", record.partition, record.offset, record.timestamp_ms)
        }
        Some(id) => format!("id {id}"),
        None => return Uuid::new_v4().to_string(),
    };
    let mut parts = [&identity, &*record.topic.original, group, body].map(str::as_bytes).to_vec();
    // A source may work out the expiry anew for each delivery.
    let headers = record.headers.iter().filter(|(name, _)| name != names::EXPIRES);
    parts.extend(headers.flat_map(|(name, value)| [&name[..], value.as_deref().unwrap_or_default()]));
    digest(&parts)
}

pub struct Writer {
    pub encoding: Encoding,
    pub log_id: String,
}

impl Writer {
    /// Fails with why the record can never be sent.
    pub fn entry(
        &self,
        index: usize,
        record: &SinkRecord,
        metadata: Metadata,
        target: Arc<Target>,
    ) -> Result<Entry, String> {
        let (body, form) =
            self.encoding.encode(record.payload()).map_err(|cause| format!("{}: {cause}", target.shown))?;
        let group = target.address.ends_with(".fifo").then(|| group_of(record));
        let deduplication_id =
            group.as_ref().map(|group| deduplication_id(record, metadata.id.as_deref(), &self.log_id, group, &body));
        let key = record.key_bytes().filter(|key| group.as_ref().is_none_or(|group| group.as_bytes() != &key[..]));
        let subject = metadata.subject.clone();
        let attributes = attributes::write(key, metadata, form);
        let size = body.len() + attributes.iter().map(Attribute::size).sum::<usize>();
        if size > target.max_bytes {
            return Err(format!(
                "the message has {size} bytes with its attributes, and {} takes {}; raise its MaximumMessageSize \
                 (to at most 1 MiB), or send less",
                target.shown, target.max_bytes
            ));
        }
        Ok(Entry { index, target, body, attributes, subject, group, deduplication_id, size })
    }
}
