//! Whether a queue or topic of ActiveMQ has consumers, by its advisory topic. That tells of each consumer that is
//! there, and then of each that comes or goes, always with their number.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use fe2o3_amqp::Receiver;
use fe2o3_amqp::link::CreditMode;
use fe2o3_amqp::types::messaging::{Body, Source};
use fe2o3_amqp::types::primitives::SimpleValue;
use lockgate_connector::{Demand, Error, Result, async_trait};
use tokio::sync::{Mutex, watch};

use super::Settings;
use crate::broker::Node;
use crate::connection::{Connection, unique_name};
use crate::fault::Fault;
use crate::message::Encoded;

const CREDIT: u32 = 100;

pub struct Advisories {
    settings: Arc<Settings>,
    /// A connection of its own, opened at the first question, so that a blocked producer does not hold it up.
    watching: Mutex<Option<Watching>>,
}

struct Watching {
    connection: Connection,
    /// By advisory topic. The sender goes when the link does.
    answers: HashMap<String, watch::Receiver<bool>>,
}

impl fmt::Debug for Advisories {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Advisories")
    }
}

impl Advisories {
    pub fn new(settings: &Arc<Settings>) -> Self {
        Self { settings: settings.clone(), watching: Mutex::default() }
    }
}

#[async_trait]
impl Demand for Advisories {
    async fn has_consumers(&self, topic: &str) -> Result<bool> {
        let Settings { endpoint, node, name, .. } = &*self.settings;
        let kind = if *node == Node::Queue { "Queue" } else { "Topic" };
        let advisory = format!("ActiveMQ.Advisory.Consumer.{kind}.{}", name.fill(topic));
        let mut slot = self.watching.lock().await;
        // It is put back only if all goes well.
        let mut watching = match slot.take() {
            Some(watching) if watching.answers.values().all(|answer| answer.has_changed().is_ok()) => watching,
            _ => Watching { connection: Connection::open(endpoint, &unique_name()).await?, answers: HashMap::new() },
        };
        if !watching.answers.contains_key(&advisory) {
            let address = endpoint.broker.address(Node::Topic, &advisory).map_err(Error::Fatal)?;
            let link = watching.connection.receiver(&unique_name(), Source::from(address)).await;
            let (sender, answer) = watch::channel(false);
            tokio::spawn(follow(link.map_err(|fault| fault.about(&advisory))?, sender));
            watching.answers.insert(advisory.clone(), answer);
        }
        Ok(*slot.insert(watching).answers[&advisory].borrow())
    }
}

/// Ends with the connection.
async fn follow(mut link: Receiver, has_consumers: watch::Sender<bool>) -> Result<(), Fault> {
    link.set_auto_accept(true);
    link.set_credit_mode(CreditMode::Auto(CREDIT));
    link.set_credit(CREDIT).await?;
    loop {
        let properties = link.recv::<Body<Encoded>>().await?.into_message().application_properties;
        if let Some(SimpleValue::Int(count)) = properties.as_ref().and_then(|all| all.get("consumerCount")) {
            has_consumers.send_replace(*count > 0);
        }
    }
}
