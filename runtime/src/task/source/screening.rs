//! Keeps from the publisher the messages that a link does not pass, and those that were delivered before.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use lockgate_connector::transform::{Header, HeaderValue};
use lockgate_connector::{Error, Event, Result};
use lockgate_messaging::names;
use lockgate_schemas::{Datum, Value};
use tokio::task::JoinSet;

use crate::config::SourceJob;
use crate::task::Assignment;
use crate::task::link::{Passage, last_header, set_sites};
use crate::task::seen::{Id, Seen, Sent, Sighting, id_of};

pub struct Screening<'a> {
    assignment: &'a Assignment,
    job: &'a SourceJob,
    seen: Option<(Arc<Seen>, JoinSet<()>)>,
}

pub enum Verdict {
    /// With the id to note, if it is written.
    Write(Option<Id>),
    LeaveOut,
    /// It is left out for a message of this id, whose fate it shares.
    Repeat(Id),
    /// It repeats a message that may still become a dead letter. Ask again once that is known.
    Undecided,
}

fn topic_of(event: &Event) -> Option<&str> {
    match event {
        Event::Message(message) => Some(&message.topic),
        Event::Record(record) => Some(&record.topic),
        _ => None,
    }
}

fn header<'a>(event: &'a Event, name: &str) -> Option<&'a [u8]> {
    match event {
        Event::Message(message) => last_header(&message.headers, name),
        Event::Record(record) => match &record.header(name)?.value {
            HeaderValue::Encoded(bytes, _) | HeaderValue::Typed(Datum { value: Value::Bytes(bytes), .. }) => {
                Some(bytes)
            }
            HeaderValue::Typed(datum) => datum.value.as_str().map(str::as_bytes),
        },
        _ => None,
    }
}

impl<'a> Screening<'a> {
    /// `None` if every message passes as it is.
    pub async fn open(assignment: &'a Assignment, job: &'a SourceJob) -> Result<Option<Self>> {
        let Assignment { services, configured, .. } = assignment;
        let seen = match configured.deduplication {
            Some(limits) => Some(Seen::open(&services.log, &configured.name, limits).await?),
            None => None,
        };
        Ok((seen.is_some() || configured.link.is_some()).then_some(Self { assignment, job, seen }))
    }

    pub fn sent(&self) -> Option<Sent> {
        self.seen.as_ref().map(|(seen, _)| Sent::new(seen))
    }

    /// Adds the far site to a message that is to be written.
    pub fn screen(&self, event: &mut Event) -> Result<Verdict> {
        let Assignment { configured, monitor, .. } = self.assignment;
        let Some(topic) = topic_of(event) else { return Ok(Verdict::Write(None)) };
        let sites = match configured.link.as_ref().map(|link| link.passage(topic, |name| header(event, name))) {
            None => None,
            Some(Passage::Open(sites)) => sites,
            Some(Passage::Closed(_)) if self.job.connector.reads_copies() => {
                monitor.left_out.fetch_add(1, Ordering::Relaxed);
                return Ok(Verdict::LeaveOut);
            }
            Some(Passage::Closed(why)) => {
                // Only a message's dead letter has its payload.
                let kind = if matches!(event, Event::Message(_)) { Error::Record } else { Error::Fatal };
                return Err(kind(format!(
                    "a message of {topic} cannot cross the link, and is no copy to leave out: {why}"
                )));
            }
        };
        let mut id = None;
        if let Some((seen, _)) = &self.seen
            && let Some(given) = header(event, names::ID).filter(|id| !id.is_empty())
        {
            // In the log the first commits no later than this one. Without dead letters it arrives, or both come again.
            let may_be_refused = self.job.relay.is_some() && configured.dead_letters.takes_bad_records;
            let own = *id.insert(id_of(topic, header(event, names::ROUTING_KEY).unwrap_or_default(), given));
            match seen.look_up(&own) {
                Sighting::New => {}
                Sighting::UnderWay if may_be_refused => return Ok(Verdict::Undecided),
                Sighting::UnderWay | Sighting::Delivered => {
                    monitor.duplicates.fetch_add(1, Ordering::Relaxed);
                    return Ok(Verdict::Repeat(own));
                }
            }
        }
        match (event, sites) {
            (Event::Message(message), Some(sites)) => set_sites(&mut message.headers, sites),
            (Event::Record(record), Some(sites)) => {
                let read = |bytes: &bytes::Bytes| {
                    Ok(Datum { schema: None, value: Value::text(&*String::from_utf8_lossy(bytes)) })
                };
                record.headers.retain(|header| header.name != names::SITES);
                record.headers.push(Header { name: names::SITES.into(), value: HeaderValue::Encoded(sites, read) });
            }
            _ => {}
        }
        Ok(Verdict::Write(id))
    }
}
