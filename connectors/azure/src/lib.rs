//! The source and sink for Azure Storage queues.

mod account;
mod body;
mod connection_string;
mod queue;
mod signing;
mod sink;
mod source;

use lockgate_connector::AnyPlugin;

pub fn plugins() -> Vec<AnyPlugin> {
    vec![source::plugin().into(), sink::plugin().into()]
}
