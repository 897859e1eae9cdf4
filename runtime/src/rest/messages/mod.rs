//! Lets programs post messages to a topic, and pull and acknowledge them, with nothing but HTTP.

mod appender;
mod consumer;
mod consumers;
mod forms;
mod posting;
mod reading;

use std::sync::Arc;

use lockgate_log::{TopicSpec, check_topic_name};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Routes;
use super::reply::Reply;
use crate::config::scrub;
use crate::task::version_id;
use crate::worker::{Refusal, Worker};
use appender::Appender;
use reading::Readings;

struct Desk {
    worker: Arc<Worker>,
    appender: Appender,
    readings: Readings,
}

pub fn routes(worker: Arc<Worker>) -> Routes {
    let desk = Desk { appender: Appender::start(&worker), readings: Readings::default(), worker };
    OpenApiRouter::new()
        .routes(routes!(posting::one))
        .routes(routes!(posting::batch))
        .routes(routes!(consumers::list_all))
        .routes(routes!(consumers::list))
        .routes(routes!(consumers::create))
        .routes(routes!(consumers::remove))
        .routes(routes!(consumers::pull))
        .routes(routes!(consumers::acknowledge))
        .with_state(Arc::new(desk))
}

impl Desk {
    /// Refuses a topic that is not for programs' messages, and makes any other that is missing.
    async fn open_topic(&self, topic: &str) -> Reply<()> {
        check_topic_name(topic).map_err(Refusal::Invalid)?;
        let refused = |why: String| Refusal::Invalid(format!("Topic {topic} {why}; choose another name"));
        if topic.starts_with('_') {
            return Err(refused("starts with _, as internal ones do".to_owned()));
        }
        if let Some(contract) = self.worker.catalog().contracts.values().find(|contract| contract.topic() == topic) {
            return Err(refused(format!("belongs to the contract {}", version_id(contract))));
        }
        // The log lists none of its own topics, and refuses to make them.
        let log = &self.worker.services.log;
        if log.recent_topics().await?.contains_key(topic) {
            return Ok(());
        }
        log.ensure_topic(topic, &TopicSpec::default()).await.map_err(|error| match error {
            lockgate_log::Error::Fatal(cause) => Refusal::Invalid(scrub(&cause)),
            outage => outage.into(),
        })
    }
}
