//! The bodies that handlers build or read as loose JSON, for the OpenAPI description.
//! The end-to-end tests hold every reply to them.

#![expect(dead_code, reason = "only their shapes are used")]

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::logging::Level;
use crate::task::Report;
use crate::worker::{Life, OffsetEntry, Reader, TargetState};

#[derive(ToSchema)]
pub struct Refusal {
    /// The status, which the registry's routes follow with two more digits.
    error_code: u32,
    message: String,
}

#[derive(ToSchema)]
pub struct About {
    /// Of the Kafka Connect whose API this is.
    version: String,
    commit: String,
    kafka_cluster_id: String,
    lockgate_version: String,
}

#[derive(ToSchema)]
pub struct Health {
    status: String,
    message: Option<String>,
}

#[derive(ToSchema)]
pub struct Cluster {
    leader: String,
    workers: Vec<Member>,
}

#[derive(ToSchema)]
struct Member {
    id: String,
    tasks: u32,
}

#[derive(ToSchema)]
pub struct NewLevel {
    level: Level,
}

/// Options by name. A request may also give numbers and booleans.
#[derive(ToSchema)]
pub struct Config(BTreeMap<String, String>);

#[derive(ToSchema)]
pub struct NewConnector {
    name: String,
    config: Config,
    initial_state: Option<TargetState>,
}

#[derive(ToSchema)]
pub struct Connector {
    name: String,
    config: Config,
    tasks: Vec<TaskId>,
    r#type: String,
}

#[derive(ToSchema)]
struct TaskId {
    connector: String,
    task: u32,
}

