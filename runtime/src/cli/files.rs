//! Reads schemas, contracts and connectors from files, and checks what needs no server.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use lockgate_schemas::avro::{AvroSchema, Library, Linked};
use lockgate_transforms::Contract;
use serde_json::{Value, json};

use super::read_text;
use crate::worker::ProposedSchema;

/// The files that a command is to read.
#[derive(clap::Args)]
pub struct Selection {
    /// Schemas (.avsc), contracts and connectors (YAML or JSON), or folders of them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// The subject for a schema, in place of its file's stem; the .avsc files that it uses then only lend their types
    #[arg(long)]
    subject: Option<String>,
}

#[derive(Default)]
pub struct Documents {
    /// Those that no contract names. Each stands alone, as do the contracts' schemas.
    pub schemas: Vec<ProposedSchema>,
    pub contracts: Vec<Value>,
    pub connectors: Vec<Value>,
}

struct Loader<'a> {
    /// The types of all the `.avsc` files.
    library: Library<'a>,
    documents: Documents,
    named_by_contracts: BTreeSet<PathBuf>,
}

impl Selection {
    /// The error has a line for each file that is at fault.
    pub fn load(&self) -> anyhow::Result<Documents> {
        let mut faults = Vec::new();
        let mut blame = |file: &Path, error: anyhow::Error| faults.push(format!("{}: {error:#}", file.display()));
        let (avsc, others): (Vec<_>, Vec<_>) =
            files_under(&self.paths)?.into_iter().partition(|file| extension(file) == "avsc");
        let read = |file| match read_schema(file) {
            Ok(json) => Some((file, file.display().to_string(), json)),
            Err(error) => {
                blame(file, error);
                None
            }
        };
        let avsc: Vec<_> = avsc.iter().map(PathBuf::as_path).filter_map(read).collect();
        let mut loader = Loader {
            library: Library::default(),
            documents: Documents::default(),
            named_by_contracts: BTreeSet::new(),
        };
        avsc.iter().for_each(|(_, origin, json)| loader.library.add(origin, json));
        for file in &others {
            loader.add_file(file).unwrap_or_else(|error| blame(file, error));
        }
        let mut alone = Vec::new();
        for (file, _, json) in avsc.iter().filter(|(file, ..)| !loader.named_by_contracts.contains(&identity(file))) {
            match AvroSchema::link(json.clone(), &loader.library) {
                Ok(linked) => alone.push((*file, linked)),
                Err(error) => blame(file, error.into()),
            }
        }
        if !faults.is_empty() {
            bail!("{}", faults.join("\n"));
        }
        let documents = Documents { schemas: self.name_subjects(alone)?, ..loader.documents };
        if documents.schemas.is_empty() && documents.contracts.is_empty() && documents.connectors.is_empty() {
            bail!("found no schema, contract or connector; they are .avsc, .yaml, .yml or .json files");
        }
        Ok(documents)
    }

    fn name_subjects(&self, mut schemas: Vec<(&Path, Linked)>) -> anyhow::Result<Vec<ProposedSchema>> {
        if self.subject.is_some() {
            let mut lenders = BTreeSet::new();
            for (file, linked) in &schemas {
                lenders.extend(linked.origins.iter().map(PathBuf::from).filter(|origin| origin != file));
            }
            schemas.retain(|(file, _)| !lenders.contains(*file));
            if schemas.len() != 1 {
                let files: String = schemas.iter().map(|(file, _)| format!("\n  {}", file.display())).collect();
                bail!("--subject needs one .avsc file that no other file uses, and there are {}{files}", schemas.len());
            }
        }
        let stem = |file: &Path| file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let name = |(file, linked): (_, Linked)| ProposedSchema {
            subject: self.subject.clone().unwrap_or_else(|| stem(file)),
            schema: linked.schema,
        };
        Ok(schemas.into_iter().map(name).collect())
    }
}

impl Documents {
    /// As `POST /apply` takes them.
    pub fn to_json(&self) -> Value {
        let schemas =
            self.schemas.iter().map(|one| json!({"subject": one.subject, "schema": one.schema.json.to_string()}));
        json!({"schemas": Value::from_iter(schemas), "contracts": self.contracts, "connectors": self.connectors})
    }
}

impl Loader<'_> {
    fn add_file(&mut self, file: &Path) -> anyhow::Result<()> {
        documents_in(file)?.into_iter().try_for_each(|document| self.add(document, file))
    }

    fn add(&mut self, mut document: Value, file: &Path) -> anyhow::Result<()> {
        let has = |field: &str| document.get(field).is_some();
        if is_connector(&document) {
            self.documents.connectors.push(document);
        } else if has("from") || has("schema") {
            if let Some(name) = document["schema"].as_str().map(str::trim).filter(|schema| !schema.starts_with('{')) {
                let path = file.parent().unwrap_or(file).join(name);
                self.named_by_contracts.insert(identity(&path));
                let read = || anyhow::Ok(AvroSchema::link(read_schema(&path)?, &self.library)?.schema.json);
                document["schema"] = read().with_context(|| format!("schema {name}"))?;
            }
            // The worker checks this too, but could not name the file.
            Contract::parse(document.clone()).map_err(|problems| anyhow!("\n  {}", problems.join("\n  ")))?;
            self.documents.contracts.push(document);
        } else if document["type"] != "record" {
            bail!(
                "this is neither a connector (it has no `config` or `connector.class`) nor a contract (no `from` or `schema`)"
            );
        }
        Ok(())
    }
}

fn read_schema(file: &Path) -> anyhow::Result<Value> {
    Ok(AvroSchema::read_json(&read_text(file)?)?)
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

pub fn is_json_or_yaml(path: &Path) -> bool {
    matches!(extension(path).as_str(), "yaml" | "yml" | "json")
}

/// The same for each way to name a file.
fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// Each file once. In folders, hidden files and other kinds of file are passed over.
fn files_under(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let (mut files, mut seen) = (Vec::new(), BTreeSet::new());
    let visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    for path in paths {
        for entry in
            walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(visible)
        {
            let entry = entry.map_err(|error| anyhow!("{error}"))?;
            let wanted = entry.depth() == 0 || is_json_or_yaml(entry.path()) || extension(entry.path()) == "avsc";
            if wanted && !entry.file_type().is_dir() && seen.insert(identity(entry.path())) {
                files.push(entry.into_path());
            }
        }
    }
    Ok(files)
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
