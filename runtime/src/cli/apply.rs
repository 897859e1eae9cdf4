use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, anyhow, bail};
use lockgate_transforms::Contract;
use reqwest::Method;
use serde::Serialize;
use serde_json::Value;

use super::client::{Client, items, send, text};
use super::read_text;

#[derive(clap::Args)]
pub struct Arguments {
    /// Contract and connector files (YAML or JSON), or folders of them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    client: Client,
}

#[derive(Default, Serialize)]
struct Documents {
    contracts: Vec<Value>,
    connectors: Vec<Value>,
}

pub async fn run(Arguments { paths, client }: Arguments) -> anyhow::Result<ExitCode> {
    let mut documents = Documents::default();
    let faults: Vec<String> = files_under(&paths)?
        .iter()
        .filter_map(|file| documents.add_file(file).err().map(|error| format!("{}: {error:#}", file.display())))
        .collect();
    if !faults.is_empty() {
        bail!("nothing was applied\n{}", faults.join("\n"));
    }
    if documents.contracts.is_empty() && documents.connectors.is_empty() {
        bail!("found no contract or connector; they are .yaml, .yml or .json files");
    }
    let outcomes: Value = send(client.request(Method::POST, &["apply"])?.json(&documents)).await?.json().await?;
    let mut out = std::io::stdout().lock();
    if client.json {
        writeln!(out, "{outcomes}")?;
        return Ok(ExitCode::SUCCESS);
    }
    for outcome in items(&outcomes) {
        writeln!(out, "{} {} {}", text(&outcome["kind"]), text(&outcome["name"]), text(&outcome["effect"]))?;
        for note in items(&outcome["notes"]) {
            writeln!(out, "  {}", text(note))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

pub fn is_json_or_yaml(path: &Path) -> bool {
    matches!(extension(path).as_str(), "yaml" | "yml" | "json")
}

/// Each file once. In folders, hidden files and other kinds of file are passed over.
fn files_under(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let (mut files, mut seen) = (Vec::new(), std::collections::BTreeSet::new());
    let visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    for path in paths {
        for entry in
            walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(visible)
        {
            let entry = entry.map_err(|error| anyhow!("{error}"))?;
            // A schema comes with the contract that names it.
            let wanted = is_json_or_yaml(entry.path()) || (entry.depth() == 0 && extension(entry.path()) != "avsc");
            let identity = entry.path().canonicalize().unwrap_or_else(|_| entry.path().to_owned());
            if wanted && !entry.file_type().is_dir() && seen.insert(identity) {
                files.push(entry.into_path());
            }
        }
    }
    Ok(files)
}

impl Documents {
    fn add_file(&mut self, file: &Path) -> anyhow::Result<()> {
        documents_in(file)?.into_iter().try_for_each(|document| self.add(document, file))
    }

    fn add(&mut self, mut document: Value, file: &Path) -> anyhow::Result<()> {
        let has = |field: &str| document.get(field).is_some();
        if is_connector(&document) {
            self.connectors.push(document);
        } else if has("from") || has("schema") {
            if let Some(name) = document["schema"].as_str().map(str::trim).filter(|schema| !schema.starts_with('{')) {
                let path = file.parent().unwrap_or(file).join(name);
                let schema = serde_json::from_str(&read_text(&path)?);
                document["schema"] = schema.with_context(|| format!("{} is not JSON", path.display()))?;
            }
            // The worker checks this too, but could not name the file.
            Contract::parse(document.clone()).map_err(|problems| anyhow!("\n  {}", problems.join("\n  ")))?;
            self.contracts.push(document);
        } else if document["type"] != "record" {
            bail!(
                "this is neither a connector (it has no `config` or `connector.class`) nor a contract (no `from` or `schema`)"
            );
        }
        Ok(())
    }
}

pub fn is_connector(document: &Value) -> bool {
    ["config", "connector.class"].iter().any(|field| document.get(field).is_some())
}

pub fn documents_in(file: &Path) -> anyhow::Result<Vec<Value>> {
    let content = read_text(file)?;
    let documents: Vec<Value> = match extension(file).as_str() {
        "json" => vec![serde_json::from_str(&content)?],
        _ => yaml_documents(&content)?,
    };
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

fn yaml_documents(content: &str) -> anyhow::Result<Vec<Value>> {
    // `no`, `007` and `1_000` stay as typed, and an excerpt in an error could show a password.
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        with_snippet: false,
    };
    Ok(serde_saphyr::from_multiple_with_options(content, options)?)
}
