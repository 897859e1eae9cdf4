//! Runs the same configs and changes through the originals and through Lockgate, and prints how the results differ.

mod choice;
mod difference;
mod known;
mod mongodb;
mod record;
mod rest;
mod scenario;
mod stage;
mod topics;
mod transforms;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use serde_json::json;

use choice::Choice;
use record::Outcome;

#[derive(Parser)]
#[command(name = "./dev compare", about = "Exits with 1 on a difference that docs/differences.md does not list.")]
enum Command {
    /// Debezium's MongoDB source, and MongoDB's own source and sink
    Mongodb {
        #[command(flatten)]
        choice: Choice,
        /// More documents, one a line in JSON; half exist at the start, and half are inserted
        #[arg(long, value_name = "FILE")]
        documents: Option<PathBuf>,
    },
    /// Kafka Connect's REST API
    Rest(Choice),
    /// Debezium's Postgres source
    Postgres {
        #[command(flatten)]
        choice: Choice,
        /// Compare the tables that this folder's .sql and .sql.gz files make, in place of the built-in ones
        #[arg(long, value_name = "FOLDER")]
        dump: Option<PathBuf>,
    },
    /// Kafka's and Debezium's transforms, and the predicates
    Transforms(Choice),
}

#[tokio::main]
async fn main() -> ExitCode {
    let command = Command::parse();
    let known = known::Known::load();
    let (choice, outcomes) = match &command {
        Command::Mongodb { choice, documents } => (choice, mongodb::run(choice, documents.as_deref()).await),
        Command::Rest(choice) => (choice, rest::run(choice).await),
        Command::Postgres { choice, dump: Some(folder) } => (choice, scenario::run_dump(choice, folder).await),
        Command::Postgres { choice, dump: None } => (choice, scenario::run_all(choice, "postgres").await),
        Command::Transforms(choice) => (choice, transforms::run(choice).await),
    };
    let passed = if choice.show.is_some() { show(&outcomes) } else { difference::report(&outcomes, &known) };
    if passed && !outcomes.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn show(outcomes: &[Outcome]) -> bool {
    for Outcome { case, records, failure } in outcomes {
        for record in records {
            let mut line = json!({"case": case, "place": record.place});
            line.as_object_mut().expect("an object").extend(record.parts.clone());
            println!("{line}");
        }
        if let Some(failure) = failure {
            eprintln!("{case} failed: {failure}");
        }
    }
    outcomes.iter().all(|outcome| outcome.failure.is_none())
}
