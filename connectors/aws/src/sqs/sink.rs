//! `SqsSink`.

use aws_config::SdkConfig;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::primitives::Blob;
use aws_sdk_sqs::types::{MessageAttributeValue, SendMessageBatchRequestEntry};
use lockgate_connector::{Connector, Kind, OptionSpec, Options, Plugin, Result, Role, async_trait};
use lockgate_messaging::Template;

use super::{DECLARE, Missing, NAME_RULE, fault_of, is_queue, shown};
use crate::attributes::Attribute;
use crate::entry::{Entry, Target};
use crate::fault::Fault;
use crate::sink::{self, Answer, Service};

const MAX_BYTES: usize = 1 << 20;

pub fn plugin() -> Plugin {
    let queue = OptionSpec::new("queue", Kind::Text, "A queue's name or URL. `${topic}` stands for a record's topic.");
    let options = sink::options(&[queue.default(Template::SAME_AS_TOPIC), DECLARE]);
    Plugin { class: "SqsSink", role: Role::Sink, options, configure }
}

fn configure(options: &Options) -> Connector {
    let queue = Template::read(options, "queue");
    if !is_queue(&queue.fill("t")) {
        options.reject("queue", format!("is neither a name nor a URL: {NAME_RULE}"));
    }
    sink::configure::<Sqs>(options, queue, Missing::given(options.flag(DECLARE.name)))
}

struct Sqs {
    client: Client,
    missing: Missing,
}

fn value_of(attribute: &Attribute) -> (String, MessageAttributeValue) {
    let (text, bytes) = attribute.split();
    let value = MessageAttributeValue::builder().data_type(&attribute.data_type);
    let value = value.set_string_value(text).set_binary_value(bytes.map(Blob::new));
    (attribute.name.clone(), value.build().expect("it has a data type"))
}

fn entry_of((place, entry): (usize, &&Entry)) -> SendMessageBatchRequestEntry {
    SendMessageBatchRequestEntry::builder()
        .id(place.to_string())
        .message_body(&entry.body)
        .set_message_attributes((!entry.attributes.is_empty()).then(|| entry.attributes.iter().map(value_of).collect()))
        .set_message_group_id(entry.group.clone())
        .set_message_deduplication_id(entry.deduplication_id.clone())
        .build()
        .expect("it has an id and a body")
}

#[async_trait]
impl Service for Sqs {
    type Settings = Missing;

    fn new(config: &SdkConfig, missing: Missing) -> Self {
        Self { client: Client::new(config), missing }
    }

    async fn find(&self, name: &str) -> Result<Target> {
        let queue = super::find(&self.client, name, self.missing).await?;
        let max_bytes = queue.max_bytes.unwrap_or(MAX_BYTES);
        Ok(Target { shown: shown(name), address: queue.url, max_bytes, max_request_bytes: MAX_BYTES })
    }

    async fn check(&self, name: &str) -> Result<()> {
        super::check(&self.client, name, self.missing).await
    }

    async fn send(&self, target: &Target, entries: &[&Entry]) -> Result<Answer, Fault> {
        let entries = entries.iter().enumerate().map(entry_of).collect();
        let output =
            self.client.send_message_batch().queue_url(&target.address).set_entries(Some(entries)).send().await?;
        let sent = output.successful.into_iter().map(|entry| (entry.id, Ok(())));
        Ok(sent.chain(output.failed.iter().map(|entry| (entry.id.clone(), Err(fault_of(entry))))).collect())
    }
}
