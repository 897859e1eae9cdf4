//! Reads schemas, contracts and connectors from files, and checks what needs no server.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use lockgate_connector::Role;
use lockgate_schemas::avro::{AvroSchema, Library, Linked};
use lockgate_transforms::Contract;
use serde_json::{Value, json};

use super::{connector_files, lines, read_text};
use crate::config::{BareSource, Plugins, config_from_json, problem_lines};
use crate::worker::ProposedSchema;
use crate::worker::finding::Kind;

/// The files that a command is to read.
#[derive(clap::Args)]
pub struct Selection {
    /// Schemas (.avsc), contracts (YAML or JSON) and connectors (also .properties, or Strimzi's), or folders of them
    #[arg(required = true)]
    pub paths: Vec<PathBuf>,
    /// The subject for a schema, in place of its file's stem; the .avsc files that it uses then only lend their types
    #[arg(long)]
    pub subject: Option<String>,
}

#[derive(Default)]
pub struct Documents {
    /// Those that no contract names. Each stands alone, as do the contracts' schemas.
    pub schemas: Vec<ProposedSchema>,
    pub contracts: Vec<Value>,
    pub connectors: Vec<Value>,
    pub origins: Vec<Origin>,
}

/// Where one of the documents is written.
pub struct Origin {
    pub kind: Kind,
    /// A subject, a `name@version`, or a connector's name.
    pub name: String,
    pub file: PathBuf,
    /// Unless its schema is inline, or it has none.
    pub schema_file: Option<PathBuf>,
}

/// Each file that is at fault, and why.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.iter().map(located).collect::<Vec<_>>().join("\n"))]
pub struct Faults(pub Vec<(PathBuf, String)>);

/// A line for each of a contract's problems.
fn located((file, fault): &(PathBuf, String)) -> String {
    let problems = fault.strip_prefix("\n  ").map_or(vec![&**fault], |list| list.split("\n  ").collect());
    let line = |problem| format!("{}: {problem}", lines::place(file, lines::of_fault(file, problem)));
    problems.into_iter().map(line).collect::<Vec<_>>().join("\n")
}

struct Loader<'a> {
    /// The types of all the `.avsc` files.
    library: Library<'a>,
    documents: Documents,
    named_by_contracts: BTreeSet<PathBuf>,
}

impl Selection {
    pub fn load(&self) -> anyhow::Result<Documents> {
        let documents = self.read(files_under(&self.paths)?)?;
        if documents.origins.is_empty() {
            bail!("found no schema, contract or connector; they are .avsc, .yaml, .yml, .json or .properties files");
        }
        Ok(documents)
    }

    /// Paths may be gone, and there may be no documents.
    pub fn load_existing(&self) -> anyhow::Result<Documents> {
        self.read(self.existing_files()?)
    }

    pub fn existing_files(&self) -> anyhow::Result<Vec<PathBuf>> {
        files_under(&Vec::from_iter(self.paths.iter().filter(|path| path.exists()).cloned()))
    }

