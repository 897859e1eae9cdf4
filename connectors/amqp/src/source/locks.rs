//! Renews the locks that Service Bus puts on delivered messages. A lock that runs out counts as a failed delivery,
//! so a stall would otherwise send messages to the dead-letter queue.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use fe2o3_amqp::types::messaging::{AmqpValue, ApplicationProperties, Body, Message, Properties, Source, Target};
use fe2o3_amqp::types::primitives::{OrderedMap, SimpleValue, Value};
use fe2o3_amqp::{Receiver, Sender};
use uuid::Uuid;

use crate::connection::{Connection, answer, unique_name};
use crate::fault::Fault;

/// A lock lasts a minute by default.
const RENEW_AFTER: Duration = Duration::from_secs(10);

pub struct Locks {
    /// The entity's management node.
    address: String,
    /// When each was taken or renewed.
    held: HashMap<Uuid, Instant>,
    links: Option<(Sender, Receiver)>,
}

/// A delivery's tag is its lock token, in the byte order of a .NET `Guid`.
fn token_of(tag: &[u8]) -> Option<Uuid> {
    Uuid::from_slice_le(tag).ok()
}

fn request(tokens: impl Iterator<Item = Uuid>, link: &str, reply_to: &str) -> Message<AmqpValue<Value>> {
    let tokens: Vec<_> = tokens.map(|token| Value::Uuid(token.into_bytes().into())).collect();
    let body = OrderedMap::from_iter([(Value::from("lock-tokens"), Value::Array(tokens.into()))]);
    let operation = ApplicationProperties::builder().insert("operation", "com.microsoft:renew-lock");
    Message::builder()
        .properties(Properties::builder().message_id(unique_name()).reply_to(reply_to).build())
        .application_properties(operation.insert("associated-link-name", link).build())
        .value(Value::Map(body))
        .build()
}

impl Locks {
    pub fn new(entity: &str) -> Self {
        Self { address: format!("{entity}/$management"), held: HashMap::new(), links: None }
    }

    pub fn hold(&mut self, tag: &[u8]) {
        self.held.extend(token_of(tag).map(|token| (token, Instant::now())));
    }

    pub fn forget(&mut self, tag: &[u8]) {
        if let Some(token) = token_of(tag) {
            self.held.remove(&token);
        }
    }

    /// A failure is only logged: the message is then delivered again, as it would be after a new connection.
    pub async fn renew_if_due(&mut self, connection: &Connection, link: &str) {
        if self.held.values().all(|since| since.elapsed() < RENEW_AFTER) {
            return;
        }
        if let Err(fault) = self.renew(connection, link).await {
            tracing::warn!("cannot renew locks at {}: {}", self.address, fault.text);
        }
        self.held.values_mut().for_each(|since| *since = Instant::now());
    }

    async fn renew(&mut self, connection: &Connection, link: &str) -> Result<(), Fault> {
        let (mut sender, mut replies) = match self.links.take() {
            Some(links) => links,
            None => (
                connection.sender(Target::from(&*self.address), 0).await?,
                connection.receiver(&unique_name(), Source::from(&*self.address)).await?,
            ),
        };
        replies.set_credit(1).await?;
        answer(sender.send(request(self.held.keys().copied(), link, replies.name()))).await?;
        let reply = answer(replies.recv::<Body<Value>>()).await?;
        replies.accept(&reply).await?;
        self.links = Some((sender, replies));
        let said = |name| reply.message().application_properties.as_ref().and_then(|properties| properties.get(name));
        match (said("statusCode"), said("statusDescription")) {
            (Some(SimpleValue::Int(200)), _) => Ok(()),
            (_, Some(SimpleValue::String(description))) => Err(Fault::outage(description)),
            (code, _) => Err(Fault::outage(format_args!("the status is {code:?}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_go_as_an_array_of_uuids_in_network_order() {
        let tag: Vec<u8> = (0..16).collect();
        let AmqpValue(body) = request(token_of(&tag).into_iter(), "link", "me").body;
        let array = [0xe0, 18, 1, 0x98, 3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15];
        assert!(serde_amqp::to_vec(&body).unwrap().ends_with(&array));
    }
}
