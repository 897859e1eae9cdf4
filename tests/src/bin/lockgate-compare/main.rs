//! Runs the same changes through the Java MongoDB connectors and through Lockgate, and prints how the results differ.

mod changes;
mod difference;
mod known;
mod record;
mod sink_cases;
mod sinks;
mod source_cases;
mod sources;
mod stage;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use lockgate_tests::{Original, WITHOUT_MONGO_KAFKA, name_and_value};
use serde_json::json;

use record::Outcome;
use stage::{Side, Stage};

#[derive(Parser)]
#[command(name = "./dev compare", about = "Exits with 1 if a difference is not among the known ones.")]
struct Arguments {
    /// Only the cases whose names hold one of these, such as debezium/, mongo-kafka/bson or sink/
    cases: Vec<String>,
    /// Print the names of the cases, and run nothing
    #[arg(long)]
    list: bool,
    /// Run one side alone, and print its records as JSON lines
    #[arg(long, value_name = "SIDE")]
    show: Option<Side>,
    /// More documents, one a line in JSON; half exist at the start, and half are inserted
    #[arg(long, value_name = "FILE")]
    documents: Option<PathBuf>,
    /// Another option for both sides of each chosen case
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    option: Vec<(String, String)>,
}

impl Arguments {
    fn chose(&self, case: &str) -> bool {
        self.cases.is_empty() || self.cases.iter().any(|part| case.contains(part))
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let (mut sources, mut sinks) = (source_cases::all(), sink_cases::all());
    sinks.retain(|case| arguments.chose(&case.name) && (arguments.documents.is_some() || !case.reads_given()));
    let names = sources.iter().map(|case| &case.name).chain(sinks.iter().map(|case| &case.name));
    let names: Vec<_> = names.filter(|name| arguments.chose(name)).collect();
    if names.is_empty() {
        eprintln!("No case has such a name; --list shows them all.");
        return ExitCode::from(2);
    }
    if arguments.list {
        names.iter().for_each(|name| println!("{name}"));
        return ExitCode::SUCCESS;
    }
    let without_mongo_kafka = !Original::MongoKafka.is_available() && arguments.show != Some(Side::Lockgate);
    if without_mongo_kafka {
        sources.retain(|case| case.original != Original::MongoKafka);
        sinks.clear();
    }

    let given = arguments.documents.as_deref().map(changes::read_documents).unwrap_or_default();
    let sides = arguments.show.map_or(vec![Side::Original, Side::Lockgate], |side| vec![side]);
    let stage = Stage::start(&arguments.option).await;
    let mut runs = Vec::new();
    for case in &sources {
        let feeds_a_sink = sinks.iter().any(|sink| sink.feeder() == Some(&case.name));
        let wanted = if arguments.chose(&case.name) { &sides[..] } else { &sides[..usize::from(feeds_a_sink)] };
        runs.extend(sources::Run::of(case, wanted, arguments.chose(&case.name)));
    }
    let captured = sources::run(&stage, &runs, &given).await;
    let written = sinks::run(&stage, &sinks, &sides, &runs).await;

    let outcomes: Vec<Outcome> = captured.into_iter().chain(written).collect();
    let passed = if arguments.show.is_some() { show(&outcomes) } else { difference::report(&outcomes) };
    if without_mongo_kafka {
        eprintln!("{WITHOUT_MONGO_KAFKA}");
    }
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
