//! The checks at the end of a run.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::Value;

use crate::World;
use crate::bank::{Rows, documents, table_rows};
use crate::history::{self, Entry, State};
use crate::journal::PATIENCE;
use crate::pipelines::{EVENTS, TABLES, amount_field, contracts_of, wait_until_filled};
use crate::workers::Site;

/// For a target to catch up, given that all tasks were just seen to work.
const SETTLING: Duration = Duration::from_secs(120);

/// By key.
type Topic = BTreeMap<i64, Vec<Entry>>;

pub async fn audit(world: &World, visitors: &[String]) {
    wait_until_filled(world).await;
    for site in [&world.cluster, &world.edge] {
        for name in contracts_of(world, site) {
            for failure in audit_contract(world, site, name).await {
                world.journal.fail(format!("{}: {failure}", site.name));
            }
        }
    }
    for visitor in visitors {
        let topic = read_topic(world, &world.cluster, visitor, 2).await;
        let accounts = source_rows(world, TABLES[0]).await;
        let check = |id: i64| history::check(topic.get(&id).ok_or("it is missing")?);
        if let Some(failure) = summary(&format!("{visitor}.v2"), accounts.into_keys(), check) {
            world.journal.fail(failure);
        }
    }
}

async fn source_rows(world: &World, name: &str) -> Rows {
    let rows = match TABLES.contains(&name) {
        true => table_rows(world.servers.source(), name, "amount").await.map(Rows::from_iter),
        false => documents(&world.servers.mongo_source, name, "amount").await,
    };
    rows.expect("the source is running")
}

async fn audit_contract(world: &World, site: &Site, name: &str) -> Vec<String> {
    let (source, mut failures) = (source_rows(world, name).await, Vec::new());
    let ids = || 1..=source.keys().last().copied().unwrap_or(0);
    let mut topics = Vec::new();
    for version in [2, 3] {
        let topic = read_topic(world, site, name, version).await;
        let check = |id| history::check_to_end(topic.get(&id).map_or(&[][..], Vec::as_slice), source.get(&id).copied());
        failures.extend(summary(&format!("{name}.v{version}"), ids(), check));
        if topic.keys().any(|id| !ids().contains(id)) {
            failures.push(format!("{name}.v{version} has a row that the source never had"));
        }
        topics.push(topic);
    }
    // Targets would be waited for in vain.
    if !failures.is_empty() {
        return failures;
    }
    let rows = Vec::from_iter(source.clone());
    for version in [2, 3] {
        failures.extend(compare_table(world, site, &format!("{name}_v{version}"), version, &rows).await);
    }
    if name == TABLES[0] {
        let events = read_topic(world, site, EVENTS, 2).await;
        let rows =
            events.iter().flat_map(|(id, entries)| entries.iter().filter_map(|entry| Some((*id, entry.state()?))));
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|(id, state)| (*id, state.version));
        failures.extend(compare_table(world, site, &format!("{EVENTS}_v2"), 2, &rows).await);
        topics.push(events);
    }
    let hold_the_same = |id| match topics.iter().all(|topic| streamed(topic, id).eq(streamed(&topics[0], id))) {
        true => Ok(()),
        false => Err("they hold different changes".to_owned()),
    };
    failures.extend(summary(&format!("the versions of {name}"), ids(), hold_the_same));
    if site.name == world.cluster.name {
        failures.extend(compare_collection(world, name, &source).await);
    }
    failures
}

fn streamed(topic: &Topic, id: i64) -> impl Iterator<Item = &Entry> {
    topic.get(&id).into_iter().flatten().filter(|entry| !matches!(entry, Entry::Read(_)))
}

/// Names the first key that fails, and counts them.
fn summary(what: &str, ids: impl Iterator<Item = i64>, check: impl Fn(i64) -> Result<(), String>) -> Option<String> {
    let mut failures = ids.filter_map(|id| Some((id, check(id).err()?)));
    let (id, cause) = failures.next()?;
    Some(format!("{what}, key {id}: {cause} ({} more keys fail)", failures.count()))
}

/// The last answer, once it is right or the time is up.
async fn settled<T>(read: impl AsyncFn() -> Result<T, String>, is_right: impl Fn(&T) -> bool) -> Result<T, String> {
    let deadline = Instant::now() + SETTLING;
    loop {
        let found = read().await;
        if found.as_ref().is_ok_and(&is_right) || Instant::now() > deadline {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

async fn compare_table(world: &World, site: &Site, table: &str, version: u32, rows: &[(i64, State)]) -> Option<String> {
    let read = async || table_rows(&site.target, table, amount_field(version)).await;
    let found = match settled(read, |found| found == rows).await {
        Ok(found) => found,
        Err(error) => return Some(format!("table {table}: {error}")),
    };
    world.journal.tally("rows compared in Postgres targets", rows.len());
    let at = (0..rows.len().max(found.len())).find(|at| rows.get(*at) != found.get(*at))?;
    Some(format!(
        "table {table} has {} rows for {}, and {:?} in place of {:?}",
        found.len(),
        rows.len(),
        found.get(at),
        rows.get(at)
    ))
}

async fn compare_collection(world: &World, name: &str, source: &Rows) -> Option<String> {
    let collection = format!("{name}_v3");
    let read = async || documents(&world.servers.mongo_target, &collection, amount_field(3)).await;
    let found = match settled(read, |found| found == source).await {
        Ok(found) => found,
        Err(error) => return Some(format!("collection {collection}: {error}")),
    };
    world.journal.tally("documents compared in the MongoDB target", source.len());
    let is_equal = |id| match (found.get(&id), source.get(&id)) {
        (found, expected) if found == expected => Ok(()),
        (found, expected) => Err(format!("it has {found:?}, and the source {expected:?}")),
    };
    let surplus = found.keys().filter(|id| !source.contains_key(id));
    summary(&format!("collection {collection}"), source.keys().chain(surplus).copied(), is_equal)
}

/// The committed records, as `lockgate tail` gives them.
async fn read_topic(world: &World, site: &Site, name: &str, version: u32) -> Topic {
    let path = format!("/topics/{name}.v{version}/records?from_start=true&to_end=true");
    let read = async || {
        let mut topic = Topic::new();
        for line in site.try_send(Method::GET, &path, &Value::Null, PATIENCE).await?.lines() {
            let (id, entry) = line.parse().ok().and_then(|record| parse(&record, version)).ok_or(line)?;
            topic.entry(id).or_default().push(entry);
        }
        Ok(topic)
    };
    let topic = world.journal.insist(&format!("the records of {name}.v{version}"), read).await;
    let changes = topic.keys().map(|id| streamed(&topic, *id).count()).sum();
    world.journal.tally("streamed changes checked in topics", changes);
    world.journal.tally("records of snapshots and backfills", topic.values().map(Vec::len).sum::<usize>() - changes);
    topic
}

fn parse(record: &Value, version: u32) -> Option<(i64, Entry)> {
    let (id, value) = (record["key"]["id"].as_i64()?, &record["value"]);
    if value.is_null() {
        return Some((id, Entry::Tombstone));
    }
    let state = State { amount: value[amount_field(version)].as_i64()?, version: value["version"].as_i64()? };
    Some((id, if value["cause"] == "r" { Entry::Read(state) } else { Entry::Streamed(state) }))
}
