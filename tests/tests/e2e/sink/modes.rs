//! The modes of both classes, on flat records as other producers write them.

use lockgate_tests::{Database, Kafka, LogKind, PASSWORD, Worker, amend, unique};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};
use serde_json::{Value, json};

use super::{Pipeline, advised, shows};

const JSON: &str = "org.apache.kafka.connect.json.JsonConverter";
/// 2024-07-01T12:00:00Z.
const NOON_MS: i64 = 1_719_835_200_000;

/// A topic `<schema>.Items` with the rows 1 and 2, whose sinks each have a database of their own.
struct Items {
    schema: String,
    producer: FutureProducer,
    worker: Worker,
}

impl Items {
    async fn new() -> Self {
        let (kafka, schema) = (Kafka::shared().await, unique("sales"));
        let items = Self {
            schema,
            producer: kafka.client_config().create().unwrap(),
            worker: Worker::start(LogKind::Kafka).await,
        };
        kafka.create_topic(&items.topic(), 1, &[]).await;
        items.send(1, Some("anchor")).await;
        items.send(2, Some("buoy")).await;
        items
    }

    fn topic(&self) -> String {
        format!("{}.Items", self.schema)
    }

    async fn send(&self, id: i32, name: Option<&str>) {
        let key =
            json!({"schema": {"type": "struct", "fields": [{"field": "id", "type": "int32"}]}, "payload": {"id": id}});
        let fields = json!([
            {"field": "id", "type": "int32"},
            {"field": "Name", "type": "string"},
            {"field": "at", "type": "int64", "name": "org.apache.kafka.connect.data.Timestamp"},
            {"field": "zoned", "type": "string", "name": "io.debezium.time.ZonedTimestamp"},
        ]);
        let row = json!({"id": id, "Name": name, "at": NOON_MS, "zoned": "2024-07-01T12:00:00Z"});
        let value = name.map(|_| json!({"schema": {"type": "struct", "fields": fields}, "payload": row}).to_string());
        let (topic, key) = (self.topic(), key.to_string());
        let headers = OwnedHeaders::new().insert(Header { key: "tag", value: Some(&format!("t{id}")) });
        let mut record = FutureRecord::<String, String>::to(&topic).key(&key).headers(headers);
        record.payload = value.as_ref();
        self.producer.send(record, None).await.unwrap();
    }

    async fn debezium(&self, name: &str, copy: &Database, options: Value) {
        let own = json!({"topics": self.topic(), "key.converter": JSON, "value.converter": JSON});
        let name = format!("{}-{name}", self.schema);
        self.worker.put_connector(&name, amend(copy.bare_sink_config(own), options)).await.success();
    }

    async fn confluent(&self, name: &str, copy: &Database, options: Value) {
        let class = json!({
            "connector.class": "io.confluent.connect.jdbc.JdbcSinkConnector",
            "connection.user": "postgres", "connection.password": PASSWORD, "connection.sslmode": "disable",
        });
        let mut options = amend(class, options);
        options["connection.username"] = Value::Null;
        self.debezium(name, copy, options).await;
    }

    async fn failure(&self, name: &str) -> String {
        self.worker.wait_for_failure(&format!("{}-{name}", self.schema)).await
    }
}

