//! Sends durable messages and awaits each one's outcome; then receives them, and accepts many at a time.

use std::time::Duration;

use fe2o3_amqp::session::SessionHandle;
use fe2o3_amqp::types::messaging::{Body, Data, Properties};
use fe2o3_amqp::types::primitives::Value;
use fe2o3_amqp::{Receiver, Sendable, Sender};
use lockgate_tests::{ActiveMq, amqp};

use super::{SINK_BATCH, messages, timed};
use crate::timing::Timing;

const QUEUE: &str = "queue://bare";
/// The client's credit is 200, as is the source's, and it is renewed once half as many are accepted.
const MESSAGES_AN_ACCEPT: u64 = 100;
/// A message too many would come within this time.
const QUIET: Duration = Duration::from_millis(500);

pub async fn there_and_back(broker: &ActiveMq, count: u64) -> [Timing; 2] {
    let (_connection, mut session) = amqp::try_connect(&broker.uri()).await.expect("ActiveMQ answers");
    [send(&mut session, count).await, receive(&mut session, count).await]
}

fn sendable((key, payload): (String, String)) -> Sendable<Body<Value>> {
    let mut message = amqp::durable(Body::Data(vec![Data(payload.into_bytes().into())].into()));
    message.properties = Some(Properties { group_id: Some(key), ..Properties::default() });
    Sendable::builder().message(message).build()
}

async fn send(session: &mut SessionHandle<()>, count: u64) -> Timing {
    let ready: Vec<_> = messages(count).map(sendable).collect();
    let mut sender = Sender::attach(session, "sender", QUEUE).await.expect("a link");
    let timing = timed(count, async {
        let mut accepted = 0_u64;
        for batch in ready.chunks(SINK_BATCH) {
            let mut outcomes = Vec::with_capacity(batch.len());
            for message in batch {
                outcomes.push(sender.send_batchable_ref(message).await.expect("ActiveMQ listens"));
            }
            for outcome in outcomes {
                accepted += u64::from(outcome.await.expect("an outcome").is_accepted());
            }
        }
        accepted
    })
    .await;
    sender.close().await.expect("the link closes");
    timing
}

async fn receive(session: &mut SessionHandle<()>, count: u64) -> Timing {
    let mut receiver = Receiver::attach(session, "receiver", QUEUE).await.expect("a link");
    let timing = timed(count, async {
        let mut taken = 0_u64;
        while taken < count {
            let mut deliveries = Vec::new();
            for _ in 0..MESSAGES_AN_ACCEPT.min(count - taken) {
                deliveries.push(receiver.recv::<Body<Value>>().await.expect("a message"));
            }
            taken += deliveries.len() as u64;
            receiver.accept_all(deliveries).await.expect("ActiveMQ listens");
        }
        taken
    })
    .await;
    assert!(tokio::time::timeout(QUIET, receiver.recv::<Body<Value>>()).await.is_err(), "a message was repeated");
    receiver.close().await.expect("the link closes");
    timing
}
