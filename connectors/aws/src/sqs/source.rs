//! `SqsSource`.

use std::sync::Arc;
use std::time::Duration;

use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::{
    BatchResultErrorEntry, ChangeMessageVisibilityBatchRequestEntry, DeleteMessageBatchRequestEntry,
    Message as Received, MessageAttributeValue, MessageSystemAttributeName as System,
};
use bytes::Bytes;
use lockgate_connector::{
    Backlog, Connector, Error, Kind, Message, Needs, OptionSpec, Options, Plugin, Result, Role, Source,
    SourceConnector, SourceContext, async_trait,
};
use lockgate_messaging::Route;
use lockgate_messaging::lease::{LeasedQueue, Leasing, Taken, backlog_of, for_each_queue};
use serde_json::{Value as Json, json};

use super::{DECLARE, Missing, NAME_RULE, fault_of, is_queue, short_name, shown};
use crate::attributes::{self, Attribute};
use crate::body;
use crate::connection::{self, Connection, LONG_POLL};
use crate::fault::Fault;
use crate::plan::MAX_ENTRIES;

pub fn plugin() -> Plugin {
    let queue = OptionSpec::new("queue", Kind::List, "The queues' names or URLs, each alone or as `queue -> topic`.");
    let options = [&[queue.required(), Route::TOPIC, DECLARE][..], &connection::OPTIONS, &Leasing::OPTIONS].concat();
    Plugin { class: "SqsSource", role: Role::Source, options, configure }
}

fn configure(options: &Options) -> Connector {
    let routes = Route::read(options, "queue", short_name);
    if let Some(route) = routes.iter().find(|route| !is_queue(&route.from)) {
        options.reject("queue", format!("{} is neither a name nor a URL: {NAME_RULE}", short_name(&route.from)));
    }
    Connector::Source(Arc::new(Configured {
        connection: Connection::read(options),
        routes,
        missing: Missing::given(options.flag(DECLARE.name)),
        leasing: Leasing::read(options),
    }))
}

struct Configured {
    connection: Connection,
    routes: Vec<Route>,
    missing: Missing,
    leasing: Leasing,
}

impl Configured {
    async fn client(&self) -> Client {
        Client::new(&self.connection.load().await)
    }
}

#[async_trait]
impl SourceConnector for Configured {
    fn partition(&self) -> Json {
        json!({"broker": "sqs"})
    }

    fn shares_work(&self) -> bool {
        true
    }

    async fn check(&self, _needs: &Needs) -> Result<()> {
        let client = self.client().await;
        for_each_queue(&self.routes, |route| super::check(&client, &route.from, self.missing)).await.map(drop)
    }

    async fn backlog(&self) -> Option<Backlog> {
        let client = self.client().await;
        let queues = for_each_queue(&self.routes, |route| super::find(&client, &route.from, Missing::Refuse)).await;
        Some(backlog_of(queues.ok()?.iter().map(|queue| queue.messages).sum()))
    }

    async fn open(&self, context: SourceContext) -> Result<Box<dyn Source>> {
        let client = self.client().await;
        let found = for_each_queue(&self.routes, |route| super::find(&client, &route.from, self.missing)).await?;
        let queues = found.into_iter().zip(&self.routes);
        let queues =
            queues.map(|(queue, route)| Queue { client: client.clone(), url: queue.url, topic: route.topic.clone() });
        self.leasing.open(queues.collect(), &context)
    }
}

struct Queue {
    client: Client,
    url: String,
    topic: Arc<str>,
}

fn attribute_of((name, value): (String, MessageAttributeValue)) -> Attribute {
    let bytes = value.binary_value.map(|blob| blob.into_inner()).or(value.string_value.map(String::into_bytes));
    Attribute { name, data_type: value.data_type, value: bytes.unwrap_or_default().into() }
}

impl Queue {
    fn error(&self, doing: &str, fault: impl Into<Fault>) -> Error {
        match fault.into() {
            // The next start makes it again, or says how to.
            fault if fault.is_missing() => Error::Transient(format!("{} has been deleted", shown(&self.url))),
            fault => fault.error(&format!("{doing} {}", shown(&self.url))),
        }
    }

