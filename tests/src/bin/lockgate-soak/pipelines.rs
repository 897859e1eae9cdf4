//! The contracts and connectors.

use std::time::Duration;

use lockgate_tests::{PASSWORD, amend};
use mongodb::bson::doc;
use reqwest::Method;
use serde_json::{Value, json};

use crate::World;
use crate::workers::Site;

/// Each is a contract of the same name.
pub const TABLES: [&str; 2] = ["accounts", "transfers"];
pub const COLLECTIONS: [&str; 2] = ["wallets", "payments"];
/// The accounts' changes as events. Its sink only appends, so a repeated write would show.
pub const EVENTS: &str = "movements";
const REQUEST_LIMIT: Duration = Duration::from_secs(15);

pub fn amount_field(version: u32) -> &'static str {
    if version == 2 { "amount" } else { "cents" }
}

/// The contracts of tables and collections that a site publishes.
pub fn contracts_of(world: &World, site: &Site) -> Vec<&'static str> {
    let collections = if site.name == world.cluster.name { &COLLECTIONS[..] } else { &[] };
    [&TABLES[..], collections].concat()
}

fn contract(name: &str, version: u32, from: &str) -> Value {
    let fields = [("id", "long"), (amount_field(version), "long"), ("version", "long"), ("cause", "string")];
    let mut steps = vec![json!({"set": {"cause": "op"}})];
    steps.extend(COLLECTIONS.contains(&name).then(|| json!({"rename": {"_id": "id"}})));
    steps.extend((version == 3).then(|| json!({"rename": {"amount": "cents"}})));
    json!({
        "name": name,
        "version": version,
        "from": from,
        "key": ["id"],
        "partitions": 4,
        "topic_config": {"min.compaction.lag.ms": "86400000"},
        "schema": {"type": "record", "name": "Row", "fields": fields.map(|(name, ty)| json!({"name": name, "type": ty}))},
        "chains": [{"steps": steps}],
    })
}

/// Any answer but a success is taken for an outage.
async fn send(world: &World, site: &Site, method: Method, path: &str, body: Value) {
    let attempt = async || site.try_send(method.clone(), path, &body, REQUEST_LIMIT).await;
    world.journal.insist(&format!("{method} {path}"), attempt).await;
}

async fn put_contract(world: &World, site: &Site, contract: Value) {
    let path = format!("/contracts/{}/versions/{}", contract["name"].as_str().expect("a name"), contract["version"]);
    send(world, site, Method::PUT, &path, contract).await;
}

async fn put_connector(world: &World, site: &Site, name: &str, config: Value) {
    send(world, site, Method::PUT, &format!("/connectors/{name}/config"), config).await;
}

/// `name` is also that of its slot and publication, and its topic prefix.
async fn put_postgres_source(world: &World, site: &Site, name: &str, contracts: &str) {
    let hosts = world.servers.source_links.each_ref().map(|link| format!("127.0.0.1:{}", link.port));
    let config = world.servers.source().source_config(json!({
        "database.hostname": hosts.join(","),
        "database.port": null,
        "slot.name": name,
        "publication.name": name,
        "topic.prefix": name,
        "snapshot.range.bytes": "16384",
        "contracts": contracts,
    }));
    put_connector(world, site, name, config).await;
}

pub async fn deploy(world: &World) {
    tokio::join!(deploy_at(world, &world.cluster), deploy_at(world, &world.edge));
}

async fn deploy_at(world: &World, site: &Site) {
    let (servers, names) = (&world.servers, contracts_of(world, site));
    let table = |name: &str| format!("{}.public.{name}", site.name);
    for name in &names {
        let from = if TABLES.contains(name) { table(name) } else { servers.mongo_source.topic(name) };
        for version in [2, 3] {
            put_contract(world, site, contract(name, version, &from)).await;
        }
    }
    put_contract(world, site, amend(contract(EVENTS, 2, &table(TABLES[0])), json!({"kind": "events"}))).await;
    put_postgres_source(world, site, site.name, &format!("{},{EVENTS}", TABLES.join(","))).await;

    let of_version = |version: u32| names.iter().map(|name| format!("{name}@{version}")).collect::<Vec<_>>().join(",");
    let url = format!("jdbc:postgresql://127.0.0.1:{}/{}", servers.target_link.port, site.target.name());
    for (name, contracts, tasks) in [("old", format!("{},{EVENTS}@2", of_version(2)), 3), ("new", of_version(3), 1)] {
        let config = json!({
            "connection.url": url,
            "connection.password": PASSWORD,
            "contracts": contracts,
            "tasks.max": tasks.to_string(),
        });
        put_connector(world, site, name, site.target.bare_sink_config(config)).await;
    }
    if names.contains(&COLLECTIONS[0]) {
        let uri = format!("mongodb://127.0.0.1:{}/?directConnection=true", servers.mongo_link.port);
        let source = json!({"mongodb.connection.string": uri, "contracts": COLLECTIONS.join(",")});
        put_connector(world, site, "mongo", servers.mongo_source.debezium_config(source)).await;
        let sink = json!({"connection.uri": uri, "contracts": of_version(3), "tasks.max": "2"});
        put_connector(world, site, "documents", servers.mongo_target.sink_config(sink)).await;
    }
}

