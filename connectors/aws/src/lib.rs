//! The Amazon SQS source and sink, and the SNS sink.

mod attributes;
mod body;
mod connection;
mod entry;
mod fault;
mod plan;
mod sink;
mod sns;
mod sqs;

use lockgate_connector::AnyPlugin;

pub fn plugins() -> Vec<AnyPlugin> {
    vec![sqs::source::plugin().into(), sqs::sink::plugin().into(), sns::plugin().into()]
}
