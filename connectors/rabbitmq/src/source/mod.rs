//! Consumes queues, or copies of what exchanges route. A message is acknowledged only by its batch's receipt.

mod copies;
mod gate;
mod lane;
mod renewal;
mod running;
mod settings;
mod window;

use std::sync::{Arc, OnceLock};

use lockgate_connector::advice::refuse;
use lockgate_connector::{
    Backlog, Connector, Error, Needs, Plugin, Result, Role, Source, SourceBatch, SourceConnector, SourceContext,
    async_trait,
};
use serde_json::{Value as Json, json};

use crate::connection::Session;
use running::Running;
use settings::{Feed, Settings};

pub fn plugin() -> Plugin {
    Plugin {
        class: "RabbitMqSource",
        role: Role::Source,
        options: settings::specs(),
        configure: |options| {
            Connector::Source(Arc::new(RabbitMqSource { settings: Settings::read(options), feeds: OnceLock::new() }))
        },
    }
}

struct RabbitMqSource {
    settings: Settings,
    /// Known once it has been opened, since the queues for copies are named after their owner.
    feeds: OnceLock<Vec<Feed>>,
}

impl RabbitMqSource {
    async fn refuse_what_lacks(&self, session: &Session) -> Result<()> {
        let mut faults = Vec::new();
        for Feed { queue: name, .. } in &self.settings.named {
            faults.extend(match &self.settings.copies {
                Some(copies) => copies.lacks(session, name).await?,
                None if self.settings.declares => None,
                None => session.lacks_queue(name).await?,
            });
        }
        refuse(&faults)
    }
}

#[async_trait]
impl SourceConnector for RabbitMqSource {
    fn partition(&self) -> Json {
        json!({"broker": self.settings.broker.to_string()})
    }

    fn shares_work(&self) -> bool {
        true
    }

    /// Only the first task has one.
    fn merge_offsets(&self, of_tasks: &[Json]) -> Result<Option<Json>> {
        Ok(of_tasks.first().cloned())
    }

    fn reads_copies(&self) -> bool {
        self.settings.copies.is_some()
    }

    async fn check(&self, _needs: &Needs) -> Result<()> {
        self.refuse_what_lacks(&self.settings.broker.connect("check").await?).await
    }

    async fn backlog(&self) -> Option<Backlog> {
        let feeds = if self.reads_copies() { self.feeds.get()? } else { &self.settings.named };
        let (session, mut count) = (self.settings.broker.connect("counting messages").await.ok()?, 0);
        for feed in feeds {
            count += session.find_queue(&feed.queue).await.ok()?.map_or(0, |queue| u64::from(queue.message_count()));
        }
        Some(Backlog { note: format!("{count} messages wait in RabbitMQ"), bytes: None, messages: Some(count) })
    }

    async fn open(&self, context: SourceContext) -> Result<Box<dyn Source>> {
        let settings = &self.settings;
        if settings.follows_consumers && context.demand.is_none() {
            let need = "when.consumers needs a relay whose every destination can tell whether it has consumers";
            return Err(Error::Fatal(format!("{need}, such as a RabbitMqSink with a queue; or remove that option")));
        }
        let session = settings.broker.connect(&context.connector).await?;
        self.refuse_what_lacks(&session).await?;
        let (feeds, first) = match &settings.copies {
            Some(copies) => {
                let feeds = self.feeds.get_or_init(|| copies.feeds(&settings.named, &context));
                (feeds, Some(copies.bind(&session, settings, feeds, &context).await?))
            }
            None => {
                for feed in settings.named.iter().filter(|_| settings.declares) {
                    session.make_missing_queue(&feed.queue, &settings.arguments).await?;
                }
                (&settings.named, None::<SourceBatch>)
            }
        };
        Ok(Box::new(Running::start(session, settings, feeds, &context, first).await?))
    }
}
