//! `lockgate init`: from a database's address to files that `lockgate apply` takes. It only reads from the database.

mod address;

use std::collections::HashSet;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use lockgate_connector::{AnyPlugin, SourceConnector};
use lockgate_schemas::Table;
use lockgate_transforms::Contract;
use serde_json::{Map, json};

use super::contract::{privacy_step, shell_word, write_draft};
use crate::config::{Plugins, problem_lines};
use crate::draft::{DEFAULT_SAMPLE, Draft, answer, contract_name, draft_table, find};
use crate::task::needs_of_contracts;
use address::Source;

#[derive(clap::Args)]
pub struct Arguments {
    /// postgres://user:password@host/database (or with PGPASSWORD), or mongodb://user:password@host/database
    address: String,
    /// Only these tables or collections [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    tables: Vec<String>,
    /// The connector's name [default: the database's]
    #[arg(long)]
    name: Option<String>,
    /// A new or empty folder to write to [default: one of that name]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(Default)]
struct Drafts {
    made: Vec<Draft>,
    /// Each table that has none, and why.
    left_out: Vec<(String, String)>,
}

pub async fn run(arguments: Arguments, plugins: Vec<AnyPlugin>) -> anyhow::Result<ExitCode> {
    let source = address::source_at(&arguments.address, arguments.name.as_deref())?;
    let folder = arguments.out.unwrap_or_else(|| source.name.clone().into());
    if fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_some()) {
        bail!("{} is not empty, so nothing was written; choose another folder with --out", folder.display());
    }
    let config = source.options.iter().map(|(option, value)| (option.to_string(), value.clone())).collect();
    let unusable = |problems: Vec<_>| anyhow!("the address cannot be used:{}", problem_lines(&problems));
    let connector = Plugins::new(plugins).source(&config).map_err(unusable)?.connector;
    let drafts = draft_and_check(&*connector, &arguments.tables).await.context("nothing was written")?;
    write(&folder, &source, &drafts.made)?;
    report(&folder, &source, &drafts)?;
    Ok(ExitCode::SUCCESS)
}

async fn draft_and_check(connector: &dyn SourceConnector, wanted: &[String]) -> anyhow::Result<Drafts> {
    let tables = answer(connector.describe()).await?;
    let chosen: Vec<&Arc<Table>> = match wanted {
        [] => tables.iter().collect(),
        _ => wanted.iter().map(|name| find(&tables, name.trim())).collect::<Result<_, _>>()?,
    };
    let (mut drafts, mut names, mut topics) = (Drafts::default(), HashSet::new(), HashSet::new());
    for table in chosen.into_iter().filter(|table| topics.insert(&table.topic)) {
        let whole_name = format!("{}.{}", table.namespace, table.name);
        // File names may be blind to letter case.
        let mut candidates = [&table.name, &whole_name].map(|name| contract_name(name)).into_iter();
        let draft = match candidates.find(|name| names.insert(name.to_lowercase())) {
            Some(name) => draft_table(connector, table, name, 1, DEFAULT_SAMPLE).await.map_err(|it| it.to_string()),
            None => Err("another contract has its name; draft it with `lockgate contract draft --name`".to_owned()),
        };
        match draft {
            Ok(Draft { obstacle: Some(cause), .. }) | Err(cause) => drafts.left_out.push((whole_name, cause)),
            Ok(draft) => drafts.made.push(draft),
        }
    }
    if drafts.made.is_empty() || (!wanted.is_empty() && !drafts.left_out.is_empty()) {
        let causes: String = drafts.left_out.iter().map(|(table, cause)| format!("\n  {table}: {cause}")).collect();
        bail!("no contract can be drafted{}", if causes.is_empty() { ": the database has no tables" } else { &causes });
    }
    let contracts: Vec<Arc<Contract>> = drafts.made.iter().filter_map(|draft| draft.contract.clone()).collect();
    answer(connector.check(&needs_of_contracts(&contracts))).await?;
    Ok(drafts)
}

fn write(folder: &Path, source: &Source, drafts: &[Draft]) -> anyhow::Result<()> {
    drafts.iter().try_for_each(|draft| write_draft(draft, &folder.join("contracts"), false).map(drop))?;
    let mut config: Map<_, _> = source.options.iter().map(|(name, value)| (name.to_string(), json!(value))).collect();
    config.insert("contracts".into(), json!(Vec::from_iter(drafts.iter().map(|draft| &*draft.name)).join(",")));
    let create = |name: &str, mode, text: String| {
        let (file, mut options) = (folder.join(name), OpenOptions::new());
        let written = options.write(true).create_new(true).mode(mode).open(&file);
        written
            .and_then(|mut it| it.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", file.display()))
    };
    if source.has_password {
        create(".gitignore", 0o666, "# It holds a password.\n/source.json\n".to_owned())?;
    }
    let mode = if source.has_password { 0o600 } else { 0o666 };
    create("source.json", mode, format!("{:#}\n", json!({"name": source.name, "config": config})))
}

fn report(folder: &Path, source: &Source, Drafts { made, left_out }: &Drafts) -> std::io::Result<()> {
    let (mut out, place) = (std::io::stdout().lock(), |name| folder.join(name).display().to_string());
    writeln!(out, "The database has all that Lockgate needs. Written:")?;
    let secrecy = if source.has_password { "; it holds the password, so git ignores it" } else { "" };
    writeln!(out, "  {}: the source {}{secrecy}", place("source.json"), source.name)?;
    let names: Vec<_> = made.iter().map(|draft| &*draft.name).collect();
    writeln!(out, "  {}: a contract and a schema for {}", place("contracts"), names.join(", "))?;
    for (table, cause) in left_out {
        writeln!(out, "\nLeft out {}: {cause}", table.escape_debug())?;
    }
    for draft in made {
        let disagreeing = draft.disagreements.iter().map(|field| &*field.path).collect::<Vec<_>>().join(", ");
        if !disagreeing.is_empty() {
            writeln!(out, "\nIn {}, documents disagree on the types of {disagreeing}.", draft.name)?;
        }
    }
    if made.iter().any(|draft| draft.sample.as_ref().is_some_and(|sample| !sample.complete)) {
        writeln!(out, "\nThe drafts come from samples. A document of a shape that they missed will stop the source.")?;
    }
    writeln!(out, "\nNext:")?;
    writeln!(out, "  1. {}", privacy_step("the .avsc files", made))?;
    writeln!(out, "  2. lockgate run    (in another terminal; its console is at http://127.0.0.1:8083/ui)")?;
    writeln!(out, "  3. lockgate apply --wait {}", shell_word(folder))?;
    writeln!(out, "  4. lockgate tail {} --from-start", made[0].topic)
}
