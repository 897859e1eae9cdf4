//! A Kafka Connect worker's own file, and the Kafka options in its connectors.

use std::fs;
use std::time::Duration;

use lockgate_tests::{
    ConnectOptions, Database, Kafka, KafkaConnect, LIGHT_JVM, LogKind, Original, Worker, WorkerOptions, eventually,
    free_port, lockgate, run, scratch_folder, unique,
};
use rdkafka::admin::{AdminOptions, ResourceSpecifier};
use rdkafka::consumer::{BaseConsumer, Consumer};
use serde_json::json;

const JSON: &str = "org.apache.kafka.connect.json.JsonConverter";

/// Why `lockgate run` refuses a file with these settings, saved as on Windows.
async fn refusal(kafka: &Kafka, settings: &[(&str, &str)]) -> String {
    let folder = scratch_folder();
    let lines: String = settings.iter().map(|(name, value)| format!("{name} = {value} \r\n")).collect();
    let text = format!("\u{feff}# Connect\r\n\r\nbootstrap.servers={}\r\n{lines}", kafka.bootstrap_servers());
    fs::write(folder.path().join("connect.properties"), text).unwrap();
    let mut command = lockgate();
    command.current_dir(folder.path()).args(["run", "connect.properties", "--listen"]);
    command.arg(format!("127.0.0.1:{}", free_port()));
    let output = tokio::time::timeout(Duration::from_secs(120), run(command)).await.expect("a refusal");
    assert!(!output.status.success());
    output.stderr
}

#[tokio::test]
async fn connects_file_starts_only_under_another_group_once_connect_has_data() {
    let (kafka, group) = (Kafka::shared().await, unique("connect"));
    let [configs, offsets, status] = ["configs", "offsets", "status"].map(|store| format!("{group}-{store}"));
    kafka.create_topic(&offsets, 25, &[("cleanup.policy", "compact")]).await;
    kafka.produce(&offsets, [(Some("[]"), Some("{}"))]).await;
    let distributed = [
        ("group.id", &*group),
        ("key.converter", JSON),
        ("value.converter", JSON),
        ("value.converter.schemas.enable", "true"),
        ("config.storage.topic", &configs),
        ("config.storage.replication.factor", "1"),
        ("offset.storage.topic", &offsets),
        ("offset.storage.partitions", "25"),
        ("offset.storage.segment.bytes", "10485760"),
        ("status.storage.topic", &status),
        ("status.storage.replication.factor", "1"),
        ("offset.flush.interval.ms", "10000"),
        ("plugin.path", "/usr/share/java"),
        ("exactly.once.source.support", "enabled"),
        ("scheduled.rebalance.max.delay.ms", "0"),
        ("metrics.context.team", "billing"),
        ("consumer.max.poll.records", "100"),
    ];
    let folder = scratch_folder();
    let offsets_file = folder.path().join("connect.offsets").display().to_string();
    fs::write(&offsets_file, "offsets").unwrap();
    let standalone = [("group.id", &*group), ("offset.storage.file.filename", &offsets_file)];
    for file in [&distributed[..], &standalone] {
        let refusal = refusal(&kafka, file).await;
        assert!(refusal.contains("lockgate import") && refusal.contains("--group-id"), "{refusal}");
        // The harness gives a group id of its own.
        let worker = Worker::start_with(LogKind::Kafka, WorkerOptions { properties: file, ..Default::default() }).await;
        assert_eq!(worker.get("/connectors").await.success(), json!([]));
    }
    assert_eq!(
        Vec::from_iter(kafka.topics().await.into_iter().filter(|topic| topic.starts_with(&format!("{group}-")))),
        [&*offsets]
    );
    assert_eq!(kafka.read_committed(&offsets).await.len(), 1);

    let wrong = [("connector.client.config.override.policy", "com.example.Policy"), ("plugin.pth", "/")];
    let refusal = refusal(&kafka, &wrong).await;
    assert!(wrong.iter().all(|(name, _)| refusal.contains(name)), "{refusal}");
}

