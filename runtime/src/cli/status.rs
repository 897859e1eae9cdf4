//! `lockgate status`.

use std::collections::{HashMap, HashSet};
use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use console::{Term, measure_text_width, style};
use serde_json::{Value, json};
use tabwriter::TabWriter;

use super::client::{Client, items, text};
use super::contract::{all_contracts, write_versions};
use super::progress::snapshot_line;

const WATCH_INTERVAL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Arguments {
    /// Show it again every two seconds, with rates, until Ctrl-C
    #[arg(long, short)]
    watch: bool,
    #[command(flatten)]
    client: Client,
}

struct Status {
    connectors: Vec<Value>,
    contracts: Vec<Value>,
    taken: Instant,
}

pub async fn run(Arguments { watch, client }: Arguments) -> anyhow::Result<ExitCode> {
    let mut status = Status::take(&client).await?;
    if !watch {
        write!(std::io::stdout(), "{}", status.text(client.json, None)?)?;
        return Ok(if status.has_failure() { ExitCode::FAILURE } else { ExitCode::SUCCESS });
    }
    let mut text = status.text(client.json, Some(&status))?;
    loop {
        if std::io::stdout().is_terminal() && !client.json {
            Term::stdout().clear_screen()?;
            write!(std::io::stdout(), "{}", cropped(&text, Term::stdout().size()))?;
            std::io::stdout().flush()?;
        } else {
            writeln!(std::io::stdout(), "{text}")?;
        }
        tokio::time::sleep(WATCH_INTERVAL).await;
        // A worker that restarts is what one is watching for.
        text = match Status::take(&client).await {
            Ok(next) => {
                let earlier = std::mem::replace(&mut status, next);
                status.text(client.json, Some(&earlier))?
            }
            Err(error) if client.json => json!({"error": format!("{error:#}")}).to_string(),
            Err(error) => format!("error: {error:#}\n"),
        };
    }
}

/// As much as a screen holds, so that its top does not scroll away.
fn cropped(text: &str, (height, width): (u16, u16)) -> String {
    let (mut room, mut shown) = (usize::from(height).saturating_sub(1), String::new());
    for (index, line) in text.lines().enumerate() {
        let Some(left) = room.checked_sub(measure_text_width(line).div_ceil(width.max(1).into()).max(1)) else {
            return format!("{shown}… and {} more lines", text.lines().count() - index);
        };
        room = left;
        shown.extend([line, "\n"]);
    }
    shown
}

impl Status {
    async fn take(client: &Client) -> anyhow::Result<Self> {
        let expanded: serde_json::Map<String, Value> =
            client.get(&["connectors"], &[("expand", "status")]).await?.json().await?;
        let connectors = expanded.into_values().map(|mut connector| connector["status"].take()).collect();
        Ok(Self { connectors, taken: Instant::now(), contracts: all_contracts(client).await? })
    }

    /// Each with its connector.
    fn tasks(&self) -> impl Iterator<Item = (&Value, &Value)> {
        self.connectors
            .iter()
            .flat_map(|connector| items(&connector["tasks"]).iter().map(move |task| (connector, task)))
    }

    fn has_failure(&self) -> bool {
        let mut versions = self.contracts.iter().flat_map(|contract| items(&contract["versions"]));
        self.tasks().any(|(_, task)| task["state"] == "FAILED") || versions.any(|version| version["state"] == "failed")
    }

    /// With an `earlier` one it has rates, and JSON has no line break of its own.
    fn text(&self, as_json: bool, earlier: Option<&Self>) -> anyhow::Result<String> {
        if as_json {
            let end = if earlier.is_some() { "" } else { "\n" };
            return Ok(format!("{}{end}", json!({"connectors": self.connectors, "contracts": self.contracts})));
        }
        let mut parts = vec![table(|out| self.write_connectors(out, earlier))?];
        if !self.contracts.is_empty() {
            parts.push(table(|out| write_versions(out, &self.contracts))?);
        }
        // What is wrong stays in view: a watch keeps its top, and anything else its end.
        let place = if earlier.is_some() { 0 } else { parts.len() };
        parts.splice(place..place, self.tasks().flat_map(remarks).map(|remark| remark + "\n"));
        Ok(parts.join("\n"))
    }

