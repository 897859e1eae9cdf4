//! `/topics/{topic}/consumers`. In a cluster, the leader answers all but the lists.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use lockgate_log::{Search, check_topic_name};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::Desk;
use super::consumer::{Consumer, topic_id};
use super::forms::pulled;
use crate::rest::forms;
use crate::rest::reply::{Body, Query, Reply};
use crate::worker::Refusal;

const MAX_CONSUMERS: usize = 256;
const MAX_PULLED: u64 = 10_000;
const MAX_WAIT_SECONDS: u64 = 60;
const MAX_LEASE_SECONDS: u64 = 3600;
/// A waiting pull lets acknowledgements and other pulls have their turn this often.
const TURN: Duration = Duration::from_millis(250);
const PAUSE: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_secs(5);

type Named = Path<(String, String)>;

/// List the consumers that pull
#[utoipa::path(get, path = "/consumers", responses((status = 200, body = [forms::Consumer])))]
pub async fn list_all(State(desk): State<Arc<Desk>>) -> Reply {
    listed(&desk, None).await
}

/// List the consumers that pull from a topic
#[utoipa::path(get, path = "/topics/{topic}/consumers", responses((status = 200, body = [forms::Consumer])))]
pub async fn list(State(desk): State<Arc<Desk>>, Path(topic): Path<String>) -> Reply {
    listed(&desk, Some(&topic)).await
}

async fn listed(desk: &Desk, topic: Option<&str>) -> Reply {
    let (log, mut entries) = (&*desk.worker.services.log, Vec::new());
    for consumer in Consumer::all(log).await?.iter().filter(|it| topic.is_none_or(|topic| *it.topic == *topic)) {
        let place = consumer.place(log).await?;
        let search = Search::open(log, &consumer.topic, PATIENCE).await?;
        let lag = search.count_from(&search.places_of(&place)).await;
        entries.push(json!({"topic": consumer.topic, "name": consumer.name, "lag": lag}));
    }
    Ok(Json(entries.into()))
}

/// Create a consumer, at the `start` or the `end`
///
/// It may be repeated. After a call that broke off, the consumer may read from the start.
#[utoipa::path(
    put, path = "/topics/{topic}/consumers/{name}", params(("from" = Option<String>, Query)),
    responses((status = 200), (status = 201))
)]
pub async fn create(State(desk): State<Arc<Desk>>, Path((topic, name)): Named, query: Query) -> Reply<StatusCode> {
    only(&query, &["from"])?;
    let from_end = match query.get("from").map(String::as_str) {
        None | Some("start") => false,
        Some("end") => true,
        Some(_) => return Err(Refusal::Invalid("from must be start or end".to_owned())),
    };
    check_topic_name(&name).map_err(|cause| Refusal::Invalid(format!("A consumer is named like a topic: {cause}")))?;
    desk.open_topic(&topic).await?;
    let (log, _control) = (&*desk.worker.services.log, desk.worker.control().await);
    let known = Consumer::find(log, &topic, &name).await?;
    if known.is_none() && Consumer::all(log).await?.len() >= MAX_CONSUMERS {
        return Err(Refusal::Conflict(format!("There are {MAX_CONSUMERS} consumers, which is the most; delete one")));
    }
    let (id, topic_id) = (uuid::Uuid::new_v4().simple().to_string(), topic_id(log, &topic).await?);
    let consumer = known.clone().unwrap_or(Consumer { topic: topic.into(), name, id, topic_id });
    if known.is_none() {
        log.delete_group_offsets(&consumer.group(log)).await?;
    }
    consumer.save(log).await?;
    // Kafka forgets the place of a group that was idle for long, and the end would then skip what has come since.
    if known.is_none() {
        let marks = (0..).zip(log.watermarks(&consumer.topic).await?);
        let place =
            marks.map(|(n, marks)| ((consumer.topic.clone(), n), if from_end { marks.end } else { marks.start }));
        consumer.advance(log, place.collect()).await?;
    }
    Ok(if known.is_some() { StatusCode::OK } else { StatusCode::CREATED })
}

