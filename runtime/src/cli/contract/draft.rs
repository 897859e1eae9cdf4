use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use lockgate_connector::AnyPlugin;
use reqwest::Method;
use serde_json::{Map, Value, json};

use super::report::{Origin, report};
use crate::cli::client::{Client, send};
use crate::cli::files::{is_json_or_yaml, sources_in};
use crate::config::Plugins;
use crate::draft::{Draft, Request, draft, file_name, schema_text};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    request: Request,
    /// A source's file, which needs no worker, or the name of one on the worker [default: the worker's only source]
    #[arg(long, value_name = "FILE|NAME")]
    connector: Option<String>,
    /// The folder to write to [default: this one]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Overwrite the files if they exist
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    client: Client,
}

pub async fn run(arguments: Arguments, plugins: Vec<AnyPlugin>) -> anyhow::Result<ExitCode> {
    let Arguments { request, connector, out, force, client } = arguments;
    let origin = match connector {
        Some(file) if Path::new(&file).is_file() || file.contains('/') || is_json_or_yaml(Path::new(&file)) => {
            Origin::File(file.into())
        }
        Some(name) => Origin::Worker(name),
        None => Origin::Worker(only_source(&client).await?),
    };
    let draft: Draft = match &origin {
        Origin::File(file) => from_file(file, &Plugins::new(plugins), &request).await?,
        Origin::Worker(name) => {
            send(client.request(Method::POST, &["connectors", name, "draft"])?.json(&request)).await?.json().await?
        }
    };
    let files = write_draft(&draft, &out.unwrap_or_default(), force)?;
    if client.json {
        let mut json = json!(draft);
        json["files"] = files.iter().map(|file| file.to_string_lossy()).collect();
        writeln!(std::io::stdout(), "{json}")?;
    } else {
        report(&draft, &files, &origin)?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn only_source(client: &Client) -> anyhow::Result<String> {
    const ADVICE: &str = "pass --connector with a source's file or name";
    let listed = client.get(&["connectors"], &[("expand", "status")]).await.context(ADVICE)?;
    let connectors: Map<String, Value> = listed.json().await?;
    let sources = connectors.into_iter().filter(|(_, connector)| connector["status"]["type"] == "source");
    match &sources.map(|(name, _)| name).collect::<Vec<_>>()[..] {
        [only] => Ok(only.clone()),
        [] => bail!("the worker has no source; {ADVICE}"),
        several => bail!("the worker has the sources {}; {ADVICE}", several.join(", ")),
    }
}

async fn from_file(file: &Path, plugins: &Plugins, request: &Request) -> anyhow::Result<Draft> {
    match &sources_in(file, plugins)?[..] {
        [source] => Ok(draft(&*source.connector, &source.contracts, request).await?),
        [] => bail!("{} holds no source connector", file.display()),
        _ => bail!("{} holds several sources; put the one to draft from in a file of its own", file.display()),
    }
}

/// Gives the contract's file and the schema's.
pub fn write_draft(draft: &Draft, folder: &Path, force: bool) -> anyhow::Result<[PathBuf; 2]> {
    let files = ["yaml", "avsc"].map(|extension| folder.join(file_name(&draft.name, draft.version, extension)));
    if let Some(file) = files.iter().find(|file| !force && file.symlink_metadata().is_ok()) {
        bail!(
            "{} exists, so nothing was written; choose another --version, --name or --out, or overwrite it with --force",
            file.display()
        );
    }
    fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
    for (file, text) in files.iter().zip([&draft.yaml, &schema_text(&draft.schema)]) {
        let opened = OpenOptions::new().write(true).create(true).truncate(true).create_new(!force).open(file);
        let written = opened.and_then(|mut opened| opened.write_all(text.as_bytes()));
        written.with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(files)
}
