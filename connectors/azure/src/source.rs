//! `AzureQueueSource`.

use std::sync::Arc;
use std::time::Duration;

use azure_storage_queue::models::ReceivedMessage;
use bytes::Bytes;
use lockgate_connector::{
    Backlog, Connector, Kind, Message, Needs, OptionSpec, Options, Plugin, Result, Role, Source, SourceConnector,
    SourceContext, async_trait,
};
use lockgate_messaging::Route;
use lockgate_messaging::lease::{LeasedQueue, Leasing, Taken, backlog_of, for_each_queue};
use serde_json::{Value as Json, json};

use crate::account::{self, Account};
use crate::body::{Content, Form};
use crate::queue::{Handle, Queue, check_name};

/// What a message gets when its producer says nothing.
const DEFAULT_LIFE_MS: i64 = 7 * 24 * 3600 * 1000;
/// A message that never expires does so in this year.
const NEVER: i32 = 9999;

pub fn plugin() -> Plugin {
    let queue = OptionSpec::new("queue", Kind::List, "The queues, each alone or as `queue -> topic`.").required();
    let options = [&[queue, Route::TOPIC][..], &account::OPTIONS, &Form::OPTIONS, &Leasing::OPTIONS].concat();
    Plugin { class: "AzureQueueSource", role: Role::Source, options, configure }
}

fn configure(options: &Options) -> Connector {
    let routes = Route::read(options, "queue", |name| name);
    if let Err(fault) = routes.iter().try_for_each(|route| check_name(&route.from)) {
        options.reject("queue", fault);
    }
    let (account, form, leasing) = (Account::read(options), Form::read(options), Leasing::read(options));
    Connector::Source(Arc::new(Configured { account, routes, form, leasing }))
}

struct Configured {
    account: Account,
    routes: Vec<Route>,
    form: Form,
    leasing: Leasing,
}

#[async_trait]
impl SourceConnector for Configured {
    fn partition(&self) -> Json {
        json!({"broker": "azure-queues"})
    }

    fn shares_work(&self) -> bool {
        true
    }

    async fn check(&self, _needs: &Needs) -> Result<()> {
        let (service, declare) = (&self.account.connect()?, self.account.declare);
        for_each_queue(&self.routes, |route| async move { service.queue(&route.from)?.check(declare).await })
            .await
            .map(drop)
    }

    async fn backlog(&self) -> Option<Backlog> {
        let service = &self.account.connect().ok()?;
        let counts = for_each_queue(&self.routes, |route| async move { service.queue(&route.from)?.messages().await });
        Some(backlog_of(counts.await.ok()?.iter().sum()))
    }

    async fn open(&self, context: SourceContext) -> Result<Box<dyn Source>> {
        let service = &self.account.connect()?;
        let readers = for_each_queue(&self.routes, |route| async move {
            let queue = service.queue(&route.from)?;
            queue.ensure(self.account.declare).await?;
            Ok(Reader { queue, topic: route.topic.clone(), form: self.form })
        });
        self.leasing.open(readers.await?, &context)
    }
}

struct Reader {
    queue: Queue,
    topic: Arc<str>,
    form: Form,
}

impl Reader {
    fn read(&self, received: ReceivedMessage) -> Taken<Handle> {
        let (id, text) =
            (received.message_id.unwrap_or_default(), Bytes::from(received.message_text.unwrap_or_default()));
        let (Content { key, payload, mut metadata }, unreadable) = match self.form.decode(&text) {
            Ok(content) => (content, None),
            Err(cause) => (
                Content { payload: Some(text), ..Content::default() },
                Some(format!("message {id} of {}: {cause}", self.queue.shown)),
            ),
        };
        let [created_ms, expires_ms] =
            [received.insertion_time, received.expiration_time.filter(|at| at.year() < NEVER)]
                .map(|time| time.map(|time| time.unix_timestamp() * 1000));
        // Nobody chose the default, so it must not make the message expire elsewhere.
        let chosen_expiry = expires_ms.filter(|at| created_ms.is_some_and(|created| at - created != DEFAULT_LIFE_MS));
        metadata.id = metadata.id.or_else(|| Some(id.clone()));
        metadata.created_ms = metadata.created_ms.or(created_ms);
        metadata.expires_ms = metadata.expires_ms.or(chosen_expiry);
        let message = Message { topic: self.topic.clone(), key, value: payload, headers: metadata.into_headers() };
        Taken { handle: Handle { id, pop_receipt: received.pop_receipt.unwrap_or_default() }, message, unreadable }
    }
}

#[async_trait]
impl LeasedQueue for Reader {
    type Handle = Handle;

    const MOST_TAKEN: usize = 32;
    const MOST_HANDLES: usize = 1;
    const LONGEST_PAUSE: Duration = Duration::from_secs(1);

    fn topic(&self) -> &str {
        &self.topic
    }

    async fn take(&self, count: usize, lease: Duration, _may_wait: bool) -> Result<Vec<Taken<Handle>>> {
        Ok(self.queue.receive(count, lease).await?.into_iter().map(|received| self.read(received)).collect())
    }

    async fn hide(&self, handles: &[Handle], lease: Duration) -> Result<Vec<Option<Handle>>> {
        Ok(vec![self.queue.hide(&handles[0], lease).await?])
    }

    async fn delete(&self, handles: &[Handle]) -> Result<()> {
        self.queue.delete(&handles[0]).await
    }
}