#[derive(ToSchema)]
pub struct Task {
    id: TaskId,
    config: Config,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum Connectors {
    Names(Vec<String>),
    #[schema(value_type = BTreeMap<String, Expanded>)]
    Expanded(()),
}

#[derive(ToSchema)]
struct Expanded {
    info: Option<Connector>,
    status: Option<Status>,
}

#[derive(ToSchema)]
pub struct Status {
    name: String,
    connector: Standing,
    tasks: Vec<TaskStatus>,
    r#type: String,
}

#[derive(Serialize, ToSchema)]
struct Standing {
    /// `RUNNING`, `PAUSED`, `STOPPED`, `FAILED`, `UNASSIGNED` or `RESTARTING`.
    state: String,
    worker_id: String,
    version: String,
}

#[derive(Serialize, ToSchema)]
pub struct TaskStatus {
    id: u32,
    #[serde(flatten)]
    standing: Standing,
    #[serde(flatten)]
    report: Report,
}

#[derive(ToSchema)]
pub struct Offsets {
    offsets: Vec<OffsetEntry>,
}

#[derive(ToSchema)]
pub struct Notice {
    message: String,
    notes: Option<Vec<String>>,
}

/// Under the connector's name.
#[derive(ToSchema)]
pub struct UsedTopics(BTreeMap<String, Topics>);

#[derive(ToSchema)]
struct Topics {
    topics: Vec<String>,
}

#[derive(ToSchema)]
pub struct Plugin {
    class: String,
    r#type: String,
    version: String,
}

#[derive(ToSchema)]
pub struct OptionDefinition {
    name: String,
    r#type: String,
    required: bool,
    default_value: Option<String>,
    importance: String,
    documentation: String,
    order: u32,
}

#[derive(ToSchema)]
pub struct Validation {
    name: String,
    error_count: u32,
    configs: Vec<ValidatedOption>,
}

#[derive(ToSchema)]
struct ValidatedOption {
    definition: OptionDefinition,
    value: OptionValue,
}

#[derive(ToSchema)]
struct OptionValue {
    name: String,
    value: Option<String>,
    recommended_values: Vec<String>,
    errors: Vec<String>,
}

/// A contract file as JSON, with its schema inline. `lockgate contract schema` prints its full JSON Schema.
#[derive(ToSchema)]
pub struct Contract {
    from: String,
    schema: Value,
}

#[derive(ToSchema)]
pub struct Proposal {
    schemas: Option<Vec<ProposedSchema>>,
    contracts: Option<Vec<Contract>>,
    connectors: Option<Vec<NewConnector>>,
}

#[derive(ToSchema)]
struct ProposedSchema {
    subject: String,
    /// Its JSON, as a string.
    schema: String,
}

#[derive(ToSchema)]
pub struct ContractStatus {
    name: String,
    versions: Vec<VersionStatus>,
    warning: Option<String>,
}

#[derive(ToSchema)]
pub struct VersionStatus {
    version: u32,
    /// Null if it has none of its own, and `reads` another.
    topic: Option<String>,
    reads: Option<String>,
    /// `unpublished`, `backfilling`, `active`, `failed`, `deprecated` or `retired`.
    state: String,
    deprecated: Option<bool>,
    error: Option<String>,
    publisher: Option<String>,
    from: Option<String>,
    backfill: Option<Pace>,
    size: Option<Size>,
    derived: Option<Vec<String>>,
    readers: Option<Vec<Reader>>,
}

#[derive(ToSchema)]
struct Size {
    partitions: u32,
    records: u64,
    bytes: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct Pace {
    rows: Option<u64>,
    paused: Option<bool>,
    /// In rows a second.
    rate: Option<u32>,
}

#[derive(ToSchema)]
pub struct LifeChange {
    name: String,
    state: Life,
    notes: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Backfill {
    /// `running`, `paused`, `done` or `failed`.
    state: String,
    #[serde(flatten)]
    pace: Pace,
    error: Option<String>,
    /// Why nothing is read at the moment.
    standstill: Option<String>,
    /// Why raw topics lack changes.
    gap: Option<String>,
}

#[derive(ToSchema)]
pub struct Rereads {
    rereads: Vec<Reread>,
    standstill: Option<String>,
    gap: Option<String>,
}

#[derive(ToSchema)]
struct Reread {
    table: String,
    topic: String,
    filter: Option<String>,
    state: String,
    rows: u64,
    rate: Option<u32>,
    error: Option<String>,
}

#[derive(ToSchema)]
pub struct FailedEvents {
    events: Vec<FailedEvent>,
    /// The `after` of the next page.
    next: Option<String>,
}

#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
struct FailedEvent {
    id: String,
    topic: Option<String>,
    processed_brokers: Vec<String>,
    failed_reasons: Vec<String>,
}

#[derive(ToSchema)]
pub struct Resent {
    resent: u64,
}

/// A string if the bytes are UTF-8.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum Blob {
    Text(String),
    Encoded { base64: String },
}

#[derive(ToSchema)]
struct HeaderValue(Option<Blob>);

#[derive(ToSchema)]
pub struct Batch {
    messages: Vec<PostedMessage>,
}

/// It has one of `value` and `json`.
#[derive(ToSchema)]
struct PostedMessage {
    key: Option<Blob>,
    value: Option<Blob>,
    json: Option<Value>,
    id: Option<Blob>,
    content_type: Option<Blob>,
    headers: Option<BTreeMap<String, HeaderValue>>,
}

#[derive(ToSchema)]
pub struct Accepted {
    accepted: u32,
}

#[derive(ToSchema)]
pub struct Consumer {
    topic: String,
    name: String,
    lag: i64,
}

#[derive(ToSchema)]
pub struct Pulled {
    messages: Vec<PulledMessage>,
    receipt: Option<String>,
}

#[derive(ToSchema)]
struct PulledMessage {
    partition: u32,
    offset: u64,
    timestamp: i64,
    key: Option<Blob>,
    value: Option<Blob>,
    id: Option<Blob>,
    content_type: Option<Blob>,
    headers: BTreeMap<String, HeaderValue>,
    receipt: String,
}

#[derive(ToSchema)]
pub struct Acknowledgement {
    receipt: String,
}
