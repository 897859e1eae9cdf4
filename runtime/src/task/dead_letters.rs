//! Writes a bad record to the dead-letter topic, with Kafka Connect's headers, and to the log if asked.

use std::sync::atomic::Ordering;

use lockgate_connector::{Error, Result};
use lockgate_log::RecordBuffer;

use super::Assignment;
use super::committer::Committer;
use super::relay::tags;
use crate::config::DeadLetterPolicy;

const MAX_CAUSE_BYTES: usize = 4096;
/// Of the headers that tell a letter's origin and cause. They come last, and `topic` is the first of them.
pub const CONTEXT_PREFIX: &str = "__connect.errors.";
/// On the letter for a misfit: the version's `name@version`.
pub const CONTRACT_HEADER: &[u8] = b"lockgate.contract";
/// Connect's name for the stage that a misfit belongs to.
pub const MISFIT_STAGE: &str = "TRANSFORMATION";

#[derive(Default)]
pub struct Letter<'a> {
    pub topic: &'a str,
    /// The partition and offset that a sink read it from.
    pub origin: Option<(i32, i64)>,
    pub timestamp_ms: Option<i64>,
    pub stage: &'a str,
    /// The class of the transform that failed. The other stages' are known.
    pub class: &'a str,
    pub cause: &'a str,
    /// The contract version that asks for this letter, whatever the connector tolerates.
    pub contract: Option<&'a str>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Vec<(&'a [u8], Option<&'a [u8]>)>,
}

pub struct DeadLetters<'a> {
    assignment: &'a Assignment,
    /// Known once the topic has been made, which the first letter does.
    max_record_bytes: Option<usize>,
}

impl<'a> DeadLetters<'a> {
    pub fn new(assignment: &'a Assignment) -> Self {
        // A relay's destination for dead letters says itself what it takes.
        let needs_no_topic = assignment.configured.relay().is_some_and(|relay| relay.dead_letters.is_some());
        Self { assignment, max_record_bytes: needs_no_topic.then_some(usize::MAX) }
    }

    /// Fails with `cause` if a bad record is to stop the task.
    pub fn policy(&self, cause: &str) -> Result<&'a DeadLetterPolicy> {
        let advice = "To send such records to the dead-letter topic instead, set errors.tolerance=all.";
        let stop = || Error::Fatal(format!("{}. {advice}", cause.trim_end_matches('.')));
        Some(&self.assignment.configured.dead_letters).filter(|policy| policy.takes_bad_records).ok_or_else(stop)
    }

    pub async fn add(&mut self, letter: Letter<'_>, committer: &Committer, records: &mut RecordBuffer) -> Result<()> {
        let policy = match letter.contract {
            Some(_) => &self.assignment.configured.dead_letters,
            None => self.policy(letter.cause)?,
        };
        let limit = match self.max_record_bytes {
            Some(limit) => limit,
            None => *self.max_record_bytes.insert(committer.prepare_log_topic(&policy.topic, &policy.spec).await?),
        };
        letter.headers.iter().for_each(|(name, value)| records.push_header(name, *value));
        if let Some(contract) = letter.contract {
            records.push_header(CONTRACT_HEADER, Some(contract.as_bytes()));
        }
        let (class, exception) = self.culprit(&letter);
        let cause = crate::config::scrub(letter.cause);
        let cause = &cause[..cause.floor_char_boundary(MAX_CAUSE_BYTES)];
        // A misfit's letter has nothing else to tell.
        if policy.context_headers || letter.contract.is_some() {
            let mut context = |name: &str, value: &str| {
                records.push_header(format!("{CONTEXT_PREFIX}{name}").as_bytes(), Some(value.as_bytes()))
            };
            context("topic", letter.topic);
            if let Some((partition, offset)) = letter.origin {
                context("partition", &partition.to_string());
                context("offset", &offset.to_string());
            }
            context("connector.name", &self.assignment.configured.name);
            context("task.id", &self.assignment.share.index.to_string());
            context("stage", letter.stage);
            context("class.name", class);
            context("exception.class.name", exception);
            context("exception.message", cause);
            context("exception.stacktrace", &format!("{exception}: {cause}\n"));
        }
        let (key, value) = (letter.key.map(|key| records.store(key)), letter.value.map(|value| records.store(value)));
        records.push(&policy.topic, None, key, value);
        records.set_tag(tags::DEAD_LETTER);
        if let Some(timestamp_ms) = letter.timestamp_ms {
            records.set_timestamp(timestamp_ms);
        }
        if let Some(size) = records.iter().next_back().map(|record| record.size()).filter(|size| *size > limit) {
            return Err(Error::Fatal(format!(
                "{}. Its dead letter has {size} bytes and {} takes {limit}: raise the topic's max.message.bytes",
                letter.cause, policy.topic
            )));
        }
        self.log(&letter, class, cause);
        self.assignment.monitor.dead_letters.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }

    /// The class that Connect would have been executing, and the kind of exception that it would have thrown.
    fn culprit<'l>(&'l self, letter: &Letter<'l>) -> (&'l str, &'static str) {
        let [key, value] = &self.assignment.configured.errors.converters;
        let class = match letter.stage {
            "TASK_PUT" => {
                return ("org.apache.kafka.connect.sink.SinkTask", "org.apache.kafka.connect.errors.ConnectException");
            }
            _ if !letter.class.is_empty() => letter.class,
            "KEY_CONVERTER" => key,
            "VALUE_CONVERTER" => value,
            _ => "org.apache.kafka.connect.transforms.Transformation",
        };
        (class, "org.apache.kafka.connect.errors.DataException")
    }

    /// In Connect's words, which alerts look for.
    fn log(&self, letter: &Letter<'_>, class: &str, cause: &str) {
        let Assignment { configured, share, .. } = self.assignment;
        if !configured.errors.logs {
            return;
        }
        let Letter { topic, stage, .. } = letter;
        let place = match letter.origin {
            _ if !configured.errors.logs_places => String::new(),
            Some((partition, offset)) => format!(
                ", where consumed record is {{topic='{topic}', partition={partition}, offset={offset}, timestamp={}}}",
                letter.timestamp_ms.unwrap_or(-1)
            ),
            None => format!(", where source record is = {{topic='{topic}'}}"),
        };
        let (name, task) = (&configured.name, share.index);
        tracing::error!(
            "Error encountered in task {name}-{task}. Executing stage '{stage}' with class '{class}'{place}. {cause}"
        );
    }
}
