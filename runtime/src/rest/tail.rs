//! `/topics/{topic}/records`: a topic's committed records, one JSON line each.
//! A contract version stands for its topic, or for what it makes of the topic beneath it.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use lockgate_connector::Error;
use lockgate_log::{ReadFrom, Reader, Record};
use lockgate_registry::Printer;
use lockgate_transforms::Contract;
use serde_json::json;
use utoipa_axum::routes;

use super::reply::{Query, Reply, error_body, flag};
use super::{Api, Routes};
use crate::config::scrub;
use crate::task::{LayerReader, version_id};
use crate::worker::{Refusal, suggestion};

const BUFFER_BYTES: usize = 2 << 20;
const POLL_WAIT: Duration = Duration::from_millis(100);

pub fn routes() -> Routes {
    Routes::new().routes(routes!(records))
}

struct Tail {
    topic: Arc<str>,
    reader: Box<dyn Reader>,
    /// For keys and for values.
    printers: [Printer; 2],
    /// What the records pass through, if it is a version without a topic that was asked for.
    layer: Option<LayerReader>,
    /// Ends the tail once the lines before it are sent.
    fault: Option<Refusal>,
    /// Where to stop in each partition.
    ends: Option<Vec<i64>>,
}

/// Stream a topic's records; after a fault, the last line is the error
#[utoipa::path(
    get, path = "/topics/{topic}/records",
    params(("from_start" = Option<bool>, Query), ("to_end" = Option<bool>, Query)),
    responses((status = 200, body = String, content_type = "application/x-ndjson"))
)]
async fn records(State(api): State<Api>, Path(topic): Path<String>, query: Query) -> Reply<impl IntoResponse> {
    let services = &api.worker.services;
    // The internal topics are not listed, and they hold secrets.
    let topics = services.log.topics().await?;
    let catalog = api.worker.catalog();
    let is_named = |contract: &&Arc<Contract>| {
        version_id(contract) == topic || (contract.topic() == topic && !topics.contains_key(&topic))
    };
    let contract = catalog.contracts.values().find(is_named);
    let topic = contract.map_or(topic, |contract| contract.read_topic().to_owned());
    let layer = contract.filter(|contract| !contract.materialize()).map(|contract| {
        let sink = catalog.configured().find(|connector| connector.uses(contract));
        LayerReader::new(contract, sink.map(|sink| &**sink), &services.registry)
    });
    if !topics.contains_key(&topic) {
        let hint = suggestion(&topic, topics.keys().map(String::as_str));
        return Err(Refusal::NotFound(format!("Topic {topic} not found{hint}")));
    }
    let ends: Vec<i64> = services.log.watermarks(&topic).await?.iter().map(|partition| partition.end).collect();
    let printers = api.worker.printers(&topic).await;
    let topic = Arc::<str>::from(topic);
    let start = |end| if flag(&query, "from_start") == Some(true) { ReadFrom::Start } else { ReadFrom::Offset(end) };
    let from: BTreeMap<_, _> =
        (0..).zip(&ends).map(|(partition, end)| ((topic.clone(), partition), start(*end))).collect();
    let tail = Tail {
        topic,
        reader: services.log.reader(&from, BUFFER_BYTES).await?,
        printers,
        layer,
        fault: None,
        ends: (flag(&query, "to_end") == Some(true)).then_some(ends),
    };
    // The status line is long gone when a fault comes, so a fault is the last line.
    let lines = futures_util::stream::unfold(Some(tail), async |tail| {
        let mut tail = tail.filter(|tail| !tail.is_at_end())?;
        Some(match tail.next_lines().await {
            Ok(lines) => (Ok::<_, std::convert::Infallible>(lines), Some(tail)),
            Err(fault) => {
                let line = format!("{}\n", error_body(StatusCode::INTERNAL_SERVER_ERROR, scrub(&fault.to_string())));
                (Ok(line.into_bytes()), None)
            }
        })
    });
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], axum::body::Body::from_stream(lines)))
}

/// The key and the value as JSON, unless a sink would get no record either.
async fn through_layer(reader: &mut LayerReader, record: &Record) -> Result<Option<[Vec<u8>; 2]>, Error> {
    match reader.read(record).await.map_err(|(_, error)| error)? {
        Ok(Some(layered)) => reader.layer.json(&layered).map(Some).map_err(|error| Error::Record(error.to_string())),
        Err(misfit) if !misfit.is_dead_letter() => Err(Error::Record(misfit.to_string())),
        _ => Ok(None),
    }
}

impl Tail {
    fn is_at_end(&self) -> bool {
        let positions = self.reader.positions();
        let position = |partition| positions.get(&(self.topic.clone(), partition)).copied().unwrap_or(0);
        self.fault.is_none()
            && self
                .ends
                .as_ref()
                .is_some_and(|ends| (0..).zip(ends).all(|(partition, end)| position(partition) >= *end))
    }

    async fn next_lines(&mut self) -> Reply<Vec<u8>> {
        self.fault.take().map_or(Ok(()), Err)?;
        let mut lines = Vec::new();
        for record in self.reader.poll(POLL_WAIT).await? {
            if self.ends.as_ref().is_none_or(|ends| record.offset < ends[record.partition as usize]) {
                let kept = lines.len();
                if let Err(fault) = self.write_line(&record, &mut lines).await {
                    lines.truncate(kept);
                    self.fault = Some(fault);
                    break;
                }
            }
        }
        Ok(lines)
    }

    async fn write_line(&mut self, record: &Record, out: &mut Vec<u8>) -> Reply<()> {
        const INFALLIBLE: &str = "writing to memory cannot fail";
        // A topic's name has nothing that JSON escapes.
        let Record { topic, partition, offset, .. } = record;
        let layered = match &mut self.layer {
            None => None,
            Some(reader) => match through_layer(reader, record).await {
                Ok(None) => return Ok(()),
                other => {
                    other.map_err(|error| error.context(format_args!("partition {partition}, offset {offset}")))?
                }
            },
        };
        write!(out, r#"{{"topic":"{topic}","partition":{partition},"offset":{offset}"#).expect(INFALLIBLE);
        let fields = [(r#","key":"#, &record.key), (r#","value":"#, &record.value)];
        for (side, ((field, bytes), printer)) in fields.into_iter().zip(&mut self.printers).enumerate() {
            out.extend_from_slice(field.as_bytes());
            match bytes {
                _ if let Some(json) = &layered => out.extend_from_slice(&json[side]),
                Some(bytes) => printer.print(record, bytes, out).await?,
                None => out.extend_from_slice(b"null"),
            }
        }
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let header =
            |(name, value): &(bytes::Bytes, Option<bytes::Bytes>)| (text(name), json!(value.as_deref().map(text)));
        let headers = serde_json::Value::Object(record.headers.iter().map(header).collect());
        writeln!(out, r#","headers":{headers}}}"#).expect(INFALLIBLE);
        Ok(())
    }
}
