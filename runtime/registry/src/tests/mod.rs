//! What the end-to-end tests cannot stage: a store that fails, and a registry that misbehaves.

mod converters;
mod flaky_log;
mod import;
mod outside;
mod refusals;
mod store;
mod versions;

use std::sync::Arc;

use axum::Router;
use bytes::Bytes;
use lockgate_connector::{Config, Options, Problem};
use lockgate_log::Record;
use lockgate_schemas::Datum;
use lockgate_schemas::avro::AvroSchema;
use reqwest::Method;
use serde_json::Value as Json;
use tokio::net::TcpListener;

use self::flaky_log::FlakyLog;
use crate::{Converter, Decoder, Registry, Side, converter_options};

fn config(pairs: &[(&str, &str)]) -> Config {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

async fn open(log: &Arc<FlakyLog>, worker: &[(&str, &str)]) -> Arc<Registry> {
    Registry::open(log.clone(), &config(worker)).await.unwrap()
}

/// A value converter on an empty log.
async fn configure(connector: &[(&str, &str)], worker: &[(&str, &str)]) -> (Converter, Vec<Problem>) {
    let registry = open(&Arc::default(), worker).await;
    let (specs, connector) = (converter_options(), config(connector));
    let options = Options::new(&specs, &connector);
    (Converter::configure(&options, Side::Value, &config(worker), &registry), options.into_problems())
}

async fn serve(router: impl Into<Router>) -> String {
    let router = router.into();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async { axum::serve(listener, router).await });
    format!("http://{address}")
}

/// Gives the reply's status and body.
async fn call(method: Method, url: &str, body: Json) -> (u16, Json) {
    let reply = reqwest::Client::new().request(method, url).json(&body).send().await.unwrap();
    (reply.status().as_u16(), reply.json().await.unwrap())
}

fn record() -> Record {
    Record { topic: "t".into(), partition: 0, offset: 0, timestamp_ms: 0, key: None, value: None, headers: Vec::new() }
}

async fn decode(decoder: &mut Decoder, bytes: &Bytes) -> lockgate_connector::Result<Datum> {
    decoder.decode(&record(), bytes).await
}

fn empty_record(name: &str) -> AvroSchema {
    AvroSchema::from_json(serde_json::json!({"type": "record", "name": name, "fields": []})).unwrap()
}

/// Registers an empty record called `name`, and gives its id.
async fn register(registry: &Registry, subject: &str, name: &str) -> lockgate_connector::Result<u32> {
    let mut bytes = Vec::new();
    registry.wire_encoder(subject, &empty_record(name)).await?.encode_fields([].iter(), &mut bytes).unwrap();
    Ok(crate::wire::schema_id(&bytes).unwrap())
}
