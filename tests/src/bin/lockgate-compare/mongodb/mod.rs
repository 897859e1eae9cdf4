//! Both MongoDB sources, and the sink.

mod changes;
mod sink_cases;
mod sinks;
mod source_cases;
mod sources;

use std::path::Path;

use lockgate_tests::{Original, WITHOUT_MONGO_KAFKA};

use crate::choice::Choice;
use crate::record::Outcome;
use crate::stage::{Side, Stage};

pub async fn run(choice: &Choice, documents: Option<&Path>) -> Vec<Outcome> {
    let (mut sources, mut sinks) = (source_cases::all(), sink_cases::all());
    sinks.retain(|case| choice.chose(&case.name) && (documents.is_some() || !case.reads_given()));
    choice.review(sources.iter().map(|case| &case.name).chain(sinks.iter().map(|case| &case.name)));
    if !Original::MongoKafka.is_available() && choice.show != Some(Side::Lockgate) {
        eprintln!("{WITHOUT_MONGO_KAFKA}");
        sources.retain(|case| case.original != Original::MongoKafka);
        sinks.clear();
    }

    let given = documents.map(changes::read_documents).unwrap_or_default();
    let (stage, sides) = (Stage::start(choice).await, choice.sides());
    let mut runs = Vec::new();
    for case in &sources {
        let feeds_a_sink = sinks.iter().any(|sink| sink.feeder() == Some(&case.name));
        let wanted = if choice.chose(&case.name) { &sides[..] } else { &sides[..usize::from(feeds_a_sink)] };
        runs.extend(sources::Run::of(case, wanted, choice.chose(&case.name)));
    }
    let captured = sources::run(&stage, &runs, &given).await;
    let written = sinks::run(&stage, &sinks, &sides, &runs).await;
    captured.into_iter().chain(written).collect()
}
