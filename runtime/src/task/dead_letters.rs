//! Writes a bad record to the dead-letter topic, with Kafka Connect's headers.

use std::sync::atomic::Ordering;

use lockgate_connector::{Error, Result};
use lockgate_log::RecordBuffer;

use super::Assignment;
use super::committer::Committer;
use crate::config::DeadLetterPolicy;

const MAX_CAUSE_BYTES: usize = 4096;
/// On the letter for a misfit: the version's `name@version`.
pub const CONTRACT_HEADER: &[u8] = b"lockgate.contract";
/// Connect's name for the stage that a misfit belongs to.
pub const MISFIT_STAGE: &str = "TRANSFORMATION";

#[derive(Default)]
pub struct Letter<'a> {
    pub topic: &'a str,
    /// The partition and offset that a sink read it from.
    pub origin: Option<(i32, i64)>,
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
        Self { assignment, max_record_bytes: None }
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
            None => *self.max_record_bytes.insert(committer.prepare_topic(&policy.topic, &policy.spec).await?),
        };
        letter.headers.iter().for_each(|(name, value)| records.push_header(name, *value));
        if let Some(contract) = letter.contract {
            records.push_header(CONTRACT_HEADER, Some(contract.as_bytes()));
        }
        // A misfit's letter has nothing else to tell.
        if policy.context_headers || letter.contract.is_some() {
            let mut context = |name: &str, value: &str| {
                records.push_header(format!("__connect.errors.{name}").as_bytes(), Some(value.as_bytes()))
            };
            context("topic", letter.topic);
            if let Some((partition, offset)) = letter.origin {
                context("partition", &partition.to_string());
                context("offset", &offset.to_string());
            }
            context("connector.name", &self.assignment.configured.name);
            context("task.id", "0");
            context("stage", letter.stage);
            context("class.name", letter.class);
            let cause = crate::config::scrub(letter.cause);
            context("exception.message", &cause[..cause.floor_char_boundary(MAX_CAUSE_BYTES)]);
        }
        let (key, value) = (letter.key.map(|key| records.store(key)), letter.value.map(|value| records.store(value)));
        records.push(&policy.topic, None, key, value);
        if let Some(size) = records.iter().next_back().map(|record| record.size()).filter(|size| *size > limit) {
            return Err(Error::Fatal(format!(
                "{}. Its dead letter has {size} bytes and {} takes {limit}: raise the topic's max.message.bytes",
                letter.cause, policy.topic
            )));
        }
        self.assignment.monitor.dead_letters.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }
}
