//! `lockgate dead-letters`.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;

use reqwest::Method;
use serde_json::{Value, json};
use tabwriter::TabWriter;

use super::check::report::one_line;
use super::client::{Client, items, send, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show a connector's dead letters with their causes, or how many each connector has
    List {
        connector: Option<String>,
        /// Also those that were sent again or dismissed
        #[arg(long, requires = "connector")]
        settled: bool,
        #[command(flatten)]
        client: Client,
    },
    /// Send dead letters again, once their cause is mended; exits with 1 unless all were sent
    Replay {
        #[command(flatten)]
        letters: Letters,
        /// Also those that are held back, since they might repeat a write or undo a newer one
        #[arg(long)]
        force: bool,
    },
    /// Mark dead letters as dealt with
    Dismiss(Letters),
}

#[derive(clap::Args)]
pub struct Letters {
    /// The connector that set them aside
    connector: String,
    /// As `list` shows them
    #[arg(value_name = "ID", required_unless_present = "all")]
    ids: Vec<String>,
    /// Every letter that is not yet settled
    #[arg(long, conflicts_with = "ids")]
    all: bool,
    #[command(flatten)]
    client: Client,
}

pub async fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::List { connector: None, client, .. } => count(&client).await.map(|()| ExitCode::SUCCESS),
        Command::List { connector: Some(name), settled, client } => {
            list(&client, &name, settled).await.map(|()| ExitCode::SUCCESS)
        }
        Command::Replay { letters, force } => settle(letters, "replay", force).await,
        Command::Dismiss(letters) => settle(letters, "dismiss", false).await,
    }
}

async fn count(client: &Client) -> anyhow::Result<()> {
    let (counts, mut out): (Value, _) =
        (client.get(&["dead-letters"], &[]).await?.json().await?, TabWriter::new(std::io::stdout()));
    match items(&counts) {
        _ if client.json => writeln!(out, "{counts}")?,
        [] => writeln!(out, "No dead letters.")?,
        counts => {
            writeln!(out, "CONNECTOR\tOPEN\tTOPIC")?;
            for it in counts {
                let more = if it["more"] == true { "+" } else { "" };
                writeln!(out, "{}\t{}{more}\t{}", text(&it["connector"]), it["open"], text(&it["topic"]))?;
            }
        }
    }
    Ok(out.flush()?)
}

async fn list(client: &Client, connector: &str, settled: bool) -> anyhow::Result<()> {
    let (mut from, mut is_empty, mut out) = (None::<String>, true, std::io::stdout());
    loop {
        let mut query = vec![("limit", "500"), ("settled", if settled { "true" } else { "false" })];
        query.extend(from.as_deref().map(|id| ("from", id)));
        let page: Value = client.get(&["connectors", connector, "dead-letters"], &query).await?.json().await?;
        for letter in items(&page["letters"]) {
            is_empty = false;
            writeln!(out, "{}", if client.json { letter.to_string() } else { in_words(letter) })?;
        }
        from = page["next"].as_str().map(str::to_owned);
        match from {
            None if is_empty && !client.json => {
                return Ok(writeln!(out, "No {}dead letters.", if settled { "" } else { "open " })?);
            }
            None => return Ok(()),
            Some(_) => {}
        }
    }
}

fn in_words(letter: &Value) -> String {
    let [id, state, topic, contract] = ["id", "state", "topic", "contract"].map(|field| text(&letter[field]));
    let origin = match letter["offset"].as_i64() {
        Some(offset) => format!("{topic}, partition {}, offset {offset}", letter["partition"]),
        None => [contract, topic].into_iter().find(|it| !it.is_empty()).unwrap_or("unknown origin").to_owned(),
    };
    let details = [("key", "key"), ("cause", "cause"), ("obstacle", "cannot be sent again")].into_iter();
    let details =
        details.filter_map(|(field, label)| Some(format!("\n  {label}: {}", one_line(letter[field].as_str()?))));
    format!("{id} {state}, of {}{}", one_line(&origin), details.collect::<String>())
}

async fn settle(Letters { connector, ids, all, client }: Letters, verb: &str, force: bool) -> anyhow::Result<ExitCode> {
    let mut order = json!({"all": all, "letters": ids, "force": force});
    let (mut counts, mut out) = (BTreeMap::<String, usize>::new(), std::io::stdout());
    loop {
        let request = client.request(Method::POST, &["connectors", &connector, "dead-letters", verb])?;
        let reply: Value = send(request.json(&order)).await?.json().await?;
        let mut lines = Vec::new();
        for (id, letter) in reply["letters"].as_object().into_iter().flatten() {
            let outcome = text(&letter["outcome"]);
            *counts.entry(outcome.to_owned()).or_default() += 1;
            lines.extend(letter["reason"].as_str().map(|reason| format!("{id} {outcome}: {}\n", one_line(reason))));
        }
        lines.extend(items(&reply["notes"]).iter().map(|note| format!("{}\n", text(note))));
        write!(out, "{}", if client.json { format!("{reply}\n") } else { lines.concat() })?;
        if reply["next"].is_null() {
            break;
        }
        order["from"] = reply["next"].clone();
    }
    if !client.json {
        writeln!(out, "{}", summary(&counts))?;
    }
    let is_all_done = counts.keys().all(|outcome| outcome == "sent" || outcome == "dismissed");
    Ok(if is_all_done { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn summary(counts: &BTreeMap<String, usize>) -> String {
    let told = Vec::from_iter(counts.iter().map(|(outcome, count)| format!("{count} {outcome}"))).join(", ");
    match counts.contains_key("held") {
        true => format!("{told}. Dismiss a held letter, or replay its id with --force to write it all the same."),
        false if counts.is_empty() => "No letter was open.".to_owned(),
        false => format!("{told}."),
    }
}
