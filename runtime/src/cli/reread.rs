//! `lockgate reread`, and what `lockgate contract backfill` shares with it.

use std::io::Write;
use std::process::ExitCode;

use reqwest::Method;
use serde_json::{Value, json};

use super::client::{Client, items, send, text};
use super::progress::{Display, POLL_INTERVAL, Read};

#[derive(clap::Args)]
pub struct Steering {
    /// The most rows a second, or 0 for no limit; also changes one that is under way
    #[arg(long, value_name = "ROWS", conflicts_with = "status")]
    pub rate: Option<u32>,
    /// Hold it where it is; the stream goes on
    #[arg(long, group = "action")]
    pause: bool,
    /// Go on after --pause
    #[arg(long, group = "action")]
    resume: bool,
    /// Start over, even if one is under way
    #[arg(long, group = "action")]
    restart: bool,
    /// Only show the progress
    #[arg(long, group = "action")]
    status: bool,
    /// Show the progress while it runs; exits with 1 unless it ends well
    #[arg(long)]
    wait: bool,
}

impl Steering {
    /// `None` if nothing is to change.
    pub fn action(&self) -> Option<&'static str> {
        let flags =
            [(self.pause, "pause"), (self.resume, "resume"), (self.restart, "restart"), (!self.status, "start")];
        flags.into_iter().find_map(|(is_set, action)| is_set.then_some(action))
    }

    /// Sends the order, if any, and gives the status. With `--wait`, that is the first of which `running` says nothing.
    pub async fn send(
        &self,
        client: &Client,
        path: &[&str],
        order: Option<Value>,
        source: &str,
        running: impl Fn(&Value) -> Option<Read>,
    ) -> anyhow::Result<Value> {
        let mut status: Value = match order {
            Some(order) => send(client.request(Method::POST, path)?.json(&order)).await?.json().await?,
            None => client.get(path, &[]).await?.json().await?,
        };
        let mut display = Display::default();
        while let Some(read) = running(&status).filter(|_| self.wait && status["standstill"].is_null()) {
            let estimate = display.estimate(client, source, &read).await;
            display.show(vec![(read, estimate)]);
            tokio::time::sleep(POLL_INTERVAL).await;
            status = client.get(path, &[]).await?.json().await?;
        }
        Ok(status)
    }

    pub fn exit_code<'a>(&self, reads: impl IntoIterator<Item = &'a Value>) -> ExitCode {
        let is_amiss = |read: &Value| read["state"] == "failed" || (self.wait && read["state"] != "done");
        if reads.into_iter().any(is_amiss) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}

/// As in "running, 1200 rows read, at most 500 a second".
pub fn progress(read: &Value) -> String {
    let rows = read["rows"].as_u64().map(|rows| format!(", {rows} rows read"));
    let rate = read["rate"].as_u64().map(|rate| format!(", at most {rate} a second"));
    format!("{}{}{}", text(&read["state"]), rows.unwrap_or_default(), rate.unwrap_or_default())
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The source
    connector: String,
    /// The table or collection; without one, all of the source's re-reads are shown or steered
    table: Option<String>,
    /// Only the rows that match: a SQL condition, or a MongoDB query
    #[arg(long, requires = "table")]
    filter: Option<String>,
    #[command(flatten)]
    steering: Steering,
    /// Give it up
    #[arg(long, group = "action")]
    cancel: bool,
    /// Forget the re-reads that have ended, and the warning of a gap
    #[arg(long, group = "action", conflicts_with = "table")]
    dismiss: bool,
    #[command(flatten)]
    client: Client,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let Arguments { connector, table, filter, steering, cancel, dismiss, client } = arguments;
    let action = match steering.action() {
        _ if cancel => Some("cancel"),
        _ if dismiss => Some("dismiss"),
        Some("start") if table.is_none() && steering.rate.is_none() => None,
        action => action,
    };
    let order = action.map(|action| json!({"action": action, "rate": steering.rate, "table": table, "filter": filter}));
    let is_meant = |read: &&Value| {
        let names = [text(&read["table"]), text(&read["topic"])];
        let is_named = |table: &String| names.iter().any(|name| name == table || name.ends_with(&format!(".{table}")));
        table.as_ref().is_none_or(is_named) && filter.as_ref().is_none_or(|filter| read["filter"] == *filter)
    };
    let line = |read: &Value| {
        let filter = read["filter"].as_str().map(|filter| format!(" where {filter}")).unwrap_or_default();
        let error = read["error"].as_str().map(|error| format!(": {error}")).unwrap_or_default();
        format!("{}{filter}: {}{error}", text(&read["table"]), progress(read))
    };
    let running = |status: &Value| {
        let read = items(&status["rereads"]).iter().filter(is_meant).find(|read| read["state"] == "running")?;
        let table = read["filter"].is_null().then(|| text(&read["topic"]).to_owned());
        let (label, rows) = (text(&read["table"]).to_owned(), read["rows"].as_u64().unwrap_or(0));
        Some(Read { label, line: line(read), rows, table })
    };
    let status = steering.send(&client, &["connectors", &connector, "rereads"], order, &connector, running).await?;
    let reads: Vec<&Value> = items(&status["rereads"]).iter().filter(is_meant).collect();
    let mut lines: Vec<String> = reads.iter().copied().map(line).collect();
    if lines.is_empty() {
        lines.push("No re-reads.".to_owned());
    }
    lines.extend(["standstill", "gap"].iter().filter_map(|field| status[field].as_str().map(str::to_owned)));
    writeln!(std::io::stdout(), "{}", if client.json { status.to_string() } else { lines.join("\n") })?;
    Ok(steering.exit_code(reads))
}
