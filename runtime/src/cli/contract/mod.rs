//! `lockgate contract`.

mod draft;
mod report;

use std::process::ExitCode;

use lockgate_connector::Plugin;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a first contract and schema from a table, or from a sample of a collection
    Draft(draft::Arguments),
}

pub async fn run(command: Command, plugins: Vec<Plugin>) -> anyhow::Result<ExitCode> {
    match command {
        Command::Draft(arguments) => draft::run(arguments, plugins).await,
    }
}