    /// The places of the entries whose handle is no longer good. Any other failure fails the call.
    fn lost(&self, doing: &str, failed: &[BatchResultErrorEntry]) -> Result<Vec<usize>> {
        match failed.iter().map(fault_of).find(|fault| fault.can_pass() || fault.is_denied()) {
            Some(fault) => Err(self.error(doing, fault)),
            None => Ok(failed.iter().filter_map(|entry| entry.id.parse().ok()).collect()),
        }
    }

    fn read(&self, received: Received) -> Taken<String> {
        let mut system = received.attributes.unwrap_or_default();
        let mut attributes: Vec<_> = received.message_attributes.into_iter().flatten().map(attribute_of).collect();
        attributes.sort_by(|one, other| one.name.cmp(&other.name));
        let text = Bytes::from(received.body.unwrap_or_default());
        let form = attributes.iter().find(|attribute| attribute.name == body::FORM).map(|it| &it.value[..]);
        let read = body::decode(&text, form).and_then(|value| Ok((value, attributes::read(&attributes)?)));
        let (value, (key, mut metadata), unreadable) = match read {
            Ok((value, parts)) => (value, parts, None),
            Err(cause) => {
                let id = received.message_id.as_deref().unwrap_or_default();
                let cause = format!("message {id} of {}: {cause}", shown(&self.url));
                (Some(text), (None, attributes::as_headers(attributes)), Some(cause))
            }
        };
        metadata.id = metadata.id.or(received.message_id);
        metadata.created_ms = metadata.created_ms.or_else(|| system.get(&System::SentTimestamp)?.parse().ok());
        let key = key.or_else(|| system.remove(&System::MessageGroupId).map(Bytes::from));
        let message = Message { topic: self.topic.clone(), key, value, headers: metadata.into_headers() };
        Taken { handle: received.receipt_handle.unwrap_or_default(), message, unreadable }
    }
}

#[async_trait]
impl LeasedQueue for Queue {
    type Handle = String;

    const MOST_TAKEN: usize = MAX_ENTRIES;
    const MOST_HANDLES: usize = MAX_ENTRIES;
    const LONGEST_PAUSE: Duration = Duration::ZERO;

    fn topic(&self) -> &str {
        &self.topic
    }

    async fn take(&self, count: usize, lease: Duration, may_wait: bool) -> Result<Vec<Taken<String>>> {
        let request = (self.client.receive_message().queue_url(&self.url))
            .max_number_of_messages(count as i32)
            .visibility_timeout(lease.as_secs() as i32)
            .wait_time_seconds(if may_wait { LONG_POLL.as_secs() as i32 } else { 0 })
            .message_attribute_names("All")
            .message_system_attribute_names(System::SentTimestamp)
            .message_system_attribute_names(System::MessageGroupId);
        let output = request.send().await.map_err(|error| self.error("reading", error))?;
        Ok(output.messages.into_iter().flatten().map(|received| self.read(received)).collect())
    }

    async fn hide(&self, handles: &[String], lease: Duration) -> Result<Vec<Option<String>>> {
        const DOING: &str = "changing the visibility of messages in";
        let entries = handles.iter().enumerate().map(|(place, handle)| {
            let entry =
                ChangeMessageVisibilityBatchRequestEntry::builder().id(place.to_string()).receipt_handle(handle);
            entry.visibility_timeout(lease.as_secs() as i32).build().expect("it has an id and a handle")
        });
        let request = self.client.change_message_visibility_batch().set_entries(Some(entries.collect()));
        let output = request.queue_url(&self.url).send().await.map_err(|error| self.error(DOING, error))?;
        let lost = self.lost(DOING, &output.failed)?;
        Ok(handles.iter().enumerate().map(|(place, handle)| (!lost.contains(&place)).then(|| handle.clone())).collect())
    }

    async fn delete(&self, handles: &[String]) -> Result<()> {
        const DOING: &str = "deleting messages from";
        let entries = handles.iter().enumerate().map(|(place, handle)| {
            let entry = DeleteMessageBatchRequestEntry::builder().id(place.to_string()).receipt_handle(handle);
            entry.build().expect("it has an id and a handle")
        });
        let request = self.client.delete_message_batch().set_entries(Some(entries.collect()));
        let output = request.queue_url(&self.url).send().await.map_err(|error| self.error(DOING, error))?;
        self.lost(DOING, &output.failed).map(drop)
    }
}
