//! The `lockgate` command.

mod apply;
mod check;
mod client;
mod connector_files;
mod contract;
mod control;
mod dead_letters;
mod files;
mod import;
mod init;
mod limits;
mod lines;
mod outbox;
mod progress;
mod reread;
mod run;
mod status;
mod tail;

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser};
use lockgate_connector::AnyPlugin;

/// Streams database changes through versioned contracts.
#[derive(Parser)]
#[command(name = "lockgate", version)]
enum Command {
    /// Check a database, and write a source and a draft contract for each of its tables
    Init(init::Arguments),
    /// Start a worker
    Run(run::Arguments),
    /// Put schemas, contracts and connectors from files: checks all first, never deletes, safe to repeat
    Apply(apply::Arguments),
    /// Say whether files are unchanged, compatible or breaking, and change nothing
    Check(check::Arguments),
    /// Say whether a Kafka Connect cluster's connectors will run here, and move them with their offsets
    Import(import::Arguments),
    /// Show every connector and contract; exits with 1 if one has failed
    Status(status::Arguments),
    #[command(flatten)]
    Control(control::Command),
    /// Print a topic's records as JSON lines
    Tail(tail::Arguments),
    /// Read a table or collection into its raw topic again, beside the stream
    Reread(reread::Arguments),
    /// List the records that connectors have set aside, and send them again
    #[command(subcommand)]
    DeadLetters(dead_letters::Command),
    /// Work with contracts
    #[command(subcommand)]
    Contract(contract::Command),
    /// List an outbox's failed events, or send them again
    #[command(subcommand)]
    Outbox(outbox::Command),
    /// Print every setting, and every option of this binary's plugins, as Markdown
    Reference,
    /// Print completions for a shell, as in: source <(lockgate completions bash)
    Completions { shell: clap_complete::Shell },
}

/// Runs the command line, with these plugins in its worker.
pub fn main(plugins: Vec<AnyPlugin>) -> ExitCode {
    let command = Command::parse();
    keep_openssl_at_exit();
    let outcome = limits::runtime().context("cannot start").and_then(|runtime| {
        let outcome = runtime.block_on(async {
            match command {
                Command::Run(arguments) => run::run(arguments, plugins).await,
                Command::Init(arguments) => init::run(arguments, plugins).await,
                Command::Control(command) => control::run(command).await,
                Command::Completions { shell } => {
                    let mut script = Vec::new();
                    clap_complete::generate(shell, &mut Command::command(), "lockgate", &mut script);
                    std::io::stdout().write_all(&script)?;
                    Ok(ExitCode::SUCCESS)
                }
                Command::DeadLetters(command) => dead_letters::run(command).await,
                Command::Apply(arguments) => apply::run(arguments).await,
                Command::Check(arguments) => Ok(check::run(arguments, plugins).await),
                Command::Import(arguments) => import::run(arguments).await,
                Command::Status(arguments) => status::run(arguments).await,
                Command::Tail(arguments) => tail::run(arguments).await,
                Command::Reread(arguments) => reread::run(arguments).await,
                Command::Contract(command) => contract::run(command, plugins).await,
                Command::Outbox(command) => outbox::run(command).await,
                Command::Reference => {
                    std::io::stdout().write_all(crate::config::reference(plugins).as_bytes())?;
                    Ok(ExitCode::SUCCESS)
                }
            }
        });
        // A call to a broker that is down must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(code) => code,
        Err(error) if error.downcast_ref::<std::io::Error>().is_some_and(|io| io.kind() == ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {}", crate::config::scrub(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn read_text(path: &Path) -> anyhow::Result<String> {
    let read = || {
        Ok::<_, anyhow::Error>(
            crate::config::decode_text(&std::fs::read(path)?).map_err(anyhow::Error::msg)?.into_owned(),
        )
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// The Kafka client's threads may outlive `main`, and would crash in an OpenSSL that has been taken down. Only the
/// first call into OpenSSL can prevent that.
fn keep_openssl_at_exit() {
    const OPENSSL_INIT_NO_ATEXIT: u64 = 0x0008_0000;
    unsafe extern "C" {
        fn OPENSSL_init_crypto(options: u64, settings: *const std::ffi::c_void) -> std::ffi::c_int;
    }
    // SAFETY: it may be given no settings.
    unsafe { OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, std::ptr::null()) };
}
