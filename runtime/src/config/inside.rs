//! The sinks that the worker provides itself: its own log, and the handlers of an application that embeds it.

use std::sync::Arc;

use lockgate_connector::{
    Connector, Error, Kind, OptionSpec, Options, Plugin, Result, Role, Sink, SinkConnector, SinkContext, async_trait,
};
use lockgate_messaging::Template;

use super::topic_creation::TopicCreation;

pub(super) const KAFKA_SINK: &str = "KafkaSink";
const HANDLER_SINK: &str = "HandlerSink";
const SERVERS: &str = "bootstrap.servers";

#[derive(Clone)]
pub enum Inside {
    Log { topic: Template, creation: TopicCreation },
    Handler(String),
}

impl Inside {
    pub(super) fn read(plugin: &Plugin, options: &Options) -> Option<Self> {
        match plugin.class {
            KAFKA_SINK if !options.is_set(SERVERS) => {
                Some(Self::Log { topic: Template::read(options, "topic"), creation: TopicCreation::default() })
            }
            HANDLER_SINK => Some(Self::Handler(options.text("handler").to_owned())),
            _ => None,
        }
    }
}

/// For a worker that has no `KafkaSink` for other clusters.
pub(super) fn own_log_plugin() -> Plugin {
    let options = vec![
        OptionSpec::refused(SERVERS).instead("this binary writes only to its own log: build it with the kafka feature"),
        OptionSpec::new("topic", Kind::Text, "The topic to write to. `${topic}` stands for the record's.")
            .default(Template::SAME_AS_TOPIC),
    ];
    Plugin { class: KAFKA_SINK, role: Role::Sink, options, configure: stand_in }
}

pub fn handler_plugin() -> Plugin {
    let handler = OptionSpec::new("handler", Kind::Text, "The name under which the application subscribes.").required();
    Plugin { class: HANDLER_SINK, role: Role::Sink, options: vec![handler], configure: stand_in }
}

/// Says what such a sink is like. Its task opens it, since that takes the worker's services.
pub(super) fn stand_in(_: &Options) -> Connector {
    Connector::Sink(Arc::new(StandIn))
}

struct StandIn;

#[async_trait]
impl SinkConnector for StandIn {
    fn shares_work(&self) -> bool {
        true
    }

    fn takes_bytes(&self) -> bool {
        true
    }

    async fn open(&self, _: SinkContext) -> Result<Box<dyn Sink>> {
        Err(Error::Fatal("this sink runs only inside a worker's task".to_owned()))
    }
}
