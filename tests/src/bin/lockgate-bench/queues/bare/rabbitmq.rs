//! Publishes persistent messages with confirms; then consumes them, and acknowledges many at a time.

use futures_util::{StreamExt, stream};
use lapin::options::{BasicAckOptions, BasicPublishOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{AsyncTcpStream, BasicProperties, Confirmation, Connection, ConnectionProperties};
use lockgate_tests::{Vhost, eventually};

use super::{SINK_BATCH, messages, timed, total};
use crate::timing::Timing;

const QUEUE: &str = "bare";
const PERSISTENT: u8 = 2;
/// The source's default.
const PREFETCH: u16 = 4096;
const MESSAGES_AN_ACK: u64 = 1000;

pub async fn there_and_back(vhost: &Vhost, count: u64) -> [Timing; 2] {
    vhost.declare(QUEUE).await;
    let timings = [publish(vhost, count).await, consume(vhost, count).await];
    eventually("the queue to run empty", async || vhost.unsettled(QUEUE).await == 0).await;
    timings
}

/// With Nagle's algorithm, as the sink has it while it sends: large packets cost the broker less.
async fn connect_for_bulk(vhost: &Vhost) -> Connection {
    let connecting = Connection::connector(
        vhost.uri().parse().expect("a URI"),
        lapin::runtime::default_runtime().expect("a runtime"),
        async move |uri, runtime| {
            let address = runtime.to_socket_addrs((uri.authority.host, uri.authority.port));
            let stream = AsyncTcpStream::connect(&runtime, address).await?;
            if let AsyncTcpStream::Plain(plain) = &stream {
                plain.get_ref().set_nodelay(false)?;
            }
            Ok(stream)
        },
        ConnectionProperties::default(),
    );
    connecting.await.expect("RabbitMQ answers")
}

fn properties(key: &str) -> BasicProperties {
    let mut headers = FieldTable::default();
    headers.insert("lockgate.key".into(), AMQPValue::LongString(key.into()));
    BasicProperties::default().with_delivery_mode(PERSISTENT).with_headers(headers)
}

async fn publish(vhost: &Vhost, count: u64) -> Timing {
    let connection = connect_for_bulk(vhost).await;
    let channel = connection.create_channel().await.expect("a channel");
    channel.confirm_select(Default::default()).await.expect("confirms");
    let ready: Vec<_> = messages(count).map(|(key, payload)| (properties(&key), payload)).collect();
    let send = async |(properties, payload): (BasicProperties, String)| {
        let mandatory = BasicPublishOptions { mandatory: true, immediate: false };
        let sent = channel.basic_publish("".into(), QUEUE.into(), mandatory, payload.as_bytes(), properties).await;
        let confirmation = sent.expect("RabbitMQ listens").await.expect("a confirmation");
        u64::from(confirmation == Confirmation::Ack(None))
    };
    timed(count, total(stream::iter(ready).map(send), SINK_BATCH)).await
}

async fn consume(vhost: &Vhost, count: u64) -> Timing {
    let channel = vhost.channel().await;
    channel.basic_qos(PREFETCH, Default::default()).await.expect("a prefetch");
    let consumer = channel.basic_consume(QUEUE.into(), "".into(), Default::default(), Default::default()).await;
    let mut consumer = consumer.expect("a consumer");
    let timing = timed(count, async {
        let mut taken = 0_u64;
        while taken < count
            && let Some(Ok(delivery)) = consumer.next().await
        {
            taken += 1;
            if taken.is_multiple_of(MESSAGES_AN_ACK) || taken == count {
                delivery.ack(BasicAckOptions { multiple: true }).await.expect("RabbitMQ listens");
            }
        }
        taken
    })
    .await;
    channel.close(200, "".into()).await.expect("the channel closes");
    timing
}