/// Delete a consumer
#[utoipa::path(delete, path = "/topics/{topic}/consumers/{name}", responses((status = 204)))]
pub async fn remove(State(desk): State<Arc<Desk>>, Path((topic, name)): Named) -> Reply<StatusCode> {
    let (log, _control) = (&*desk.worker.services.log, desk.worker.control().await);
    Consumer::named(log, &topic, &name).await?.remove(log).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Get the messages that a consumer has not acknowledged
#[utoipa::path(
    post, path = "/topics/{topic}/consumers/{name}/pull",
    params(("max" = Option<u32>, Query), ("wait" = Option<u32>, Query), ("lease" = Option<u32>, Query)),
    responses((status = 200, body = forms::Pulled))
)]
pub async fn pull(State(desk): State<Arc<Desk>>, Path((topic, name)): Named, query: Query) -> Reply {
    only(&query, &["max", "wait", "lease"])?;
    let most = number(&query, "max", 1, MAX_PULLED)?.unwrap_or(100) as usize;
    let wait = Duration::from_secs(number(&query, "wait", 0, MAX_WAIT_SECONDS)?.unwrap_or(0));
    let lease = number(&query, "lease", 1, MAX_LEASE_SECONDS)?.map(Duration::from_secs);
    let (log, deadline) = (&*desk.worker.services.log, Instant::now() + wait);
    loop {
        let consumer = Consumer::named(log, &topic, &name).await?;
        let mut reading = desk.readings.of(&consumer).lock_owned().await;
        if reading.is_leased() {
            drop(reading);
            sleep(PAUSE).await;
        } else {
            let turn = deadline.saturating_duration_since(Instant::now()).clamp(PAUSE, TURN);
            let messages = reading.next(log, &consumer, most, turn).await?;
            if let Some((_, end)) = messages.last() {
                reading.lease = lease.map(|lease| (Instant::now() + lease, end.clone()));
                let shown = messages.iter().map(|(record, passed)| pulled(record, &consumer.receipt(passed)));
                return Ok(Json(json!({"messages": Value::from_iter(shown), "receipt": consumer.receipt(end)})));
            }
            // A reader of Kafka takes a while to start, and no messages should mean that none are waiting.
            if (deadline..deadline + PATIENCE).contains(&Instant::now()) && reading.is_behind(log, &topic).await? {
                continue;
            }
        }
        if Instant::now() >= deadline {
            return Ok(Json(json!({"messages": [], "receipt": null})));
        }
    }
}

/// Acknowledge all messages up to a receipt
#[utoipa::path(
    post, path = "/topics/{topic}/consumers/{name}/ack", request_body = forms::Acknowledgement,
    responses((status = 204))
)]
pub async fn acknowledge(
    State(desk): State<Arc<Desk>>,
    Path((topic, name)): Named,
    Body(body): Body,
) -> Reply<StatusCode> {
    let log = &*desk.worker.services.log;
    let consumer = Consumer::named(log, &topic, &name).await?;
    let foreign = || Refusal::Invalid(format!(r#"The body must be {{"receipt": "…"}}, from a pull by this {name}"#));
    let offsets = body["receipt"].as_str().and_then(|receipt| consumer.offsets_in(receipt)).ok_or_else(foreign)?;
    let marks = log.watermarks(&topic).await?;
    let exists = |partition: i32, offset| marks.get(partition as usize).is_some_and(|it| (0..=it.end).contains(offset));
    if !offsets.iter().all(|((_, partition), offset)| exists(*partition, offset)) {
        return Err(foreign());
    }
    let mut reading = desk.readings.of(&consumer).lock_owned().await;
    let ends_lease = reading.lease.as_ref().is_some_and(|(_, end)| *end == offsets);
    consumer.advance(log, offsets).await?;
    reading.lease.take_if(|_| ends_lease);
    Ok(StatusCode::NO_CONTENT)
}

fn only(query: &HashMap<String, String>, known: &[&str]) -> Reply<()> {
    match query.keys().find(|name| !known.contains(&name.as_str())) {
        Some(name) => Err(Refusal::Invalid(format!("There is no parameter {name}, only {}", known.join(", ")))),
        None => Ok(()),
    }
}

fn number(query: &Query, name: &str, least: u64, most: u64) -> Reply<Option<u64>> {
    let invalid = || Refusal::Invalid(format!("{name} must be a whole number from {least} to {most}"));
    let read = |text: &String| text.parse().ok().filter(|number| (least..=most).contains(number)).ok_or_else(invalid);
    query.get(name).map(read).transpose()
}
