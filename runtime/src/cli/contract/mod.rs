//! `lockgate contract`.

mod backfill;
mod diff;
mod draft;
mod life;
mod report;
mod show;

use std::io::Write;
use std::process::ExitCode;

use lockgate_connector::AnyPlugin;

pub use draft::write_draft;
pub use report::{privacy_step, shell_word};
pub use show::{all_contracts, failure, write_versions};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List every version of every contract
    List(show::List),
    /// Show a contract's versions, and their readers with their lag
    Show(show::Show),
    /// Write a first contract and schema from a table, or from a sample of a collection
    Draft(draft::Arguments),
    /// Fill a version from its table again; also the way back from a lost slot or oplog
    Backfill(backfill::Arguments),
    /// Mark a version as on its way out; it is still published
    Deprecate(life::Deprecate),
    /// Move a sink or a consumer group to another version, with no gap
    Cutover(life::CutOver),
    /// Stop publishing a version that nobody reads
    Retire(life::Retire),
    /// Show how two versions differ, and whose readers could not read the other
    Diff(diff::Arguments),
    /// Print the JSON Schema of contract files, for editors
    Schema,
}

pub async fn run(command: Command, plugins: Vec<AnyPlugin>) -> anyhow::Result<ExitCode> {
    match command {
        Command::Backfill(arguments) => backfill::run(arguments).await,
        Command::List(arguments) => show::list(arguments).await,
        Command::Show(arguments) => show::show(arguments).await,
        Command::Deprecate(arguments) => life::deprecate(arguments).await,
        Command::Cutover(arguments) => life::cut_over(arguments).await,
        Command::Retire(arguments) => life::retire(arguments).await,
        Command::Draft(arguments) => draft::run(arguments, plugins).await,
        Command::Diff(arguments) => diff::run(arguments).await,
        Command::Schema => {
            std::io::stdout().write_all(lockgate_transforms::JSON_SCHEMA.as_bytes())?;
            Ok(ExitCode::SUCCESS)
        }
    }
}
