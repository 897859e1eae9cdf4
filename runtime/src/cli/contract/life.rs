//! `lockgate contract cutover`, `deprecate` and `retire`.

use std::io::Write;
use std::process::ExitCode;

use reqwest::Method;
use serde_json::{Value, json};

use crate::cli::client::{Client, items, send, text};

#[derive(clap::Args)]
pub struct CutOver {
    /// The contract
    name: String,
    /// A sink or a stopped consumer group; group:NAME if a sink has the group's name
    #[arg(long)]
    reader: String,
    /// The version that it reads
    #[arg(long, value_parser = version_number)]
    from: u32,
    /// The version that it is to read
    #[arg(long, value_parser = version_number)]
    to: u32,
    /// Read the new version from its start (the default for a sink)
    #[arg(long)]
    replay: bool,
    /// Go on from the reader's position (the default for a consumer group)
    #[arg(long, conflicts_with = "replay")]
    no_replay: bool,
    /// Show what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    client: Client,
}

#[derive(clap::Args)]
pub struct Deprecate {
    #[arg(value_name = "NAME@N", value_parser = name_and_version)]
    version: (String, u32),
    /// Take a deprecation back
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    client: Client,
}

#[derive(clap::Args)]
pub struct Retire {
    #[arg(value_name = "NAME@N", value_parser = name_and_version)]
    version: (String, u32),
    /// Even if it still has readers
    #[arg(long)]
    force: bool,
    /// Also delete its topic, which cannot be undone
    #[arg(long)]
    delete_topic: bool,
    #[command(flatten)]
    client: Client,
}

pub fn version_number(text: &str) -> Result<u32, String> {
    text.trim_start_matches('v').parse().map_err(|_| format!("{text} is not a version's number, such as 2"))
}

fn name_and_version(text: &str) -> Result<(String, u32), String> {
    let (name, version) = text.split_once('@').ok_or_else(|| format!("name a version, as in {text}@2"))?;
    Ok((name.to_owned(), version_number(version)?))
}

pub async fn cut_over(arguments: CutOver) -> anyhow::Result<ExitCode> {
    let CutOver { name, reader, from, to, replay, no_replay, dry_run, client } = arguments;
    let replay = (replay || no_replay).then_some(replay);
    let body = json!({"reader": reader, "from": from, "to": to, "replay": replay, "dry_run": dry_run});
    let report: Value =
        send(client.request(Method::POST, &["contracts", &name, "cutover"])?.json(&body)).await?.json().await?;
    let who = format!("{} {}", text(&report["kind"]), text(&report["reader"]));
    if report["moved"] == false {
        return print(&client, &report, format!("{who} was already cut over from {name}@{from} to {name}@{to}"));
    }
    let place = match report["replay"] == true {
        true => "its start".to_owned(),
        false => format!("offsets {}", report["offsets"]),
    };
    let (moved, reads) = if dry_run { ("would be cut over", "would read") } else { ("is cut over", "reads") };
    let (topic, lag) = (text(&report["topic"]), &report["lag"]);
    let headline =
        format!("{who} {moved} from {name}@{from} to {name}@{to}\n  it {reads} {topic} from {place} (lag {lag})");
    print(&client, &report, headline)
}

pub async fn deprecate(Deprecate { version, undo, client }: Deprecate) -> anyhow::Result<ExitCode> {
    change(&client, version, "deprecate", &[("undo", undo)]).await
}

pub async fn retire(Retire { version, force, delete_topic, client }: Retire) -> anyhow::Result<ExitCode> {
    change(&client, version, "retire", &[("force", force), ("delete_topic", delete_topic)]).await
}

async fn change(
    client: &Client,
    (name, version): (String, u32),
    action: &str,
    flags: &[(&str, bool)],
) -> anyhow::Result<ExitCode> {
    let request = client.request(Method::POST, &["contracts", &name, "versions", &version.to_string(), action])?;
    let report: Value = send(request.query(flags)).await?.json().await?;
    print(client, &report, format!("{name}@{version} is {}", text(&report["state"])))
}

fn print(client: &Client, report: &Value, headline: String) -> anyhow::Result<ExitCode> {
    let mut out = std::io::stdout().lock();
    if client.json {
        writeln!(out, "{report}")?;
    } else {
        writeln!(out, "{headline}")?;
        items(&report["notes"]).iter().try_for_each(|note| writeln!(out, "  {}", text(note)))?;
    }
    Ok(ExitCode::SUCCESS)
}
