//! The Java clients' settings, translated for librdkafka. Each is honoured, known to have no bearing
//! here, or refused by name. No message repeats the value of a secret.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

use crate::translation::{COMMON, translate_all};
use crate::{ClientOverrides, Error, Result};
use crate::{overrides, security, stores};

/// Settings under librdkafka's names.
pub type Properties = BTreeMap<&'static str, String>;
/// Settings under the Java clients' names.
pub type JavaSettings = BTreeMap<String, String>;
/// What one Java setting becomes, or what is wrong with it.
pub type Translation = Result<Vec<(&'static str, String)>, String>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Admin,
    Producer,
    Consumer,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Producer => "producer",
            Self::Consumer => "consumer",
        }
    }
}

pub struct Settings {
    worker: Arc<JavaSettings>,
    admin: Properties,
    producer: Properties,
    consumer: Properties,
    /// Those that the settings name by their descriptors, which each new client opens again.
    files: Arc<[File]>,
}

impl Settings {
    /// `admin.`, `producer.` and `consumer.` settings go over those at the worker's own level.
    pub fn read(bootstrap_servers: &str, worker: &JavaSettings) -> Result<Self> {
        let mut problems = BTreeMap::new();
        let mut read_role = |role| {
            let (mut properties, wrong) = read_role(role, bootstrap_servers, worker);
            problems.extend(wrong);
            properties.insert("bootstrap.servers", bootstrap_servers.to_owned());
            properties
        };
        let settings = Self {
            worker: Arc::new(worker.clone()),
            admin: read_role(Role::Admin),
            producer: read_role(Role::Producer),
            consumer: read_role(Role::Consumer),
            files: Arc::default(),
        };
        refuse(problems).map(|()| settings)
    }

    /// What is wrong with each setting that [`Self::read`] would refuse.
    pub fn problems(bootstrap_servers: &str, given: &JavaSettings) -> JavaSettings {
        let roles = [Role::Admin, Role::Producer, Role::Consumer];
        roles.into_iter().flat_map(|role| read_role(role, bootstrap_servers, given).1).collect()
    }

    pub fn keeping_open(self, files: Vec<File>) -> Self {
        Self { files: files.into(), ..self }
    }

    /// For a reader that may drain its queue faster than a pause in fetching lasts. A full queue then costs more CPU.
    pub fn refilling_at_once(mut self) -> Self {
        self.consumer.insert("fetch.queue.backoff.ms", "1".to_owned());
        self
    }

    /// One of the worker's own settings, unless it is blank.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.worker.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn is_off(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value.eq_ignore_ascii_case("false"))
    }

    /// The worker's settings that start with `prefix`, without it.
    pub fn under(&self, prefix: &str) -> JavaSettings {
        let strip = |name: &String| Some((name.strip_prefix(prefix)?.to_owned(), self.get(name)?.to_owned()));
        self.worker.keys().filter_map(strip).collect()
    }

    pub fn admin(&self) -> Properties {
        self.admin.clone()
    }

    pub fn producer(&self, given: &JavaSettings) -> Result<Properties> {
        let (properties, problems) = overrides::apply(Role::Producer, &self.producer, given);
        refuse(problems).map(|()| properties)
    }

    /// Under a connector's checked overrides; its producer's are given to [`Self::producer`]. Also gives
    /// the settings for look-ups, which are made as the connector's own principal if it has one.
    pub fn with(&self, given: ClientOverrides<'_>) -> (Self, Properties) {
        let admin = overrides::apply(Role::Admin, &self.admin, given.admin).0;
        let consumer = overrides::apply(Role::Consumer, &self.consumer, given.consumer).0;
        let producer = overrides::apply(Role::Producer, &self.producer, given.producer).0;
        let mut for_lookups = admin.clone();
        let clients = [(given.consumer, &consumer), (given.admin, &admin), (given.producer, &producer)];
        if let Some((_, own)) = clients.iter().find(|(given, _)| given.keys().any(|name| security::owns(name))) {
            for_lookups.retain(|name, _| !security::owns(name));
            for_lookups.extend(own.iter().filter(|(name, _)| security::owns(name)).map(|(name, v)| (*name, v.clone())));
        }
        let (worker, files) = (self.worker.clone(), self.files.clone());
        (Self { worker, admin, producer: self.producer.clone(), consumer, files }, for_lookups)
    }

    /// Half of `buffer_bytes` is for the client's queue. A fetch is counted before it is
    /// decompressed, and a queued record without its bookkeeping, so both limits are lower.
    pub fn consumer(&self, buffer_bytes: usize) -> Properties {
        let mut properties = self.consumer.clone();
        let fetch_bytes = (buffer_bytes / 16).clamp(16 << 10, 8 << 20).to_string();
        properties.entry("fetch.max.bytes").or_insert(fetch_bytes.clone());
        properties.entry("max.partition.fetch.bytes").or_insert(fetch_bytes);
        properties.insert("queued.max.messages.kbytes", (buffer_bytes / 4 / 1024).clamp(1, 1 << 20).to_string());
        properties.insert("queued.min.messages", (buffer_bytes / 4 / 256).clamp(1, 1 << 20).to_string());
        properties
    }
}

