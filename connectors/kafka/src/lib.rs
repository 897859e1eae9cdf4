//! The source and the sink for another Kafka cluster.

mod cluster;
mod sink;
mod source;

use lockgate_connector::AnyPlugin;

pub fn plugins() -> Vec<AnyPlugin> {
    vec![source::plugin().into(), sink::plugin().into()]
}
