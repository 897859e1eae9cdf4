//! An AMQP message as a record, and back.

mod activemq;
mod body;
mod incoming;
mod outgoing;
mod values;

pub use body::Encoded;
pub use incoming::record_of;
pub use outgoing::{BodyChoice, message_of};
pub use values::header_of;

use fe2o3_amqp::types::messaging::annotations::OwnedKey;
use fe2o3_amqp::types::messaging::{Body, Message};
use fe2o3_amqp::types::primitives::Value;

pub type AmqpMessage = Message<Body<Encoded>>;

/// Headers for what only AMQP 1.0 has. They are stored in users' topics, so a name or its form never changes.
pub mod own {
    pub const BODY: &str = "lockgate.amqp.body";
    pub const ID_TYPE: &str = "lockgate.amqp.id.type";
    pub const CORRELATION_ID_TYPE: &str = "lockgate.amqp.correlation.id.type";
    pub const USER_ID: &str = "lockgate.amqp.user.id";
    pub const GROUP_SEQUENCE: &str = "lockgate.amqp.group.sequence";
    pub const REPLY_TO_GROUP_ID: &str = "lockgate.amqp.reply.to.group.id";
    pub const ANNOTATION_PREFIX: &str = "lockgate.amqp.annotation.";
    pub const FOOTER_PREFIX: &str = "lockgate.amqp.footer.";
    /// A key that cannot be a group id.
    pub const KEY: &str = "lockgate.amqp.key";
    /// Before the name of a header that the broker would take for an order.
    pub const ESCAPE_PREFIX: &str = "lockgate.amqp.header.";
}

/// The annotation and the value by which JMS over AMQP marks a `TextMessage`, whatever its section.
const JMS_TYPE: &str = "x-opt-jms-msg-type";
const JMS_TEXT: i8 = 5;
/// What a message without a priority reads as.
const DEFAULT_PRIORITY: u8 = 4;

pub fn annotation<'a>(message: &'a AmqpMessage, name: &str) -> Option<&'a Value> {
    message.message_annotations.as_ref()?.get(&OwnedKey::from(name))
}

#[cfg(test)]
mod tests;
