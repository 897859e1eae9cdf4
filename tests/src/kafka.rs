use std::fs;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, OwnedMessage};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::wait::PATIENCE;
use crate::{Process, class_path, eventually, free_port, run, scratch_folder, unique};

/// Starts fast and stays small, at the cost of top speed.
pub const LIGHT_JVM: &[&str] = &["-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"];

const DEFAULT_SETTINGS: &str = "
process.roles=broker,controller
controller.listener.names=CONTROLLER
inter.broker.listener.name=CLIENTS
listener.security.protocol.map=CLIENTS:PLAINTEXT,CONTROLLER:PLAINTEXT
log.dirs=data
auto.create.topics.enable=false
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=16777216
";

#[derive(Debug, Clone, Copy, Default)]
pub struct KafkaOptions<'a> {
    /// For `server.properties`, over the defaults. The listener that clients use is named `CLIENTS`.
    pub settings: &'a [(&'a str, &'a str)],
    /// Further listeners, as `NAME://host:port`.
    pub listeners: &'a [&'a str],
    /// Further arguments for `kafka-storage format`, such as `--add-scram`.
    pub format: &'a [&'a str],
    /// Options for the JVM, in place of ones that favour a quick start.
    pub jvm: Option<&'a [&'a str]>,
}

/// One Apache Kafka broker in KRaft mode. It creates no topic unasked.
#[derive(Clone)]
pub struct Kafka(Arc<Broker>);

struct Broker {
    process: Mutex<Option<Arc<Process>>>,
    address: String,
    jvm: Vec<String>,
    folder: TempDir,
}

impl Kafka {
    /// The broker behind `LogKind::Kafka`.
    pub async fn shared() -> Kafka {
        static SHARED: OnceCell<Kafka> = OnceCell::const_new();
        SHARED.get_or_init(|| Kafka::start(KafkaOptions::default())).await.clone()
    }

    pub async fn start(options: KafkaOptions<'_>) -> Kafka {
        Kafka::start_node(options, &unique("test"), &[free_port()], 0).await
    }

    /// Three brokers of one cluster, whose own topics outlast any one of them.
    pub async fn start_three(settings: &[(&str, &str)]) -> Vec<Kafka> {
        let replicated = [
            ("offsets.topic.num.partitions", "3"),
            ("offsets.topic.replication.factor", "3"),
            ("transaction.state.log.num.partitions", "3"),
            ("transaction.state.log.replication.factor", "3"),
            ("transaction.state.log.min.isr", "2"),
        ];
        let (settings, cluster, controllers) =
            ([&replicated[..], settings].concat(), unique("test"), [(); 3].map(|()| free_port()));
        let options = KafkaOptions { settings: &settings, ..KafkaOptions::default() };
        join_all((0..3).map(|index| Kafka::start_node(options, &cluster, &controllers, index))).await
    }

    async fn start_node(options: KafkaOptions<'_>, cluster: &str, controller_ports: &[u16], index: usize) -> Kafka {
        let address = format!("127.0.0.1:{}", free_port());
        let voters: Vec<_> =
            controller_ports.iter().zip(1..).map(|(port, id)| format!("{id}@127.0.0.1:{port}")).collect();
        let own = [format!("CLIENTS://{address}"), format!("CONTROLLER://127.0.0.1:{}", controller_ports[index])];
        let listeners = [&own.each_ref().map(String::as_str)[..], options.listeners].concat().join(",");
        let mut settings = format!(
            "{DEFAULT_SETTINGS}node.id={}\nlisteners={listeners}\ncontroller.quorum.voters={}\n",
            index + 1,
            voters.join(",")
        );
        settings.extend(options.settings.iter().map(|(name, value)| format!("{name}={value}\n")));
        let folder = scratch_folder();
        fs::write(folder.path().join("server.properties"), settings).expect("the settings");

        let jvm = options.jvm.unwrap_or(LIGHT_JVM).iter().map(|option| option.to_string()).collect();
        let kafka = Kafka(Arc::new(Broker { process: Mutex::default(), address, jvm, folder }));
        let mut format = kafka.java("kafka.tools.StorageTool");
        format.args(["format", "--config", "server.properties", "--cluster-id", &format!("{cluster:A<22}")]);
        format.args(options.format);
        run(format).await.success();
        kafka.start_again().await;
        kafka
    }

    fn java(&self, main_class: &str) -> Command {
        let mut command = Command::new("java");
        command.current_dir(self.0.folder.path()).args(&self.0.jvm);
        // The compression libraries unpack themselves there, and a killed JVM would leave them behind.
        command.arg(format!("-Djava.io.tmpdir={}", self.0.folder.path().display()));
        command.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
        command.arg("-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info");
        command.args(["-cp", &class_path(&["kafka"]), main_class]);
        command
    }

    /// On the same port and data.
    pub async fn start_again(&self) {
        let log = self.0.folder.path().join("log");
        fs::write(&log, "").expect("an empty log");
        let mut command = self.java("kafka.Kafka");
        command.arg("server.properties");
        let process = Arc::new(Process::spawn("Kafka", command, &log, libc::SIGKILL));
        *self.0.process.lock().unwrap() = Some(process.clone());
        eventually("Kafka to start", async || {
            process.assert_running();
            process.log().contains("Kafka Server started")
        })
        .await;
    }