/// One kind of client's properties, and what is wrong with each bad setting.
pub fn read_role(role: Role, bootstrap_servers: &str, worker: &JavaSettings) -> (Properties, JavaSettings) {
    let prefix = format!("{}.", role.name());
    let shared = worker.iter().filter(|(name, _)| is_shared(name)).map(|(name, value)| (name.as_str(), value));
    let own = worker.iter().filter_map(|(name, value)| Some((name.strip_prefix(&prefix)?, value)));
    // `admin.listeners` is the API's.
    let own = own.filter(|(name, _)| !name.starts_with("listeners"));
    let own = own.filter(|(name, value)| *name != "bootstrap.servers" || value.trim() != bootstrap_servers.trim());
    let given = shared.chain(own).map(|(name, value)| (name.to_owned(), value.clone())).collect();
    let (translated, mut wrong) = translate_all(role, &given);
    let mut properties = defaults(role);
    properties.extend(translated);
    stores::trust_the_system_lazily(&mut properties);
    if wrong.is_empty() {
        wrong.extend(security::check_complete(&properties));
    }
    let as_written = |(name, why): (String, String)| {
        let prefixed = format!("{prefix}{name}");
        (if worker.contains_key(&prefixed) { prefixed } else { name }, why)
    };
    (properties, wrong.into_iter().map(as_written).collect())
}

/// A setting that has a default here, and so is present and was checked.
pub fn number(properties: &Properties, name: &str) -> usize {
    properties[name].parse().expect("checked by `translate`")
}

fn refuse(problems: impl IntoIterator<Item = (String, String)>) -> Result<()> {
    let problems: Vec<_> = problems.into_iter().map(|(name, why)| format!("`{name}` {why}")).collect();
    if problems.is_empty() { Ok(()) } else { Err(Error::Fatal(format!("bad Kafka settings: {}", problems.join("; ")))) }
}

pub fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| name == *known || (known.ends_with('.') && name.starts_with(known)))
}

/// The settings that every client takes without a prefix, beside those of security.
pub fn common_names() -> impl Iterator<Item = &'static str> {
    COMMON.iter().map(|(name, _)| *name).chain(["request.timeout.ms"])
}

pub fn is_shared(name: &str) -> bool {
    security::owns(name) || common_names().any(|common| common == name)
}

fn defaults(role: Role) -> Properties {
    let common = [
        ("client.id", "lockgate"),
        ("allow.auto.create.topics", "false"),
        ("enable.metrics.push", "false"),
        // As in Java. librdkafka's ten seconds would delay the recovery from an outage.
        ("reconnect.backoff.max.ms", "1000"),
        ("socket.keepalive.enable", "true"),
    ];
    let own: &[_] = match role {
        Role::Admin => &[("enable.auto.commit", "false")],
        Role::Producer => &[
            ("partitioner", "murmur2_random"),
            ("compression.type", "lz4"),
            // A commit sends at once, so lingering only fills batches.
            ("linger.ms", "200"),
            // A partition has one batch in flight, so this is its throughput for each round trip.
            ("batch.size", "1000000"),
            ("batch.num.messages", "100000"),
            ("transaction.timeout.ms", "60000"),
            ("delivery.report.only.error", "true"),
            // The topic sets the limit on a record, and the writer that on its queue.
            ("message.max.bytes", "1000000000"),
            ("queue.buffering.max.messages", "0"),
            ("queue.buffering.max.kbytes", "2147483647"),
        ],
        Role::Consumer => &[
            ("isolation.level", "read_committed"),
            ("auto.offset.reset", "error"),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("enable.partition.eof", "true"),
            ("check.crcs", "true"),
            // One fetch can fill the queue, and the next then waits this long. So often, too, a stalled reader wakes.
            ("fetch.queue.backoff.ms", "2"),
            // For a consumer this is only a floor under `fetch.max.bytes`.
            ("message.max.bytes", "1000"),
            ("receive.message.max.bytes", "1100000000"),
        ],
    };
    common.iter().chain(own).map(|(name, value)| (*name, (*value).to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn java(pairs: &[(&str, &str)]) -> JavaSettings {
        pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
    }

    #[test]
    fn prefixed_settings_go_over_the_workers_and_a_connectors_over_both() {
        let worker = java(&[
            ("client.id", "all"),
            ("producer.client.id", "writes"),
            ("producer.linger.ms", "7"),
            ("producer.bootstrap.servers", "broker:9092"),
            ("consumer.fetch.max.wait.ms", "20"),
            ("key.converter", "not for Kafka"),
        ]);
        let settings = Settings::read("broker:9092", &worker).unwrap();
        let producer = settings.producer(&java(&[("linger.ms", "9"), ("max.request.size", "5000")])).unwrap();
        assert_eq!(settings.admin()["client.id"], "all");
        assert_eq!(settings.consumer(1 << 20)["fetch.wait.max.ms"], "20");
        assert_eq!(
            [&producer["client.id"], &producer["linger.ms"], &producer["message.max.bytes"]],
            ["writes", "9", "5000"]
        );
    }

    #[test]
    fn every_bad_setting_is_named_and_no_secret_is() {
        let worker = java(&[
            ("producer.acks", "1"),
            ("producer.compression.type", "rar"),
            ("consumer.isolation.level", "read_uncommitted"),
            ("admin.no.such.thing", "1"),
            ("ssl.truststore.location", "/no/such/trust.jks"),
            ("ssl.keystore.key", "hunter2"),
            ("sasl.jaas.config", "com.example.Module required password=\"hunter2\";"),
        ]);
        let error = Settings::read("broker:9092", &worker).err().unwrap().to_string();
        assert!(worker.keys().all(|name| error.contains(&format!("`{name}`"))), "{error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
}
