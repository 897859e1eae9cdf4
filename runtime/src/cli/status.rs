use std::io::Write;
use std::process::ExitCode;

use serde_json::{Value, json};
use tabwriter::TabWriter;

use super::client::{Client, items, text};
use super::contract::{all_contracts, write_versions};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    client: Client,
}

pub async fn run(Arguments { client }: Arguments) -> anyhow::Result<ExitCode> {
    let expanded: serde_json::Map<String, Value> =
        client.get(&["connectors"], &[("expand", "status")]).await?.json().await?;
    let connectors: Vec<&Value> = expanded.values().map(|connector| &connector["status"]).collect();
    let contracts = all_contracts(&client).await?;
    if client.json {
        writeln!(std::io::stdout(), "{}", json!({"connectors": connectors, "contracts": contracts}))?;
    } else {
        print_tables(&connectors, &contracts)?;
    }
    let failed =
        connectors.iter().flat_map(|connector| items(&connector["tasks"])).any(|task| task["state"] == "FAILED")
            || contracts
                .iter()
                .flat_map(|contract| items(&contract["versions"]))
                .any(|version| version["state"] == "failed");
    Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn print_tables(connectors: &[&Value], contracts: &[Value]) -> std::io::Result<()> {
    let mut out = TabWriter::new(std::io::stdout());
    let mut remarks = Vec::new();
    match connectors {
        [] => writeln!(out, "No connectors yet. Add some with `lockgate apply`.")?,
        _ => writeln!(out, "CONNECTOR\tTYPE\tSTATE\tRECORDS\tDEAD LETTERS\tWORKER")?,
    }
    for connector in connectors {
        let (name, kind, tasks) = (text(&connector["name"]), text(&connector["type"]), items(&connector["tasks"]));
        if tasks.is_empty() {
            writeln!(out, "{name}\t{kind}\t{}\t\t\t", text(&connector["connector"]["state"]))?;
        }
        for task in tasks {
            let name = if tasks.len() > 1 { format!("{name}/{}", task["id"]) } else { name.to_owned() };
            let [records, dead_letters] = ["records", "dead_letters"].map(|count| task[count].as_u64().unwrap_or(0));
            let [state, worker] = ["state", "worker_id"].map(|field| text(&task[field]));
            writeln!(out, "{name}\t{kind}\t{state}\t{records}\t{dead_letters}\t{worker}")?;
            let said = [("stopped", &task["trace"]), ("is waiting", &task["waiting"]), ("meanwhile", &task["backlog"])];
            let said = said.into_iter().chain(items(&task["warnings"]).iter().map(|warning| ("warns", warning)));
            remarks.extend(said.filter_map(|(verb, remark)| Some(format!("{name} {verb}: {}", remark.as_str()?))));
        }
    }
    if !contracts.is_empty() {
        writeln!(out)?;
        write_versions(&mut out, contracts)?;
    }
    remarks.iter().try_for_each(|remark| writeln!(out, "\n{remark}"))?;
    out.flush()
}
