//! What a streaming source hands out by the clock.

use std::time::{Duration, Instant};

use lockgate_connector::Event;
use lockgate_schemas::{Position, Schema, Type, Value};

use crate::Common;
use crate::envelope::{now_us, semantic, structure};
use crate::side_topics::SideTopic;

/// How often the runtime gets a turn to look at the signal topic.
const TURN_INTERVAL: Duration = Duration::from_secs(1);

struct Heartbeats {
    topic: SideTopic,
    server: Value,
    interval: Duration,
    due: Instant,
}

#[derive(Default)]
pub struct Pulse {
    heartbeats: Option<Heartbeats>,
    turn_due: Option<Instant>,
    /// The stream's turn is next, however short the interval is.
    has_just_beaten: bool,
}

impl Pulse {
    /// For a source that streams. Heartbeats are raw records, so without `raw` there are none.
    pub fn new(common: &Common, raw: bool) -> Self {
        let heartbeats = common.heartbeat_interval.filter(|_| raw).map(|interval| {
            let key =
                semantic(structure([("serverName", Schema::new(Type::String))]), "connector.common.ServerNameKey");
            let value = semantic(structure([("ts_ms", Schema::new(Type::Int64))]), "connector.common.Heartbeat");
            let topic = SideTopic::new(&common.topics.heartbeats, key, value);
            Heartbeats { topic, server: Value::text(&*common.topics.prefix), interval, due: Instant::now() }
        });
        Self { heartbeats, turn_due: common.signal_topic.as_ref().map(|_| Instant::now()), has_just_beaten: false }
    }

    pub fn due(&self) -> Option<Instant> {
        self.heartbeats.iter().map(|heartbeats| heartbeats.due).chain(self.turn_due).min()
    }

    /// The events of a batch that is due. If there are none, it only gives the runtime its turn.
    pub fn take(&mut self, position: Position) -> Option<Vec<Event>> {
        let (due, now) = (self.due()?, Instant::now());
        self.has_just_beaten = !self.has_just_beaten && due <= now;
        if !self.has_just_beaten {
            return None;
        }
        self.turn_due = self.turn_due.map(|_| now + TURN_INTERVAL);
        let beat = self.heartbeats.as_mut().filter(|heartbeats| heartbeats.due <= now).map(|heartbeats| {
            heartbeats.due = now + heartbeats.interval;
            let carrier = heartbeats.topic.carrier(position, 0);
            SideTopic::record(carrier, heartbeats.server.clone(), vec![Value::Int(now_us() / 1000)])
        });
        Some(Vec::from_iter(beat))
    }
}
