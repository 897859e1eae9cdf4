//! SQS and SNS, as moto emulates them.

mod front;

use std::process::Command;
use std::sync::Arc;

use aws_sdk_sqs::config::{BehaviorVersion, Credentials, Region};
use aws_sdk_sqs::types::{
    DeleteMessageBatchRequestEntry, Message, MessageSystemAttributeName, QueueAttributeName,
    SendMessageBatchRequestEntry,
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::tools::installed;
use crate::{Process, amend, eventually, free_port, scratch_folder, unique};
pub use front::{Exchange, Mishap};
use front::{Front, TESTER};

const REGION: &str = "eu-west-1";
/// Of moto's one account.
const ACCOUNT: &str = "123456789012";

async fn shared_moto() -> u16 {
    static SHARED: OnceCell<(u16, Process, TempDir)> = OnceCell::const_new();
    let start = async {
        let (port, folder) = (free_port(), scratch_folder());
        let mut command = Command::new(installed("moto/bin/python"));
        command.env_clear().env("HOME", folder.path()).env("AWS_EC2_METADATA_DISABLED", "true");
        command.args(["-c", include_str!("start_moto.py"), "--host", "127.0.0.1", "--port", &port.to_string()]);
        let process = Process::spawn("moto", command, &folder.path().join("log"), libc::SIGKILL);
        eventually("moto to start", async || {
            process.assert_running();
            std::net::TcpStream::connect(("127.0.0.1", port))
        })
        .await;
        (port, process, folder)
    };
    SHARED.get_or_init(|| start).await.0
}

/// One test's way to the shared moto. A queue needs a [`unique`] name, and must be reached through one of these alone.
/// Its own clients go on working while the worker's are cut off.
pub struct Aws {
    front: Arc<Front>,
    pub sqs: aws_sdk_sqs::Client,
    pub sns: aws_sdk_sns::Client,
}

impl Aws {
    pub async fn start() -> Aws {
        let front = Front::before(shared_moto().await).await;
        let (keys, version) = (Credentials::new(TESTER, "dummy", None, None, "tests"), BehaviorVersion::latest());
        let sqs = aws_sdk_sqs::Config::builder().behavior_version(version).endpoint_url(&front.url);
        let sqs = sqs.region(Region::new(REGION)).credentials_provider(keys.clone()).build();
        let sns = aws_sdk_sns::Config::builder().behavior_version(version).endpoint_url(&front.url);
        let sns = sns.region(Region::new(REGION)).credentials_provider(keys).build();
        Aws { front, sqs: aws_sdk_sqs::Client::from_conf(sqs), sns: aws_sdk_sns::Client::from_conf(sns) }
    }

    pub fn endpoint(&self) -> &str {
        &self.front.url
    }

    /// The connection options, amended.
    pub fn config(&self, more: Value) -> Value {
        let keys = json!({"access.key.id": "worker", "secret.access.key": "dummy-secret"});
        amend(amend(json!({"region": REGION, "endpoint": self.front.url}), keys), more)
    }

    /// Closes the worker's connections, also those whose request has taken effect, until [`Self::mend`]. moto keeps
    /// nothing across a restart, so this stands in for one.
    pub fn cut(&self) {
        self.front.set_cut(true);
    }

    pub fn mend(&self) {
        self.front.set_cut(false);
    }

    /// How many of the worker's requests have been cut.
    pub fn cuts(&self) -> usize {
        self.front.state().cuts
    }

    /// Each happens once, to the first `SendMessageBatch` that it fits.
    pub fn arrange(&self, mishaps: impl IntoIterator<Item = Mishap>) {
        self.front.state().mishaps.extend(mishaps);
    }

    pub fn mishaps_to_come(&self) -> usize {
        self.front.state().mishaps.len()
    }

    /// The worker's answered requests of one kind, such as `SendMessageBatch`.
    pub fn exchanges(&self, action: &str) -> Vec<Exchange> {
        self.front.state().exchanges.iter().filter(|exchange| exchange.action == action).cloned().collect()
    }

    pub fn url(&self, queue: &str) -> String {
        format!("{}/{ACCOUNT}/{queue}", self.front.url)
    }

    pub fn arn(&self, service: &str, name: &str) -> String {
        format!("arn:aws:{service}:{REGION}:{ACCOUNT}:{name}")
    }

    /// Makes a queue, and gives its name. `suffix` is empty or `.fifo`.
    pub async fn queue(&self, suffix: &str) -> String {
        let name = unique("queue") + suffix;
        self.declare(&name).await;
        name
    }

    pub async fn declare(&self, queue: &str) {
        let fifo = queue.ends_with(".fifo").then(|| [(QueueAttributeName::FifoQueue, "true".to_owned())].into());
        self.sqs.create_queue().queue_name(queue).set_attributes(fifo).send().await.expect("a queue");
    }

    /// In a FIFO queue, a body's group is what comes before its first `:`, and `all` without one.
    pub async fn send(&self, queue: &str, bodies: &[impl AsRef<str>]) {
        let entry = |body: &str| {
            let entry = SendMessageBatchRequestEntry::builder().id(unique("entry")).message_body(body);
            let group =
                queue.ends_with(".fifo").then(|| body.split_once(':').map_or("all", |(group, _)| group).to_owned());
            let id = group.as_ref().map(|_| unique("message"));
            entry.set_message_group_id(group).set_message_deduplication_id(id).build().expect("an entry")
        };
        for bodies in bodies.chunks(10) {
            let entries = bodies.iter().map(|body| entry(body.as_ref())).collect();
            let request = self.sqs.send_message_batch().queue_url(self.url(queue)).set_entries(Some(entries));
            assert_eq!(request.send().await.expect("moto answers").successful.len(), bodies.len());
        }
    }

    /// Takes and deletes all that is visible.
    pub async fn drain(&self, queue: &str) -> Vec<Message> {
        let mut all = Vec::new();
        loop {
            let request = self.sqs.receive_message().queue_url(self.url(queue)).max_number_of_messages(10);
            let request =
                request.message_attribute_names("All").message_system_attribute_names(MessageSystemAttributeName::All);
            let messages = request.send().await.expect("moto answers").messages.unwrap_or_default();
            if messages.is_empty() {
                return all;
            }
            let entries = messages.iter().map(|message| {
                let entry = DeleteMessageBatchRequestEntry::builder().id(unique("entry"));
                entry.set_receipt_handle(message.receipt_handle.clone()).build().expect("an entry")
            });
            let request =
                self.sqs.delete_message_batch().queue_url(self.url(queue)).set_entries(Some(entries.collect()));
            request.send().await.expect("moto answers");
            all.extend(messages);
        }
    }

    pub async fn delete(&self, queue: &str) {
        self.sqs.delete_queue().queue_url(self.url(queue)).send().await.expect("the queue goes");
    }

    pub async fn has(&self, queue: &str) -> bool {
        self.sqs.get_queue_url().queue_name(queue).send().await.is_ok()
    }

    /// How many messages are visible, and how many hidden.
    pub async fn counts(&self, queue: &str) -> [usize; 2] {
        let request =
            self.sqs.get_queue_attributes().queue_url(self.url(queue)).attribute_names(QueueAttributeName::All);
        let attributes = request.send().await.expect("the queue exists").attributes.unwrap_or_default();
        [QueueAttributeName::ApproximateNumberOfMessages, QueueAttributeName::ApproximateNumberOfMessagesNotVisible]
            .map(|name| attributes[&name].parse().expect("a number"))
    }
}
