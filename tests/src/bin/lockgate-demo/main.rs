//! `./dev demo`: a table, and a collection, are migrated under live writes while their consumers read on, until the
//! old version is retired. The files are in `examples/`.

mod application;
mod mongo;
mod postgres;
mod stage;
mod verdict;

use std::process::ExitCode;

use clap::{Parser, ValueEnum};

/// Migrates a database under live writes, and checks that its consumers got everything.
#[derive(Parser)]
#[command(bin_name = "./dev demo")]
struct Arguments {
    /// Tell this story alone
    story: Option<Story>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Story {
    /// A column is split in two
    Postgres,
    /// An address becomes an array, and money becomes exact
    #[value(alias = "mongo")]
    Mongodb,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let wanted = Arguments::parse().story;
    let mut all_held = true;
    for story in Story::value_variants().iter().filter(|story| wanted.is_none_or(|wanted| wanted == **story)) {
        let findings = match story {
            Story::Postgres => postgres::tell().await,
            Story::Mongodb => mongo::tell().await,
        };
        all_held &= verdict::announce(&findings);
    }
    if all_held { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
