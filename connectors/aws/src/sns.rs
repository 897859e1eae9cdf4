//! `SnsSink`.

use aws_config::SdkConfig;
use aws_sdk_sns::Client;
use aws_sdk_sns::primitives::Blob;
use aws_sdk_sns::types::{MessageAttributeValue, PublishBatchRequestEntry};
use lockgate_connector::{Connector, Error, Kind, OptionSpec, Options, Plugin, Result, Role, async_trait};
use lockgate_messaging::Template;

use crate::attributes::Attribute;
use crate::entry::{Entry, Target};
use crate::fault::Fault;
use crate::sink::{self, Answer, Service};

const DEFAULT_MAX_BYTES: usize = 256 << 10;
const MAX_SUBJECT_BYTES: usize = 99;
const MAX_NAME_BYTES: usize = 256;

pub fn plugin() -> Plugin {
    let own = [
        OptionSpec::new("topic.arn", Kind::Text, "The SNS topic. `${topic}` in it stands for a record's topic.")
            .required(),
        OptionSpec::new(
            "unroutable",
            Kind::Choice(&["refuse", "drop"]),
            "What becomes of a message for a topic that has no confirmed subscription, and would discard it.",
        )
        .default("refuse"),
    ];
    Plugin { class: "SnsSink", role: Role::Sink, options: sink::options(&own), configure }
}

fn configure(options: &Options) -> Connector {
    let arn = Template::read(options, "topic.arn");
    if options.is_set("topic.arn") && name_in(&arn.fill("topic")).is_none() {
        options.reject("topic.arn", "is not the ARN of a topic, such as arn:aws:sns:eu-west-1:123456789012:orders");
    }
    sink::configure::<Sns>(options, arn, options.text("unroutable") == "drop")
}

fn name_in(arn: &str) -> Option<&str> {
    let ["arn", _, "sns", _, _, name] = arn.split(':').collect::<Vec<_>>()[..] else { return None };
    crate::sqs::is_name(name, MAX_NAME_BYTES).then_some(name)
}

struct Sns {
    client: Client,
    drops_unroutable: bool,
}

impl Sns {
    /// `None` if it does not exist.
    async fn max_bytes(&self, arn: &str) -> Result<Option<usize>, Fault> {
        let attributes = match self.client.get_topic_attributes().topic_arn(arn).send().await.map_err(Fault::from) {
            Ok(output) => output.attributes.unwrap_or_default(),
            Err(fault) if fault.is_missing() => return Ok(None),
            Err(fault) => return Err(fault),
        };
        Ok(Some(attributes.get("MaximumMessageSize").and_then(|size| size.parse().ok()).unwrap_or(DEFAULT_MAX_BYTES)))
    }

    async fn has_subscription(&self, arn: &str) -> Result<bool, Fault> {
        let mut all = self.client.list_subscriptions_by_topic().topic_arn(arn).into_paginator().items().send();
        while let Some(subscription) = all.try_next().await? {
            // One that awaits confirmation has words in place of its ARN.
            if subscription.subscription_arn().is_some_and(|arn| arn.starts_with("arn:")) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn value_of(attribute: &Attribute) -> (String, MessageAttributeValue) {
    let (text, bytes) = attribute.split();
    let value = MessageAttributeValue::builder().data_type(&attribute.data_type);
    let value = value.set_string_value(text).set_binary_value(bytes.map(Blob::new));
    (attribute.name.clone(), value.build().expect("it has a data type"))
}

fn entry_of((place, entry): (usize, &&Entry)) -> PublishBatchRequestEntry {
    // It is among the attributes in any case.
    let fits = |subject: &String| {
        (1..=MAX_SUBJECT_BYTES).contains(&subject.len())
            && !subject.starts_with(' ')
            && subject.bytes().all(|byte| (b' '..=b'~').contains(&byte))
    };
    PublishBatchRequestEntry::builder()
        .id(place.to_string())
        .message(&entry.body)
        .set_subject(entry.subject.clone().filter(fits))
        .set_message_attributes((!entry.attributes.is_empty()).then(|| entry.attributes.iter().map(value_of).collect()))
        .set_message_group_id(entry.group.clone())
        .set_message_deduplication_id(entry.deduplication_id.clone())
        .build()
        .expect("it has an id and a message")
}

#[async_trait]
impl Service for Sns {
    type Settings = bool;

    fn new(config: &SdkConfig, drops_unroutable: bool) -> Self {
        Self { client: Client::new(config), drops_unroutable }
    }

    async fn find(&self, arn: &str) -> Result<Target> {
        let Some(name) = name_in(arn) else {
            let rule = "its name may have only letters, digits, - and _; rename the record's topic";
            return Err(Error::Record(format!("{arn} cannot be an SNS topic: {rule}")));
        };
        let shown = format!("SNS topic {name}");
        let error = |fault: Fault| fault.error(&format!("looking up {shown}"));
        let Some(max_bytes) = self.max_bytes(arn).await.map_err(error)? else {
            return Err(Error::Record(format!("{shown} does not exist; make it")));
        };
        if !self.drops_unroutable && !self.has_subscription(arn).await.map_err(error)? {
            let way_out = "subscribe to it, or set unroutable=drop";
            return Err(Error::Record(format!("{shown} has no subscription, and would discard messages; {way_out}")));
        }
        Ok(Target { shown, address: arn.to_owned(), max_bytes, max_request_bytes: max_bytes })
    }

    async fn check(&self, arn: &str) -> Result<()> {
        self.find(arn).await.map(drop)
    }

    async fn send(&self, target: &Target, entries: &[&Entry]) -> Result<Answer, Fault> {
        let entries = entries.iter().enumerate().map(entry_of).collect();
        let request = self.client.publish_batch().topic_arn(&target.address);
        let output = request.set_publish_batch_request_entries(Some(entries)).send().await?;
        let sent = output.successful().iter().map(|it| (it.id().unwrap_or_default().to_owned(), Ok(())));
        let failed = output.failed().iter();
        Ok(sent
            .chain(failed.map(|it| (it.id.clone(), Err(Fault::new(&it.code, it.message(), it.sender_fault)))))
            .collect())
    }
}
