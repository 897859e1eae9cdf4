//! Shows snapshots and backfills as they run: as bars on a terminal, and as lines in a pipe.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::bail;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::Value;

use super::client::{Client, items, text};
use super::contract::failure;

pub const POLL_INTERVAL: Duration = Duration::from_millis(500);
const WITH_ESTIMATE: &str = "{prefix} [{wide_bar}] {human_pos} of about {human_len} rows, {eta} to go";
const WITHOUT_ESTIMATE: &str = "{spinner} {wide_msg}";

/// One read that is under way.
pub struct Read {
    pub label: String,
    /// All that there is to say, in words.
    pub line: String,
    pub rows: u64,
    /// The table's topic, if all of it is read.
    pub table: Option<String>,
}

impl Read {
    /// A `backfill` has no `rows` before its source has started, and while its closing tombstones are written.
    pub fn of_version(id: &str, version: &Value, backfill: &Value) -> Self {
        let rows = backfill["rows"].as_u64().filter(|rows| *rows > 0);
        let line = rows.map_or(format!("{id}: working"), |rows| format!("{id}: {rows} rows read"));
        let table = rows.and(version["from"].as_str()).map(str::to_owned);
        Self { label: id.to_owned(), line, rows: rows.unwrap_or(0), table }
    }
}

#[derive(Default)]
pub struct Display {
    screen: MultiProgress,
    bars: HashMap<String, ProgressBar>,
    /// By source, asked once.
    estimates: HashMap<String, Value>,
}

impl Display {
    /// Only a bar needs it, and does without if the source cannot tell.
    pub async fn estimate(&mut self, client: &Client, source: &str, read: &Read) -> Option<u64> {
        let table = read.table.as_ref().filter(|_| std::io::stderr().is_terminal())?;
        if !self.estimates.contains_key(source) {
            let asked = async { client.get(&["connectors", source, "estimates"], &[]).await.ok()?.json().await.ok() };
            self.estimates.insert(source.to_owned(), asked.await.unwrap_or_default());
        }
        self.estimates[source][table].as_u64()
    }

    /// Takes the place of all that was shown before.
    pub fn show(&mut self, reads: Vec<(Read, Option<u64>)>) {
        self.bars.retain(|label, _| reads.iter().any(|(read, _)| read.label == *label));
        for (Read { label, line, rows, .. }, estimate) in reads {
            let new = || ProgressBar::no_length().with_prefix(label.clone()).with_finish(ProgressFinish::AndClear);
            let bar = self.bars.entry(label.clone()).or_insert_with(|| self.screen.add(new()));
            if !std::io::stderr().is_terminal() && bar.message() != line {
                eprintln!("{line}");
            }
            let estimate = estimate.filter(|estimate| *estimate >= rows.max(1));
            let style = ProgressStyle::with_template(if estimate.is_some() { WITH_ESTIMATE } else { WITHOUT_ESTIMATE });
            bar.set_style(style.expect("a template").progress_chars("=> "));
            estimate.into_iter().for_each(|estimate| bar.set_length(estimate));
            bar.set_position(rows);
            bar.set_message(line);
            bar.tick();
        }
    }
}

/// As in "snapshot: 4500 of about 10000 rows".
pub fn snapshot_line(snapshot: &Value) -> String {
    let estimate = snapshot["estimated_rows"].as_u64().filter(|estimate| Some(*estimate) >= snapshot["rows"].as_u64());
    format!("snapshot: {}{} rows", snapshot["rows"], estimate.map(|it| format!(" of about {it}")).unwrap_or_default())
}

/// Waits until none of these versions (`name@number`) is being filled. Fails if one cannot be.
pub async fn wait_until_filled(client: &Client, mut versions: Vec<&str>) -> anyhow::Result<()> {
    let mut display = Display::default();
    loop {
        let (mut reads, mut unfilled, mut tasks) = (Vec::new(), Vec::new(), HashMap::new());
        for id in versions {
            let version = version_status(client, id).await?;
            let source = text(&version["publisher"]).to_owned();
            match text(&version["state"]) {
                "failed" => bail!("the files were applied, but {}", failure(id, &version).unwrap_or_default()),
                "backfilling" => unfilled.push(id),
                _ => continue,
            }
            if !tasks.contains_key(&source) {
                let task = running_task(client, &source).await?;
                reads.extend(read_of_task(&source, &task));
                tasks.insert(source.clone(), task);
            }
            if version["backfill"]["paused"] == true {
                bail!("the backfill of {id} is paused; go on with `lockgate contract backfill {id} --resume`");
            }
            // The source's snapshot fills all its versions at once.
            if tasks[&source]["snapshot"].is_null() && version["backfill"]["rows"].as_u64() > Some(0) {
                let read = Read::of_version(id, &version, &version["backfill"]);
                let estimate = display.estimate(client, &source, &read).await;
                reads.push((read, estimate));
            }
        }
        if let (true, Some(id)) = (reads.is_empty(), unfilled.first()) {
            reads.push((Read::of_version(id, &Value::Null, &Value::Null), None));
        }
        display.show(reads);
        if unfilled.is_empty() {
            return Ok(());
        }
        versions = unfilled;
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

pub async fn version_status(client: &Client, id: &str) -> anyhow::Result<Value> {
    let (name, number) = id.rsplit_once('@').unwrap_or_default();
    let contract: Value = client.get(&["contracts", name], &[]).await?.json().await?;
    let version =
        items(&contract["versions"]).iter().find(|version| version["version"].as_u64() == number.parse().ok());
    Ok(version.cloned().unwrap_or_default())
}

async fn running_task(client: &Client, source: &str) -> anyhow::Result<Value> {
    let status: Value = client.get(&["connectors", source, "status"], &[]).await?.json().await?;
    if status["connector"]["state"] != "RUNNING" {
        bail!("connector {source} is not running, so its contracts are not filled; `lockgate resume {source}`");
    }
    Ok(status["tasks"][0].clone())
}

fn read_of_task(source: &str, task: &Value) -> Option<(Read, Option<u64>)> {
    let read = |line, rows| Read { label: source.to_owned(), line, rows, table: None };
    match (task["waiting"].as_str(), &task["snapshot"]) {
        (Some(cause), _) => Some((read(format!("{source} is waiting: {cause}"), 0), None)),
        (None, snapshot) => {
            let read = read(format!("{source} {}", snapshot_line(snapshot)), snapshot["rows"].as_u64()?);
            Some((read, snapshot["estimated_rows"].as_u64()))
        }
    }
}