    /// An orderly shutdown.
    pub async fn stop(&self) {
        self.process().stop(libc::SIGTERM).await;
    }

    pub fn process(&self) -> Arc<Process> {
        self.0.process.lock().unwrap().clone().expect("the broker was started")
    }

    pub fn bootstrap_servers(&self) -> &str {
        &self.0.address
    }

    /// The start of a config for any client.
    pub fn client_config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.bootstrap_servers());
        config
    }

    pub fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client_config().create().expect("an admin client")
    }

    /// Their names, sorted.
    pub async fn topics(&self) -> Vec<String> {
        let admin = self.admin();
        let list = move || {
            let metadata = admin.inner().fetch_metadata(None, PATIENCE).expect("the broker answers");
            metadata.topics().iter().map(|topic| topic.name().to_owned()).collect::<Vec<_>>()
        };
        let mut names = tokio::task::spawn_blocking(list).await.expect("the topics are listed");
        names.sort();
        names
    }

    pub async fn create_topic(&self, name: &str, partitions: i32, config: &[(&str, &str)]) {
        let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        let topic = config.iter().fold(topic, |topic, (name, value)| topic.set(name, value));
        let results = self.admin().create_topics([&topic], &AdminOptions::new()).await;
        results.expect("the broker answers").remove(0).expect("a new topic");
    }

    /// Writes (key, value) pairs to an existing topic, in the partitions that the Java client would choose.
    pub async fn produce<B: AsRef<[u8]>>(
        &self,
        topic: &str,
        records: impl IntoIterator<Item = (Option<B>, Option<B>)>,
    ) {
        let mut config = self.client_config();
        config.set("partitioner", "murmur2_random").set("enable.idempotence", "true");
        let producer: FutureProducer = config.create().expect("a producer");
        let mut deliveries = Vec::new();
        for (key, value) in records {
            let mut record = FutureRecord::<[u8], [u8]>::to(topic);
            (record.key, record.payload) = (key.as_ref().map(B::as_ref), value.as_ref().map(B::as_ref));
            deliveries.push(producer.send_result(record).map_err(|(error, _)| error).expect("room in the queue"));
        }
        for delivery in deliveries {
            delivery.await.expect("the producer is alive").expect("the broker takes the record");
        }
    }

    /// All that a `read_committed` consumer sees in a topic; nothing if there is no such topic.
    pub async fn read_committed(&self, topic: &str) -> Vec<OwnedMessage> {
        self.fold_committed(topic, Vec::new(), |all, message| all.push(message.detach())).await
    }

    /// The same, one record at a time.
    pub async fn fold_committed<T: Send + 'static>(
        &self,
        topic: &str,
        state: T,
        visit: impl FnMut(&mut T, &BorrowedMessage<'_>) + Send + 'static,
    ) -> T {
        self.fold_topics(&[topic.to_owned()], state, visit).await
    }

    /// The same with one consumer for all `topics`. If there are several, nothing may write to them meanwhile.
    pub async fn fold_topics<T: Send + 'static>(
        &self,
        topics: &[String],
        mut state: T,
        mut visit: impl FnMut(&mut T, &BorrowedMessage<'_>) + Send + 'static,
    ) -> T {
        let (mut config, topics) = (self.client_config(), topics.to_vec());
        config.set("group.id", "harness").set("enable.auto.commit", "false").set("isolation.level", "read_committed");
        config.set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10").set("fetch.queue.backoff.ms", "10");
        let read = move || {
            read_to_end(&config.create().expect("a consumer"), &topics, |message| visit(&mut state, message));
            state
        };
        tokio::task::spawn_blocking(read).await.expect("the topic is read")
    }
}

fn read_to_end(consumer: &BaseConsumer, topics: &[String], mut visit: impl FnMut(&BorrowedMessage<'_>)) {
    let (mut assignment, mut unfinished) = (TopicPartitionList::new(), Vec::new());
    for topic in topics {
        let metadata = consumer.fetch_metadata(Some(topic.as_str()), PATIENCE).expect("the broker answers");
        for partition in metadata.topics()[0].partitions() {
            assignment.add_partition_offset(topic, partition.id(), Offset::Beginning).expect("a valid offset");
            unfinished.push(partition.id());
        }
    }
    consumer.assign(&assignment).expect("an assignment");
    let mut last_heard = Instant::now();
    while !unfinished.is_empty() {
        match consumer.poll(Duration::from_millis(100)) {
            Some(Ok(message)) => {
                visit(&message);
                last_heard = Instant::now();
            }
            // An end does not name its topic, so each stands for one partition of that number.
            Some(Err(KafkaError::PartitionEOF(ended))) => {
                if let Some(at) = unfinished.iter().position(|&partition| partition == ended) {
                    unfinished.swap_remove(at);
                }
            }
            other => assert!(last_heard.elapsed() < PATIENCE, "cannot read {topics:?} to the end: {other:?}"),
        }
    }
}
