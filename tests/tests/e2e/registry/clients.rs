//! Confluent's own clients and checker.

use std::process::Command;
use std::sync::Arc;

use lockgate_schemas::avro::{AvroSchema, Compatibility};
use lockgate_tests::{LogKind, Worker, class_path, python, repository, run, scratch_folder};
use serde_json::{Value, json};

use super::histories::Histories;

fn java(source: &str) -> Command {
    let mut command = Command::new("java");
    command.args(["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", &class_path(&["avro-converter", "connect"])]);
    command.arg(repository().join("tests/java/registry").join(source));
    command
}

#[tokio::test]
async fn the_python_client_passes_through_every_route() {
    let (worker, mut script) = (Worker::start(LogKind::Embedded).await, python());
    script.args(["tests/confluent/every_route.py", worker.url()]);
    run(script).await.success();
    assert_eq!(worker.get("/subjects").await.expect(200), json!(["money"]));
}

#[tokio::test]
async fn the_java_client_passes_through_every_route() {
    let (worker, mut program) = (Worker::start(LogKind::Embedded).await, java("EveryRoute.java"));
    program.arg(worker.url());
    run(program).await.success();
    assert_eq!(worker.get("/subjects/next/versions/1").await.expect(200)["id"], 701);
}

/// The changes that docs/registry.md lists as refused here and accepted by Java.
const STRICTER: [&str; 2] = ["so values would be misread", "its name and aliases match both"];

#[tokio::test]
async fn verdicts_and_normal_forms_are_those_of_confluents_checker() {
    let mut seeded = Histories::new(4);
    let histories: Vec<Vec<_>> = (0..4_000).map(|_| seeded.history().into_iter().map(Arc::new).collect()).collect();
    let texts = |history: &[Arc<AvroSchema>]| Value::from_iter(history.iter().map(|schema| schema.json.to_string()));
    let (folder, mut program) = (scratch_folder(), java("Verdicts.java"));
    let file = folder.path().join("histories");
    std::fs::write(&file, histories.iter().map(|history| format!("{}\n", texts(history))).collect::<String>()).unwrap();
    program.arg(file);
    let answers = run(program).await.json_lines();
    assert_eq!(answers.len(), histories.len());

    let (mut accepted, mut refused, mut stricter) = (0, 0, 0);
    for (history, answer) in histories.iter().zip(&answers) {
        let (last, earlier) = history.split_last().unwrap();
        let spelled = |form: &str| answer[form].as_str().unwrap();
        // Java's normal form loses a default that is not of its union's first branch.
        if spelled("normalized").matches("default").count() == spelled("canonical").matches("default").count() {
            assert_eq!(last.normalized().to_string(), spelled("normalized"));
        }
        assert_eq!(AvroSchema::parse(spelled("canonical")).unwrap().normalized(), last.normalized());
        for (level, theirs) in answer.as_object().unwrap().iter().filter_map(|(key, is)| Some((key, is.as_bool()?))) {
            let reasons = level.parse::<Compatibility>().unwrap().check(last, earlier);
            match (reasons.is_empty(), theirs) {
                (true, true) => accepted += 1,
                (false, false) => refused += 1,
                (false, true) if reasons.iter().all(|one| STRICTER.iter().any(|it| one.to_string().contains(it))) => {
                    stricter += 1;
                }
                _ => panic!("{level}: Java says {theirs}, and we say {reasons:?}, of {}", texts(history)),
            }
        }
    }
    println!("{accepted} accepted and {refused} refused by both, {stricter} refused here alone");
    assert!(accepted > 8_000 && refused > 8_000 && (1..800).contains(&stricter));
}
