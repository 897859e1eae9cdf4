//! `lockgate import`: says whether a Kafka Connect cluster's connectors will run here, and moves them.

mod handover;
mod peer;
mod translation;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use lockgate_connector::Config;
use reqwest::Method;
use serde::Serialize;
use serde_json::{Value, json};

use self::handover::{Handover, Standing};
use self::peer::Peer;
use self::translation::Translation;
use super::client::{Client, items, text};
use crate::config::{config_from_json, parse_properties};
use crate::worker::suggestion;

/// The first that can stop a connector and show its offsets.
const OLDEST_CONNECT: [u32; 2] = [3, 5];
/// From this on, Confluent's numbers are four ahead of Kafka's.
const CONFLUENT_MAJORS: std::ops::RangeFrom<u32> = 5..;

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 1 if a connector cannot move or did not. Whatever went wrong, it is safe to run again."
)]
pub struct Arguments {
    /// Kafka Connect's address; LOCKGATE_CONNECT_USER_INFO holds user:password
    #[arg(value_name = "CONNECT_URL")]
    from: String,
    /// Which connectors [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Connect's worker properties, for the converters and client settings that connectors inherit
    #[arg(long, value_name = "FILE")]
    worker_file: Option<PathBuf>,
    /// Stop each connector there and go on from its offsets here; without this nothing is changed
    #[arg(long = "move")]
    moves: bool,
    /// Set an option here, or remove it with an empty value; may be repeated
    #[arg(long, value_name = "OPTION=VALUE", value_parser = option_and_value)]
    set: Vec<(String, String)>,
    /// Go on from a replication slot that is ahead of Debezium's offset
    #[arg(long)]
    trust_slot: bool,
    #[command(flatten)]
    client: Client,
}

fn option_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (option, value) = text.split_once('=').ok_or("write it as OPTION=VALUE")?;
    Ok((option.trim().to_owned(), value.to_owned()))
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    CanMove,
    CannotMove,
    Moved,
    AlreadyMoved,
    NotMoved,
}

#[derive(Serialize)]
struct Report {
    name: String,
    verdict: Verdict,
    obstacles: Vec<String>,
    notes: Vec<String>,
}

