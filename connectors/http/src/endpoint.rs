//! Makes a request of one record, and sends it.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use lockgate_connector::{SinkContext, SinkRecord};
use lockgate_messaging::names;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, Url};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::headers::{IDEMPOTENCY_KEY, KEY, TOMBSTONE, TOPIC, add_to_request, escaped};
use crate::options::Settings;
use crate::reply::{Failure, judge};

const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

pub struct Endpoint {
    pub settings: Arc<Settings>,
    pub client: Client,
    pub context: SinkContext,
}

impl Endpoint {
    /// The same each time that a record is read from the log or offered by a relay, and for no other record.
    fn identity_of(&self, record: &SinkRecord) -> Uuid {
        let SinkRecord { topic, partition, offset, timestamp_ms, .. } = record;
        let SinkContext { log_id, connector, share, .. } = &self.context;
        // The time tells a topic from an earlier one of its name.
        let mut place = format!("{log_id} {} {partition} {offset} {timestamp_ms}", topic.original);
        // Each task of a relay counts for itself.
        if *offset < 0 {
            place += &format!(" {} {connector}", share.index);
        }
        Uuid::from_slice(&Sha256::digest(place)[..16]).expect("it has the length")
    }

    pub async fn send(&self, record: &SinkRecord) -> Result<(), Failure> {
        let url = self.url_of(&record.topic.name).map_err(Failure::Refused)?;
        let headers = self.headers_of(record).map_err(Failure::Refused)?;
        let request = self.client.request(self.settings.method.clone(), url).headers(headers);
        judge(request.body(record.payload().cloned().unwrap_or_default()).send().await, &self.settings).await
    }

    fn url_of(&self, topic: &str) -> Result<Url, String> {
        let template = &self.settings.url;
        // No escape keeps dots from leading out of the path.
        if template.fixed().is_none() && topic.bytes().all(|byte| byte == b'.') {
            return Err(format!("its topic, `{topic}`, cannot be put in a URL"));
        }
        let topic = utf8_percent_encode(topic, IN_URL).to_string();
        template.fill(&topic).parse().map_err(|error| format!("its topic cannot be put in the URL: {error}"))
    }

    fn headers_of(&self, record: &SinkRecord) -> Result<HeaderMap, String> {
        let settings = &*self.settings;
        let id = record.header(names::ID).filter(|id| !id.is_empty());
        let id = id.map_or_else(|| escaped(self.identity_of(record).to_string().as_bytes()), escaped);
        let mut headers = settings.headers.clone();
        headers.entry(CONTENT_TYPE).or_insert_with(|| settings.content_type.clone());
        headers.insert(TOPIC, escaped(record.topic.name.as_bytes()));
        headers.extend(record.key_bytes().map(|key| (KEY, escaped(key))));
        if record.payload().is_none() {
            headers.insert(TOMBSTONE, HeaderValue::from_static("true"));
        }
        // The client would leave it out, which some servers refuse.
        if record.payload().is_none_or(|payload| payload.is_empty()) {
            headers.insert(reqwest::header::CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        if let Some(key) = &settings.signing_key {
            let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
            let signature = signature(key, id.as_bytes(), now, record.payload().map_or(&[], |payload| payload));
            headers.insert("webhook-id", id.clone());
            headers.insert("webhook-timestamp", now.into());
            headers.insert("webhook-signature", escaped(signature.as_bytes()));
        }
        headers.insert(IDEMPOTENCY_KEY, id);
        add_to_request(&mut headers, &record.headers, settings.passing, &settings.headers)?;
        Ok(headers)
    }
}

fn signature(key: &[u8], id: &[u8], seconds: u64, body: &[u8]) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("a key of any length will do");
    let mac = mac.chain_update(id).chain_update(format!(".{seconds}.")).chain_update(body);
    format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
}
