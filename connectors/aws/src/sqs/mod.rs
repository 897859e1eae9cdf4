//! Finding and making queues, for the source and the sink.

pub mod sink;
pub mod source;

use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::{BatchResultErrorEntry, QueueAttributeName as Name};
use lockgate_connector::{Error, Kind, OptionSpec, Result};

use crate::connection::is_plain_url;
use crate::fault::Fault;

const MAX_NAME_BYTES: usize = 80;
/// The longest that SQS allows. By default it discards a message after four days.
const RETENTION_SECONDS: u32 = 14 * 24 * 3600;

const DECLARE: OptionSpec =
    OptionSpec::new("declare", Kind::Bool, "Make missing queues; FIFO ones if the name ends in `.fifo`.")
        .default("false");
const NAME_RULE: &str = "a queue's name has up to 80 letters, digits, - and _, and may end in .fifo";

pub fn is_name(name: &str, max_bytes: usize) -> bool {
    let stem = name.strip_suffix(".fifo").unwrap_or(name);
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    name.len() <= max_bytes && !stem.is_empty() && stem.bytes().all(is_allowed)
}

/// A queue is given by its name or its URL. The URL is only a parameter of requests, and never where they go.
fn short_name(queue: &str) -> &str {
    queue.rsplit('/').next().unwrap_or_default()
}

fn is_queue(queue: &str) -> bool {
    is_name(short_name(queue), MAX_NAME_BYTES) && (!queue.contains('/') || is_plain_url(queue))
}

fn shown(queue: &str) -> String {
    format!("SQS queue {}", short_name(queue))
}

fn fault_of(entry: &BatchResultErrorEntry) -> Fault {
    Fault::new(&entry.code, entry.message(), entry.sender_fault)
}

/// What becomes of a queue that does not exist.
#[derive(Clone, Copy)]
enum Missing {
    Refuse,
    Make,
}

impl Missing {
    fn given(declare: bool) -> Self {
        if declare { Self::Make } else { Self::Refuse }
    }
}

struct Queue {
    url: String,
    max_bytes: Option<usize>,
    /// Waiting, delayed or in flight.
    messages: u64,
}

async fn look_up(client: &Client, queue: &str) -> Result<Queue, Fault> {
    let counts = [
        Name::ApproximateNumberOfMessages,
        Name::ApproximateNumberOfMessagesNotVisible,
        Name::ApproximateNumberOfMessagesDelayed,
    ];
    let url = match queue.contains('/') {
        true => queue.to_owned(),
        false => client.get_queue_url().queue_name(queue).send().await?.queue_url.unwrap_or_default(),
    };
    let request = client.get_queue_attributes().queue_url(&url).set_attribute_names(Some(counts.to_vec()));
    let attributes = request.attribute_names(Name::MaximumMessageSize).send().await?.attributes.unwrap_or_default();
    let number = |name: &Name| attributes.get(name)?.parse::<u64>().ok();
    let max_bytes = number(&Name::MaximumMessageSize).map(|size| size as usize);
    Ok(Queue { url, max_bytes, messages: counts.iter().filter_map(number).sum() })
}

async fn make(client: &Client, name: &str) -> Result<Queue, Fault> {
    let mut request = client.create_queue().queue_name(name);
    if name.ends_with(".fifo") {
        request = request.attributes(Name::FifoQueue, "true");
    }
    let made = request.attributes(Name::MessageRetentionPeriod, RETENTION_SECONDS.to_string()).send().await?;
    Ok(Queue { url: made.queue_url.unwrap_or_default(), max_bytes: None, messages: 0 })
}

/// [`Error::Record`] if there is no such queue.
async fn find(client: &Client, queue: &str, missing: Missing) -> Result<Queue> {
    if !is_queue(queue) {
        return Err(Error::Record(format!(
            "{queue} cannot be an SQS queue: {NAME_RULE}; set queue, or rename the topic"
        )));
    }
    let shown = shown(queue);
    match (look_up(client, queue).await, missing) {
        (Err(fault), _) if !fault.is_missing() => Err(fault.error(&format!("looking up {shown}"))),
        (Err(_), _) if queue.contains('/') => Err(Error::Fatal(format!("{shown} does not exist at that URL; make it"))),
        (Err(_), Missing::Refuse) => {
            Err(Error::Record(format!("{shown} does not exist; make it, or set declare=true")))
        }
        (Err(_), Missing::Make) => make(client, queue).await.map_err(|fault| fault.error(&format!("making {shown}"))),
        (Ok(found), _) => Ok(found),
    }
}

/// Changes nothing.
async fn check(client: &Client, queue: &str, missing: Missing) -> Result<()> {
    match (find(client, queue, Missing::Refuse).await, missing) {
        (Ok(_), _) | (Err(Error::Record(_)), Missing::Make) => Ok(()),
        (Err(error), _) => Err(error),
    }
}