/// Adds a source for a while, and asks for backfills, so that faults meet the steps that only new work takes.
pub async fn admit(world: &World, visitor: &str) {
    let site = &world.cluster;
    put_contract(world, site, contract(visitor, 2, &format!("{visitor}.public.{}", TABLES[0]))).await;
    put_postgres_source(world, site, visitor, visitor).await;
    for name in [TABLES[0], COLLECTIONS[0]] {
        let path = format!("/contracts/{name}/versions/3/backfill");
        // It may be under way already.
        let _ = site.try_send(Method::POST, &path, &Value::Null, REQUEST_LIMIT).await;
    }
}

pub async fn dismiss(world: &World, visitor: &str) {
    wait_until_active(world, &world.cluster, visitor).await;
    let path = format!("/connectors/{visitor}");
    let delete = async || match world.cluster.try_send(Method::DELETE, &path, &Value::Null, REQUEST_LIMIT).await {
        Err(answer) if !answer.starts_with("404") => Err(answer),
        _ => Ok(()),
    };
    world.journal.insist("a connector to be deleted", delete).await;
    let drop_slot = format!("select pg_drop_replication_slot('{visitor}')");
    world.journal.insist("a deleted source's slot", async || world.servers.source().try_rows(&drop_slot).await).await;
}

async fn wait_until_active(world: &World, site: &Site, contract: &str) {
    let path = format!("/contracts/{contract}");
    let is_active = async || {
        let text = site.try_send(Method::GET, &path, &Value::Null, REQUEST_LIMIT).await?;
        let shown: Value = text.parse().map_err(|_| text.clone())?;
        let all_active = |versions: &Vec<Value>| versions.iter().all(|version| version["state"] == "active");
        if shown["versions"].as_array().is_some_and(all_active) { Ok(()) } else { Err(text) }
    };
    world.journal.insist(&format!("{contract} to be active"), is_active).await;
}

pub async fn wait_until_filled(world: &World) {
    for site in [&world.cluster, &world.edge] {
        for name in contracts_of(world, site) {
            wait_until_active(world, site, name).await;
        }
    }
}

/// Transfers that are made from now on, enough to reach every partition, must come to every target.
pub async fn wait_for_new_transfers(world: &World) {
    let made = [(TABLES[1], world.bank.postgres.rush()), (COLLECTIONS[1], world.bank.mongo.rush())];
    for (name, numbers) in &made {
        let list = numbers.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        for site in [&world.cluster, &world.edge].into_iter().filter(|site| contracts_of(world, site).contains(name)) {
            for table in [2, 3].map(|version| format!("{name}_v{version}")) {
                let count = async || site.target.count(&format!("{table} where id in ({list})")).await;
                wait_for_count(world, site, &table, numbers.len(), count).await;
            }
        }
        let collection = world.servers.mongo_target.documents(&format!("{name}_v3"));
        let count = async || collection.count_documents(doc! {"_id": {"$in": numbers}}).await.unwrap_or(0);
        wait_for_count(world, &world.cluster, &format!("collection {name}_v3"), numbers.len(), count).await;
    }
}

async fn wait_for_count(world: &World, site: &Site, target: &str, wanted: usize, count: impl AsyncFn() -> u64) {
    let has_all = async || match count().await as usize {
        found if found == wanted => Ok(()),
        found => Err(format!("it has {found} of {wanted}; the tasks: {}", site.statuses.borrow())),
    };
    let what = format!("new transfers in {target} of the {}", site.name);
    let note_delay = async {
        loop {
            tokio::time::sleep(Duration::from_secs(10)).await;
            world.journal.note(&format!("still no {what}; the tasks: {}", site.statuses.borrow()));
        }
    };
    tokio::select! {
        () = world.journal.insist(&what, has_all) => {}
        () = note_delay => {}
    }
}