    fn write_connectors(&self, out: &mut impl Write, earlier: Option<&Self>) -> std::io::Result<()> {
        if self.connectors.is_empty() {
            return writeln!(out, "No connectors yet. Start with `lockgate init`, or add some with `lockgate apply`.");
        }
        let rate_column = if earlier.is_some() { "\tA SECOND" } else { "" };
        // With both, a line is too long for most terminals.
        let workers: HashSet<_> = self.tasks().map(|(_, task)| text(&task["worker_id"])).collect();
        let column_of =
            |worker| if earlier.is_none() || workers.len() > 1 { format!("\t{worker}") } else { String::new() };
        writeln!(out, "CONNECTOR\tTYPE\tSTATE\tRECORDS{rate_column}\tDEAD LETTERS\tLAG{}", column_of("WORKER"))?;
        let counts = earlier.into_iter().flat_map(Self::tasks).map(|it| (label(it), it.1["records"].as_u64()));
        let counts: HashMap<_, _> = counts.collect();
        for connector in &self.connectors {
            let (kind, tasks) = (text(&connector["type"]), items(&connector["tasks"]));
            if tasks.is_empty() {
                let [name, state] = [&connector["name"], &connector["connector"]["state"]].map(text);
                writeln!(out, "{name}\t{kind}\t{state}\t\t\t\t{}", if earlier.is_some() { "\t" } else { "" })?;
            }
            for task in tasks {
                let name = label((connector, task));
                let [records, letters] = ["records", "dead_letters"].map(|count| task[count].as_u64().unwrap_or(0));
                let [state, worker] = ["state", "worker_id"].map(|field| text(&task[field]));
                let lag = task["lag_seconds"].as_f64().map_or("-".to_owned(), |seconds| format!("{seconds:.1} s"));
                let rate = earlier.map_or(String::new(), |earlier| {
                    let added = counts.get(&name).and_then(|before| records.checked_sub((*before)?));
                    let seconds = (self.taken - earlier.taken).as_secs_f64();
                    added.filter(|_| seconds > 0.0).map_or("\t-".into(), |it| format!("\t{:.0}", it as f64 / seconds))
                });
                writeln!(out, "{name}\t{kind}\t{state}\t{records}{rate}\t{letters}\t{lag}{}", column_of(worker))?;
            }
        }
        Ok(())
    }
}

fn table(write: impl FnOnce(&mut TabWriter<Vec<u8>>) -> std::io::Result<()>) -> anyhow::Result<String> {
    let mut out = TabWriter::new(Vec::new());
    write(&mut out)?;
    let text = String::from_utf8(out.into_inner()?)?;
    Ok([" FAILED ", " failed "]
        .iter()
        .fold(text, |text, word| text.replace(word, &style(word).red().bold().to_string())))
}

fn label((connector, task): (&Value, &Value)) -> String {
    let name = text(&connector["name"]);
    if items(&connector["tasks"]).len() > 1 { format!("{name}/{}", task["id"]) } else { name.to_owned() }
}

fn remarks((connector, task): (&Value, &Value)) -> Vec<String> {
    let name = label((connector, task));
    let said = [("stopped", &task["trace"]), ("is waiting", &task["waiting"]), ("meanwhile", &task["backlog"])];
    let said = said.into_iter().chain(items(&task["warnings"]).iter().map(|warning| ("warns", warning)));
    let mut remarks: Vec<_> = said.filter_map(|(verb, it)| Some(format!("{name} {verb}: {}", it.as_str()?))).collect();
    let outage =
        |it: &Value| Some(format!("{name} cannot deliver to {}: {}", text(&it["name"]), it["cause"].as_str()?));
    remarks.extend(items(&task["destinations"]).iter().filter_map(outage));
    remarks.extend(task.get("snapshot").map(|snapshot| format!("{name} {}", snapshot_line(snapshot))));
    remarks
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_watch_keeps_its_top_on_a_small_screen() {
        assert_eq!(super::cropped("top\n\nit wraps\nrest\nend\n", (5, 4)), "top\n\nit wraps\n… and 2 more lines");
        assert_eq!(super::cropped("top\nend\n", (3, 4)), "top\nend\n");
    }
}
