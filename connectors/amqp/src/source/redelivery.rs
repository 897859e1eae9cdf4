//! Keeps a RabbitMQ quorum queue from dropping a message because it was handed back too often.
//!
//! The queue counts every return, even a release or a lost connection, and by default drops the message at the 21st.
//! Only a new copy starts from zero. That goes to the back of the queue, so order is given up to keep the message.

use fe2o3_amqp::Sendable;
use fe2o3_amqp::types::messaging::annotations::OwnedKey;
use fe2o3_amqp::types::messaging::{Outcome, Target};

use super::Origin;
use crate::connection::{Connection, answer};
use crate::fault::Fault;
use crate::message::{AmqpMessage, annotation, header_of};

const MAX_RETURNS: u64 = 10;
/// The header's delivery count leaves out releases.
const COUNTERS: [&str; 2] = ["x-delivery-count", "x-acquired-count"];

pub fn is_near_limit(message: &AmqpMessage) -> bool {
    let annotated = |name| header_of(annotation(message, name)?.clone()).ok()?.text().parse().ok();
    let failed = message.header.as_ref().map(|header| u64::from(header.delivery_count));
    COUNTERS.into_iter().filter_map(annotated).chain(failed).any(|count| count >= MAX_RETURNS)
}

/// Whether the queue has confirmed a copy.
pub async fn queue_anew(connection: &Connection, origin: &Origin, message: &AmqpMessage) -> bool {
    let mut copy = message.clone();
    let header = copy.header.get_or_insert_default();
    (header.durable, header.delivery_count) = (true, 0);
    if let Some(annotations) = &mut copy.message_annotations {
        annotations.as_inner_mut().retain(|key, _| !COUNTERS.into_iter().any(|name| *key == OwnedKey::from(name)));
    }
    // RabbitMQ ends the session over a user id that is not the sender's.
    if let Some(user) = copy.properties.as_mut().and_then(|properties| properties.user_id.take()) {
        let user = String::from_utf8_lossy(&user).into_owned();
        copy.application_properties
            .get_or_insert_default()
            .insert(crate::message::own::USER_ID.to_owned(), user.into());
    }
    let send = async {
        let mut sender = connection.sender(Target::from(origin.address()), 0).await?;
        match answer(sender.send(Sendable::builder().message(copy).build())).await? {
            Outcome::Accepted(_) => Ok(()),
            _ => Err(Fault::outage("the queue did not take it")),
        }
    };
    let (sent, label) = (send.await, &origin.label);
    match &sent {
        Ok(()) => tracing::warn!("{label}: a message came back {MAX_RETURNS} times, and was moved to the back"),
        Err(fault) => tracing::warn!("{label}: cannot renew a message that nears its delivery limit: {}", fault.text),
    }
    sent.is_ok()
}
