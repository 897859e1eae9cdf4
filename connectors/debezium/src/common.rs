//! The options that every Debezium source follows in the same way.

use std::sync::Arc;
use std::time::Duration;

use lockgate_connector::{Kind, OptionSpec, Options, RawView, Result, Signal};
use lockgate_schemas::{Op, Table};

use crate::context::Context;
use crate::names::Topics;
use crate::side_topics::SideView;
use crate::signals;
use crate::skipping::skipping;

const SKIPPED: &str = "skipped.operations";
const HEARTBEATS: &str = "heartbeat.interval.ms";
const CONTEXT: &str = "extended.headers.enabled";

pub struct Common {
    pub topics: Topics,
    pub skipped: Vec<Op>,
    pub heartbeat_interval: Option<Duration>,
    pub signal_topic: Option<String>,
    context: Option<Context>,
}

impl Common {
    pub(crate) const SPECS: [OptionSpec; 3] = [
        OptionSpec::new(SKIPPED, Kind::List, "Operations to leave out of raw topics: c, u, d, t, or none.")
            .default("none"),
        OptionSpec::new(
            HEARTBEATS,
            Kind::Int { min: 0, max: i32::MAX as i64 },
            "How often a record goes to the topic of heartbeats; 0 is never. The position advances without them.",
        )
        .default("0"),
        OptionSpec::new(CONTEXT, Kind::Bool, "Whether each change has the `__debezium.context.*` headers.")
            .default("false"),
    ];

    /// `connector` is its name in `source.connector`.
    pub fn read(options: &Options, connector: &'static str) -> Self {
        let (topics, interval) = (Topics::read(options), Duration::from_millis(options.int(HEARTBEATS) as u64));
        Self {
            skipped: skipped_operations(options),
            heartbeat_interval: Some(interval).filter(|interval| !interval.is_zero()),
            signal_topic: signals::topic(options, &topics.prefix),
            context: options.flag(CONTEXT).then(|| Context::new(&topics.prefix, connector)),
            topics,
        }
    }

    /// The whole raw view, given the connector's own `envelope` for a table that really is one.
    pub fn view(&self, table: &Table, envelope: impl FnOnce() -> Result<Box<dyn RawView>>) -> Result<Box<dyn RawView>> {
        if let Some(side) = table.native.downcast_ref::<SideView>() {
            return Ok(Box::new(side.clone()));
        }
        let view = skipping(envelope()?, &self.skipped);
        Ok(match &self.context {
            Some(context) => context.add_to(view),
            None => view,
        })
    }

    /// Connectors may share a signal topic, in which each record's key says whose it is.
    pub fn read_signal(&self, key: &[u8], value: &[u8], tables: &[Arc<Table>]) -> Option<Signal> {
        let named = |table: &Arc<Table>| (format!("{}.{}", table.namespace, table.name), table.topic.clone());
        let is_ours = key == self.topics.prefix.as_bytes() && !value.is_empty();
        is_ours.then(|| signals::interpret_record(value, &Vec::from_iter(tables.iter().map(named))))?
    }
}

fn skipped_operations(options: &Options) -> Vec<Op> {
    let read = |code: &str| {
        let all = [Op::Create, Op::Update, Op::Delete, Op::Truncate];
        let op = all.into_iter().find(|op| op.code().eq_ignore_ascii_case(code));
        if op.is_none() && !code.eq_ignore_ascii_case("none") {
            options.reject(SKIPPED, format!("\"{code}\" is not one of c, u, d, t, none"));
        }
        op
    };
    options.list(SKIPPED).into_iter().filter_map(read).collect()
}
