//! `lockgate contract list` and `show`.

use std::io::Write;
use std::process::ExitCode;

use serde_json::{Value, json};
use tabwriter::TabWriter;

use crate::cli::client::{Client, items, text};

#[derive(clap::Args)]
pub struct List {
    #[command(flatten)]
    client: Client,
}

#[derive(clap::Args)]
pub struct Show {
    /// A contract, or one version of it, as in customers@2
    name: String,
    #[command(flatten)]
    client: Client,
}

pub async fn all_contracts(client: &Client) -> anyhow::Result<Vec<Value>> {
    let mut contracts = Vec::new();
    for name in client.get(&["contracts"], &[]).await?.json::<Vec<String>>().await? {
        contracts.push(client.get(&["contracts", &name], &[]).await?.json().await?);
    }
    Ok(contracts)
}

pub async fn list(List { client }: List) -> anyhow::Result<ExitCode> {
    let contracts = all_contracts(&client).await?;
    let mut out = TabWriter::new(std::io::stdout());
    match contracts.is_empty() {
        _ if client.json => writeln!(out, "{}", json!(contracts))?,
        true => writeln!(out, "No contracts yet. Write one with `lockgate contract draft`, then `lockgate apply` it.")?,
        false => write_versions(&mut out, &contracts)?,
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

pub async fn show(Show { name, client }: Show) -> anyhow::Result<ExitCode> {
    let (name, wanted) = name.split_once('@').map_or((&*name, None), |(name, version)| (name, Some(version)));
    let mut contract: Value = client.get(&["contracts", name], &[]).await?.json().await?;
    if let Some((wanted, versions)) = wanted.zip(contract["versions"].as_array_mut()) {
        let number = super::life::version_number(wanted).map_err(anyhow::Error::msg)?;
        versions.retain(|version| version["version"] == number);
        anyhow::ensure!(!versions.is_empty(), "Contract {name}@{number} not found");
    }
    let mut out = TabWriter::new(std::io::stdout());
    if client.json {
        writeln!(out, "{contract}")?;
    } else {
        write_versions(&mut out, std::slice::from_ref(&contract))?;
        write_details(&mut out, &contract)?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

pub fn write_versions(out: &mut impl Write, contracts: &[Value]) -> std::io::Result<()> {
    writeln!(out, "CONTRACT\tTOPIC\tSTATE\tPUBLISHER\tRECORDS\tSIZE\tREADERS")?;
    for contract in contracts {
        for version in items(&contract["versions"]) {
            let [topic, state, publisher] =
                ["topic", "state", "publisher"].map(|it| version[it].as_str().unwrap_or("-"));
            let state = if version["stalled"] == true { "stalled" } else { state };
            let records = version["size"]["records"].as_u64().map_or("-".to_owned(), |count| count.to_string());
            let size = version["size"]["bytes"].as_u64().map_or("-".to_owned(), in_units);
            let (name, number, readers) =
                (text(&contract["name"]), &version["version"], items(&version["readers"]).len());
            writeln!(out, "{name}@{number}\t{topic}\t{state}\t{publisher}\t{records}\t{size}\t{readers}")?;
        }
    }
    Ok(())
}

fn write_details(out: &mut impl Write, contract: &Value) -> std::io::Result<()> {
    let (name, versions) = (text(&contract["name"]), items(&contract["versions"]));
    if versions.iter().any(|version| !items(&version["readers"]).is_empty()) {
        writeln!(out, "\nREADER\tKIND\tREADS\tSTATE\tLAG")?;
    }
    let mut remarks = Vec::new();
    for version in versions {
        let id = format!("{name}@{}", version["version"]);
        for reader in items(&version["readers"]) {
            let [name, kind, state] = ["name", "kind", "state"].map(|field| text(&reader[field]));
            let through = reader["through"].as_str().map(|layer| format!(" through {layer}")).unwrap_or_default();
            writeln!(out, "{}\t{kind}\t{id}{through}\t{state}\t{}", name.escape_debug(), reader["lag"])?;
        }
        remarks.extend(items(&version["derived"]).iter().map(|derived| format!("{} derives from {id}", text(derived))));
        if let Some(backfill) = version.get("backfill").filter(|backfill| backfill.is_object()) {
            let doing = if backfill["paused"] == true { "is paused in its backfill" } else { "is being backfilled" };
            remarks.push(format!("{id} {doing}{}", crate::cli::reread::progress(backfill)));
        }
        remarks.extend(failure(&id, version));
    }
    remarks.extend(contract["warning"].as_str().map(str::to_owned));
    remarks.iter().try_for_each(|remark| writeln!(out, "\n{remark}"))
}

pub fn failure(id: &str, version: &Value) -> Option<String> {
    let error = version["error"].as_str()?;
    Some(match version["stalled"] == true {
        true => format!("{id} is stalled, since {} has stopped: {error}", text(&version["publisher"])),
        false => format!("{id} failed: {error}"),
    })
}

fn in_units(bytes: u64) -> String {
    let (unit, name) =
        [(1 << 30, "GiB"), (1 << 20, "MiB")].into_iter().find(|(unit, _)| bytes >= *unit).unwrap_or((1 << 10, "KiB"));
    format!("{:.1} {name}", bytes as f64 / unit as f64)
}
