//! `lockgate contract`.

mod backfill;
mod draft;
mod report;

use std::process::ExitCode;

use lockgate_connector::Plugin;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a first contract and schema from a table, or from a sample of a collection
    Draft(draft::Arguments),
    /// Fill a version from its table again; also the way back from a lost slot or oplog
    Backfill(backfill::Arguments),
}

pub async fn run(command: Command, plugins: Vec<Plugin>) -> anyhow::Result<ExitCode> {
    match command {
        Command::Backfill(arguments) => backfill::run(arguments).await,
        Command::Draft(arguments) => draft::run(arguments, plugins).await,
    }
}