    fn read(&self, files: Vec<PathBuf>) -> anyhow::Result<Documents> {
        let mut faults = Vec::new();
        let mut blame = |file: &Path, error: anyhow::Error| faults.push((file.to_owned(), format!("{error:#}")));
        let (avsc, others): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| extension(file) == "avsc");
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
            bail!(Faults(faults));
        }
        self.add_subjects(alone, &mut loader.documents)?;
        Ok(loader.documents)
    }

    fn add_subjects(&self, mut schemas: Vec<(&Path, Linked)>, documents: &mut Documents) -> anyhow::Result<()> {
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
        for (file, linked) in schemas {
            let (subject, file) = (self.subject.clone().unwrap_or_else(|| stem(file)), file.to_owned());
            let schema_file = Some(file.clone());
            documents.origins.push(Origin { kind: Kind::Schema, name: subject.clone(), file, schema_file });
            documents.schemas.push(ProposedSchema { subject, schema: linked.schema });
        }
        Ok(())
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
        let origin = |kind, name, schema_file| Origin { kind, name, file: file.to_owned(), schema_file };
        if is_connector(&document) {
            // The worker checks this too, but could not name the file.
            let config = config_from_json(document.get("config").unwrap_or(&document)).map_err(anyhow::Error::msg)?;
            let name = connector_files::name_in(&document, &config)?.unwrap_or_else(|| stem(file));
            document["name"] = json!(name);
            self.documents.origins.push(origin(Kind::Connector, name, None));
            self.documents.connectors.push(document);
        } else if is_contract(&document) {
            let schema_file = schema_file_of(&document, file);
            if let Some(path) = &schema_file {
                self.named_by_contracts.insert(identity(path));
                let read = || anyhow::Ok(AvroSchema::link(read_schema(path)?, &self.library)?.schema.json);
                let name = document["schema"].as_str().unwrap_or_default().trim();
                document["schema"] = read().with_context(|| format!("schema {name}"))?;
            }
            // The worker checks this too, but could not name the file.
            Contract::parse(document.clone()).map_err(|problems| anyhow!("\n  {}", problems.join("\n  ")))?;
            self.documents.origins.push(origin(Kind::Contract, label_of(&document), schema_file));
            self.documents.contracts.push(document);
        } else if document["type"] != "record" && document.get("$schema").is_none() {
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

/// The subject of a schema's file, unless one is given.
pub fn stem(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn extension(path: &Path) -> String {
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
            let wanted = entry.depth() == 0
                || is_json_or_yaml(entry.path())
                || matches!(extension(entry.path()).as_str(), "avsc" | "properties");
            if wanted && !entry.file_type().is_dir() && seen.insert(identity(entry.path())) {
                files.push(entry.into_path());
            }
        }
    }
    Ok(files)
}

fn is_connector(document: &Value) -> bool {
    ["config", "connector.class"].iter().any(|field| document.get(field).is_some())
}

pub fn is_contract(document: &Value) -> bool {
    !is_connector(document) && ["from", "schema"].iter().any(|field| document.get(field).is_some())
}

/// A contract's `name@version`, even if the rest of it is invalid.
pub fn label_of(contract: &Value) -> String {
    let text = |key| contract[key].as_str().map_or_else(|| contract[key].to_string(), str::to_owned);
    let version: &str = &text("version");
    format!(
        "{}@{}",
        text("name"),
        version.trim().parse::<u32>().map_or(version.to_owned(), |number| number.to_string())
    )
}

/// The file that a contract in `file` names as its schema.
pub fn schema_file_of(contract: &Value, file: &Path) -> Option<PathBuf> {
    let name = contract["schema"].as_str().map(str::trim).filter(|schema| !schema.starts_with('{'))?;
    Some(file.parent().unwrap_or(file).join(name))
}

/// Whatever else the file holds is passed over: a contract in it may name a schema that is yet to be drafted.
pub fn sources_in(file: &Path, plugins: &Plugins) -> anyhow::Result<Vec<BareSource>> {
    let in_file = || file.display().to_string();
    let mut sources = Vec::new();
    for connector in documents_in(file).with_context(in_file)?.iter().filter(|document| is_connector(document)) {
        let config = config_from_json(connector.get("config").unwrap_or(connector));
        let config = config.map_err(anyhow::Error::msg).with_context(in_file)?;
        if !plugins.plugin_of(&config).is_ok_and(|(plugin, _)| plugin.role == Role::Sink) {
            let invalid = |problems: Vec<_>| anyhow!("{} is invalid:{}", in_file(), problem_lines(&problems));
            sources.push(plugins.source(&config).map_err(invalid)?);
        }
    }
    Ok(sources)
}

pub fn documents_in(file: &Path) -> anyhow::Result<Vec<Value>> {
    parse_documents(file, &read_text(file)?)
}

pub fn parse_documents(file: &Path, content: &str) -> anyhow::Result<Vec<Value>> {
    let documents: Vec<Value> = match extension(file).as_str() {
        "json" => vec![serde_json::from_str(content)?],
        "properties" => connector_files::from_properties(content)?,
        _ => yaml_documents(content)?,
    };
    let mut unpacked = Vec::new();
    documents.into_iter().try_for_each(|document| connector_files::unpack(document, &mut unpacked))?;
    Ok(unpacked)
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
