//! An application's side of an AMQP 1.0 broker.

use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fe2o3_amqp::connection::ConnectionHandle;
use fe2o3_amqp::session::SessionHandle;
use fe2o3_amqp::types::messaging::{AmqpValue, Body, Header, Message};
use fe2o3_amqp::types::primitives::Value;
use fe2o3_amqp::{Connection, Receiver, Sendable, Sender, Session};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;

use crate::{eventually, unique};

pub type Amqp = Message<Body<Value>>;
type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

pub fn durable(body: Body<Value>) -> Amqp {
    Message { header: Some(Header { durable: true, ..Header::default() }), ..Message::from(body) }
}

pub fn text(text: impl Into<String>) -> Amqp {
    durable(Body::Value(AmqpValue(Value::String(text.into()))))
}

pub fn text_of(message: &Amqp) -> String {
    match &message.body {
        Body::Value(AmqpValue(Value::String(text))) => text.clone(),
        Body::Data(sections) => String::from_utf8_lossy(&sections[0].0).into_owned(),
        other => panic!("{other:?} is no text"),
    }
}

pub async fn try_connect(uri: &str) -> Result<(ConnectionHandle<()>, SessionHandle<()>)> {
    let vhost = uri.splitn(4, '/').nth(3).map(|vhost| format!("vhost:{vhost}"));
    let url = reqwest::Url::parse(uri)?;
    let stream = TcpStream::connect((url.host_str().unwrap(), url.port().unwrap())).await?;
    stream.set_nodelay(true)?;
    let builder = Connection::builder().container_id(unique("application")).hostname(vhost.as_deref());
    let mut connection =
        builder.sasl_profile((url.username(), url.password().unwrap())).open_with_stream(stream).await?;
    let session = Session::begin(&mut connection).await?;
    Ok((connection, session))
}

pub async fn send(uri: &str, address: &str, messages: impl IntoIterator<Item = Amqp>) {
    let (_connection, mut session) = try_connect(uri).await.unwrap();
    let mut sender = Sender::attach(&mut session, "sender", address).await.unwrap();
    let mut outcomes = Vec::new();
    for message in messages {
        outcomes.push(sender.send_batchable(Sendable::builder().message(message).build()).await.unwrap());
    }
    for outcome in outcomes {
        assert!(outcome.await.unwrap().is_accepted());
    }
}

/// Takes all that comes to an address, through restarts of the broker, until it is dropped.
pub struct Consumer {
    taken: Arc<Mutex<Vec<Amqp>>>,
    task: JoinHandle<()>,
}

async fn consume(uri: &str, address: &str, taken: &Mutex<Vec<Amqp>>) -> Result<()> {
    let (_connection, mut session) = try_connect(uri).await?;
    let mut receiver = Receiver::attach(&mut session, "receiver", address).await?;
    loop {
        let (delivery, message) = receiver.recv::<Body<Value>>().await?.into_parts();
        taken.lock().unwrap().push(message);
        receiver.accept(delivery).await?;
    }
}

impl Consumer {
    pub fn start(uri: &str, address: &str) -> Self {
        let (uri, address, taken) = (uri.to_owned(), address.to_owned(), Arc::<Mutex<_>>::default());
        let filled = taken.clone();
        let task = tokio::spawn(async move {
            while consume(&uri, &address, &filled).await.is_err() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        });
        Self { taken, task }
    }

    pub fn texts(&self) -> Vec<String> {
        self.taken.lock().unwrap().iter().map(text_of).collect()
    }

    pub async fn wait_for(&self, count: usize) -> Vec<Amqp> {
        eventually(&format!("{count} messages"), async || {
            let taken = self.taken.lock().unwrap();
            if taken.len() >= count { Ok(taken.clone()) } else { Err(format!("{} came", taken.len())) }
        })
        .await
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.task.abort();
    }
}