#[tokio::test]
async fn confluent_s_class_has_its_own_names_and_defaults() {
    let (items, copy) = (Items::new().await, Database::new().await);
    let table = format!("{}.\"Items\"", items.schema);
    let upsert = |changes| amend(json!({"insert.mode": "upsert", "pk.mode": "record_key"}), changes);
    items.confluent("a", &copy, upsert(json!({}))).await;
    assert!(items.failure("a").await.contains("auto.create=true"));
    items.confluent("a", &copy, upsert(json!({"auto.create": true, "fields.whitelist": "Name"}))).await;
    shows(&items.worker, &copy, &format!("select id, \"Name\" from {table} order by id"), &["1|anchor", "2|buoy"])
        .await;

    items.confluent("a", &copy, upsert(json!({"auto.create": true}))).await;
    items.send(1, Some("chain")).await;
    let trace = items.failure("a").await;
    assert!(trace.contains("auto.evolve=true") && advised(&trace).contains("\"zoned\" text"), "{trace}");
    items.send(2, None).await;
    let evolving = json!({"auto.evolve": true, "db.timezone": "Europe/Paris"});
    items.confluent("a", &copy, upsert(evolving.clone())).await;
    assert!(items.failure("a").await.contains("delete.enabled"));
    items.confluent("a", &copy, upsert(amend(evolving, json!({"delete.enabled": true})))).await;
    shows(
        &items.worker,
        &copy,
        &format!("select * from {table}"),
        &["1|chain|2024-07-01 14:00:00|2024-07-01T12:00:00Z"],
    )
    .await;

    let by_place = json!({
        "pk.mode": "kafka", "pk.fields": "t,p,o", "auto.create": true, "delete.enabled": false,
        "table.name.format": "History", "quote.sql.identifiers": "never",
    });
    items.confluent("b", &copy, by_place).await;
    shows(&items.worker, &copy, "select p, o, name from history order by o", &["0|0|anchor", "0|1|buoy", "0|2|chain"])
        .await;
}

#[tokio::test]
async fn debezium_s_class_honours_its_rarer_modes() {
    let (items, copy) = (Items::new().await, Database::new().await);
    items.send(1, Some("chain")).await;
    items.send(2, None).await;
    let mirror = |table: &str, changes| {
        let mirror = json!({
            "insert.mode": "upsert", "primary.key.mode": "record_key", "delete.enabled": true,
            "schema.evolution": "basic", "collection.name.format": table,
        });
        amend(mirror, changes)
    };
    copy.execute(
        "create table zones (id int primary key, name text, at timestamptz, zoned timestamp);
         create table every (id int primary key); create table seen (name text);
         create function note() returns trigger language plpgsql as $$ begin insert into seen values (new.name); return new; end $$;
         create trigger note before insert on every for each row execute function note()",
    )
    .await;
    let passthrough = "io.debezium.sink.naming.PassthroughCollectionNamingStrategy";
    let (in_schema, one_row) = (format!("select id, name from {}.items", items.schema), &["1|chain"][..]);
    for (table, changes, query, rows) in [
        (
            "by_header",
            json!({"primary.key.mode": "record_header"}),
            "select tag, name from by_header",
            &["t1|chain"][..],
        ),
        (
            "by_value",
            json!({"primary.key.mode": "record_value", "primary.key.fields": "id"}),
            "select id, name from by_value",
            one_row,
        ),
        ("${topic}", json!({"collection.naming.strategy": passthrough}), &in_schema, one_row),
        (
            "zones",
            json!({"use.time.zone": "GMT+2"}),
            "select at at time zone 'UTC', zoned from zones",
            &["2024-07-01 10:00:00|2024-07-01 14:00:00"],
        ),
        (
            "every",
            json!({"keyed.message.batch.mode": "passthrough"}),
            "select name from seen order by 1",
            &["anchor", "buoy", "chain"],
        ),
    ] {
        items.debezium(&unique("sink"), &copy, mirror(table, changes)).await;
        shows(&items.worker, &copy, query, rows).await;
    }

    let unknown_zone = copy.bare_sink_config(json!({"topics": "t", "use.time.zone": "Europe/Atlantis"}));
    assert!(items.worker.put_connector("zone", unknown_zone).await.refusal(400).contains("use.time.zone"));
    items.debezium("valid", &copy, json!({"topics": "still.empty", "schema.evolution": "validate-only"})).await;
    assert!(items.failure("valid").await.contains("\"still_empty\""));
}

#[tokio::test]
async fn an_envelope_s_delete_finds_its_row_by_fields_of_the_value() {
    let setup = "create table users (id int primary key, mail text not null); alter table users replica identity full";
    let p = Pipeline::capturing(setup).await;
    p.write("insert into users values (1, 'a'), (2, 'b')").await;
    p.sink(&["users"], json!({"primary.key.mode": "record_value", "primary.key.fields": "mail"})).await;
    p.ends_equal("users").await;
    p.write("update users set id = 3 where id = 2; delete from users where id = 1").await;
    p.shows("select * from users", &["3|b"]).await;
}