struct Import<'a> {
    arguments: &'a Arguments,
    there: Peer<'a>,
    here: Peer<'a>,
    worker_file: Option<Config>,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let import = Import {
        worker_file: arguments.worker_file.as_deref().map(read_worker_file).transpose()?,
        there: Peer::connect(&arguments.from)?,
        here: Peer::Lockgate(&arguments.client),
        arguments: &arguments,
    };
    import.check_clusters().await?;
    let mut reports = Vec::new();
    for name in import.names().await? {
        let mut report = Report { name, verdict: Verdict::CannotMove, obstacles: Vec::new(), notes: Vec::new() };
        if let Err(error) = import.one(&mut report).await {
            report.obstacles.push(format!("{error:#}"));
        }
        if !arguments.client.json {
            report.print()?;
        }
        reports.push(report);
    }
    if arguments.client.json {
        writeln!(std::io::stdout(), "{}", json!(reports))?;
    } else if reports.iter().any(|report| report.verdict == Verdict::CanMove) {
        writeln!(std::io::stdout(), "\nNothing was changed. Add --move to move them.")?;
    } else if reports.is_empty() {
        writeln!(std::io::stdout(), "Kafka Connect has no connectors.")?;
    }
    Ok(if reports.iter().all(|report| report.obstacles.is_empty()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn read_worker_file(path: &Path) -> anyhow::Result<Config> {
    let config = parse_properties(&super::read_text(path)?).map_err(anyhow::Error::msg);
    let config = config.with_context(|| format!("cannot read {}", path.display()))?;
    if !["key.converter", "value.converter"].iter().all(|option| config.contains_key(*option)) {
        bail!("{} is not Connect's worker file, which has key.converter and value.converter", path.display());
    }
    Ok(config)
}

fn is_too_old(version: &str) -> bool {
    let mut parts = version.split(['.', '-']).map(str::parse::<u32>);
    let (Some(Ok(major)), Some(Ok(minor))) = (parts.next(), parts.next()) else { return false };
    let is_confluent = CONFLUENT_MAJORS.contains(&major) && version.contains("-c");
    [if is_confluent { major - 4 } else { major }, minor] < OLDEST_CONNECT
}

impl Import<'_> {
    async fn check_clusters(&self) -> anyhow::Result<()> {
        let (there, here) = (self.there.get(&[]).await?, self.here.get(&[]).await?);
        if here.get("lockgate_version").is_none() {
            bail!("--url is not a Lockgate worker; both listen on port 8083 unless they are told otherwise");
        }
        if there.get("lockgate_version").is_some() || there.get("kafka_cluster_id").is_none() {
            bail!("the first argument is not the address of Kafka Connect");
        }
        let version = text(&there["version"]);
        if is_too_old(version) {
            bail!(
                "Kafka Connect {version} cannot stop a connector or show its offsets; upgrade it to Kafka 3.5 or later"
            );
        }
        let [theirs, ours] = [&there, &here].map(|about| text(&about["kafka_cluster_id"]));
        if theirs != ours {
            bail!(
                "Kafka Connect is on the Kafka cluster {theirs}, and this worker's log is {ours}, so its topics and \
                 offsets are not here; start the worker with Connect's bootstrap.servers"
            );
        }
        Ok(())
    }

    async fn names(&self) -> anyhow::Result<Vec<String>> {
        let listed = self.there.get(&["connectors"]).await?;
        let mut all: Vec<String> = items(&listed).iter().map(|name| text(name).to_owned()).collect();
        all.sort();
        let wanted = &self.arguments.names;
        if let Some(name) = wanted.iter().find(|name| !all.contains(name)) {
            bail!("Kafka Connect has no connector {name}{}", suggestion(name, all.iter().map(String::as_str)));
        }
        all.retain(|name| wanted.is_empty() || wanted.contains(name));
        Ok(all)
    }

    async fn one(&self, report: &mut Report) -> anyhow::Result<()> {
        let name = report.name.clone();
        let info = self.there.get(&["connectors", &name]).await?;
        let original = config_from_json(&info["config"]).map_err(anyhow::Error::msg)?;
        let is_source = info["type"] == "source";
        let trusts_slot = self.arguments.trust_slot || translation::trusts_slot(&original);
        let handover = Handover { there: &self.there, here: &self.here, name: &name, is_source, trusts_slot };
        let state = match handover.standing().await? {
            Standing::There(state) => state,
            Standing::Here(state) => {
                if self.arguments.moves {
                    handover.unmark().await?;
                }
                report.verdict = Verdict::AlreadyMoved;
                report.notes.extend(handover.note_on(&state));
                return Ok(());
            }
        };
        let Translation { config, notes } =
            Translation::new(original, is_source, self.worker_file.as_ref(), &self.arguments.set)?;
        (report.notes, report.obstacles) = (notes, self.obstacles(&name, &config).await?);
        if !report.obstacles.is_empty() {
            return Ok(());
        }
        report.verdict = Verdict::CanMove;
        if self.arguments.moves {
            report.verdict = Verdict::NotMoved;
            report.notes.extend(handover.carry_out(config, &state).await?);
            report.verdict = Verdict::Moved;
        }
        Ok(())
    }

    /// The worker asks the connector's database too.
    async fn obstacles(&self, name: &str, config: &Config) -> anyhow::Result<Vec<String>> {
        let proposal = json!({"connectors": [{"name": name, "config": config}]});
        let findings = self.here.call(Method::POST, &["check"], proposal).await?;
        let reasons = items(&findings).iter().flat_map(|finding| items(&finding["reasons"]));
        Ok(reasons.map(|reason: &Value| text(&reason["cause"]).to_owned()).collect())
    }
}

impl Report {
    fn print(&self) -> std::io::Result<()> {
        let mut out = std::io::stdout().lock();
        writeln!(out, "{}: {}", self.name, text(&json!(self.verdict)).replace('_', " "))?;
        let lines = self.obstacles.iter().map(|line| ('!', line)).chain(self.notes.iter().map(|line| ('-', line)));
        lines.into_iter().try_for_each(|(sign, line)| writeln!(out, "  {sign} {}", line.replace('\n', "\n    ")))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn knows_kafkas_and_confluents_versions() {
        let too_old = ["2.8.2", "3.4.1", "7.4.0-ccs", "3.5.0", "4.0.0", "7.5.1-ce", "unknown"].map(super::is_too_old);
        assert_eq!(too_old, [true, true, true, false, false, false, false]);
    }
}
