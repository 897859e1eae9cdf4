//! `startup.mode`: where a first start begins, and what it copies.

use lockgate_connector::Options;
use lockgate_debezium::patterns::{Case, whole_name};
use lockgate_schemas::bson::{ElementType, read_option_json};
use mongodb::bson::{DateTime, Document, Timestamp};
use regex::Regex;

use super::event;
use crate::source::cursor::eight_bytes;
use crate::source::option_values;
use crate::source::settings::CopyMode;
use crate::source::token::timestamp;

const START_AT: &str = "startup.mode.timestamp.start.at.operation.time";
const NAMESPACES: &str = "startup.mode.copy.existing.namespace.regex";
const READERS: &str = "startup.mode.copy.existing.max.threads";

pub(super) struct Startup {
    pub mode: CopyMode,
    pub start_at: Option<Timestamp>,
    pub readers: Option<usize>,
    pub rules: CopyRules,
}

pub(super) struct CopyRules {
    namespaces: Option<Regex>,
    document_stages: Vec<Document>,
    event_stages: Vec<Document>,
}

impl Startup {
    pub fn read(options: &Options, pipeline: &[Document]) -> Self {
        let mode = options.get("startup.mode");
        let start_at = options.get(START_AT).and_then(|text| {
            let time = operation_time(text);
            if time.is_none() {
                let forms = r#"30, 1970-01-01T00:00:30Z or {"$timestamp": {"t": 30, "i": 0}}"#;
                options.reject(START_AT, format!("must be a time from 1970 to 2105, written as {forms}"));
            }
            time
        });
        let namespaces = options.get(NAMESPACES).map(|pattern| {
            whole_name(pattern, Case::Exact)
                .and_then(|_| whole_name(&format!("(?s:.*)(?:{pattern})(?s:.*)"), Case::Exact))
        });
        Self {
            mode: match mode {
                Some("copy_existing") => CopyMode::Initial,
                Some("when_needed") => CopyMode::WhenNeeded,
                None if options.flag("copy.existing") => CopyMode::Initial,
                _ => CopyMode::Never,
            },
            start_at: start_at.filter(|_| mode == Some("timestamp")),
            readers: options.get(READERS).map(|_| options.int(READERS) as usize),
            rules: CopyRules {
                namespaces: namespaces.and_then(|regex| regex.map_err(|fault| options.reject(NAMESPACES, fault)).ok()),
                document_stages: option_values::pipeline(options, "startup.mode.copy.existing.pipeline"),
                event_stages: pipeline.to_vec(),
            },
        }
    }
}

fn operation_time(text: &str) -> Option<Timestamp> {
    let instant = || u32::try_from(DateTime::parse_rfc3339_str(text).ok()?.timestamp_millis().div_euclid(1000)).ok();
    if let Some(time) = text.parse().ok().or_else(instant) {
        return Some(Timestamp { time, increment: 0 });
    }
    let value = read_option_json(text).ok().filter(|value| value.kind() == ElementType::Timestamp)?;
    eight_bytes(value.bytes()).map(timestamp)
}

impl CopyRules {
    pub fn pipeline(&self, database: &str, collection: &str) -> Option<Vec<Document>> {
        if self.namespaces.as_ref().is_some_and(|regex| !regex.is_match(&format!("{database}.{collection}"))) {
            return None;
        }
        let mut stages = self.document_stages.clone();
        if !self.event_stages.is_empty() {
            stages.push(event::copy_stage(database, collection));
            stages.extend_from_slice(&self.event_stages);
        }
        Some(stages)
    }
}