#[tokio::test]
async fn connects_group_is_never_joined_even_when_it_is_empty() {
    let (kafka, group) = (Kafka::shared().await, unique("connect"));
    let properties = &[("group.id", &*group), ("session.timeout.ms", "6000"), ("heartbeat.interval.ms", "1000")];
    let options = ConnectOptions { avro: false, jvm: LIGHT_JVM, properties };
    let connect = KafkaConnect::start(&kafka, Original::DebeziumPostgres, options).await;
    assert!(refusal(&kafka, &[("group.id", &group)]).await.contains("belongs to Kafka Connect"));
    // Its own shutdown sometimes hangs.
    connect.process().stop(libc::SIGKILL).await;
    let client: BaseConsumer = kafka.client_config().create().unwrap();
    let is_empty = async || {
        let found = client.fetch_group_list(Some(&group), Duration::from_secs(10));
        found.is_ok_and(|found| found.groups().iter().any(|group| group.state() == "Empty"))
    };
    eventually("the group to be empty", is_empty).await;
    assert!(refusal(&kafka, &[("group.id", &group)]).await.contains("belongs to Kafka Connect"));
}

#[tokio::test]
async fn a_connector_chooses_its_topics_settings_its_group_and_its_start() {
    let (kafka, shop, copy) = (Kafka::shared().await, Database::new().await, Database::new().await);
    let policy = [
        ("connector.client.config.override.policy", "Allowlist"),
        ("connector.client.config.override.allowlist", "group.id, auto.offset.reset,client.id,ssl.keystore.location"),
    ];
    let worker = Worker::start_with(LogKind::Kafka, WorkerOptions { properties: &policy, ..Default::default() }).await;
    for table in ["items", "item_notes"] {
        shop.execute(&format!("create table {table} (id int primary key); insert into {table} values (1)")).await;
    }
    let creation = json!({
        "topic.creation.default.partitions": "2",
        "topic.creation.default.retention.ms": "123456789",
        "topic.creation.groups": "kept",
        "topic.creation.kept.include": "none, .*item.*",
        "topic.creation.kept.exclude": ".*notes",
        "topic.creation.kept.cleanup.policy": "compact",
        "admin.override.client.id": "creator",
        "exactly.once.support": "required",
        "transaction.boundary": "interval",
    });
    worker.create("source", shop.source_config(creation)).await;
    for (table, policy, has_default_retention) in [("items", "compact", false), ("item_notes", "delete", true)] {
        let (topic, admin) = (shop.topic(table), kafka.admin());
        worker.wait_for_records(&topic, 1).await;
        let described = admin.describe_configs([&ResourceSpecifier::Topic(&topic)], &AdminOptions::new()).await;
        let config = described.unwrap().remove(0).unwrap();
        let setting = |name| config.get(name).unwrap().value.as_deref().unwrap();
        assert_eq!(
            (setting("cleanup.policy"), setting("retention.ms") == "123456789"),
            (policy, has_default_retention)
        );
        let metadata = admin.inner().fetch_metadata(Some(&topic), Duration::from_secs(60)).unwrap();
        assert_eq!(metadata.topics()[0].partitions().len(), 2);
    }

    let (name, group, topic) = (unique("sink"), unique("chosen"), shop.topic("items"));
    let sink = |reset: &str| {
        copy.sink_config(
            json!({"topics": topic, "consumer.override.group.id": group, "consumer.override.auto.offset.reset": reset}),
        )
    };
    worker.create(&name, sink("none")).await;
    assert!(worker.wait_for_failure(&name).await.contains("auto.offset.reset is none"));
    worker.put_connector(&name, sink("latest")).await.success();
    let member: BaseConsumer = kafka.client_config().set("group.id", &group).create().unwrap();
    eventually("offsets in the chosen group", async || {
        let mut partitions = rdkafka::TopicPartitionList::new();
        partitions.add_partition_range(&topic, 0, 1);
        let committed = member.committed_offsets(partitions, Duration::from_secs(60)).unwrap();
        committed.elements().iter().all(|partition| matches!(partition.offset(), rdkafka::Offset::Offset(_)))
    })
    .await;
    worker.stop_connector(&name).await;
    shop.execute("insert into items values (2)").await;
    worker.wait_for_records(&topic, 2).await;
    worker.resume_connector(&name).await;
    worker.eventually("the row that came while the sink was stopped", async || copy.count("items").await > 0).await;
    assert_eq!(copy.lines("select id from items").await, ["2"]);

    let forbidden = json!({"topics": topic, "consumer.override.fetch.min.bytes": "1", "admin.override.ssl.keystore.location": "/k"});
    let refusal = worker.put_connector("other", copy.sink_config(forbidden)).await.refusal(400);
    assert!(refusal.contains("override.policy does not allow") && refusal.contains("names a file"), "{refusal}");
}
