//! Comparisons that are fed by Postgres.
//!
//! A scenario is a folder under `tests/compare/<family>/`. `before.sql` makes what exists when the sources start,
//! `changes.sql` is run while they stream, and `cases.yaml` has the options of each case by its name. There `{prefix}`
//! stands for the case's `topic.prefix`, which its topics' names must keep, and `{registry}` for a registry's address.
//! `until` is no option: it is text that a record must hold before the case counts as finished.
//!
//! Each case must let the rows of the table `marks` through, since they tell when it has read every change.

mod avro;
mod dump;
mod run;

use std::fs;
use std::path::{Path, PathBuf};

use lockgate_tests::{Database, repository};
use serde_json::{Map, Value};

use crate::choice::Choice;
use crate::known::read_yaml;
use crate::record::Outcome;
use crate::stage::Stage;

pub struct Case {
    pub name: String,
    pub options: Value,
    pub until: Option<String>,
}

fn folder(name: &str) -> PathBuf {
    repository().join("tests/compare").join(name)
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("cannot list {}: {error}", folder.display()));
    let mut paths: Vec<_> = entries.map(|entry| entry.expect("a folder's entry").path()).collect();
    paths.sort();
    paths
}

fn chosen_cases(choice: &Choice, scenario: &Path) -> Vec<Case> {
    let cases: Map<String, Value> = read_yaml(&scenario.join("cases.yaml"));
    let case = |(name, mut options): (String, Value)| {
        let name = format!("{}/{name}", scenario.file_name().unwrap_or_default().display());
        let members = options.as_object_mut().unwrap_or_else(|| panic!("{name} is not a map of options"));
        let until = members.shift_remove("until").and_then(|text| text.as_str().map(str::to_owned));
        for value in members.values_mut().filter(|value| value.is_number() || value.is_boolean()) {
            *value = value.to_string().into();
        }
        Case { name, options, until }
    };
    cases.into_iter().map(case).filter(|case| choice.chose(&case.name)).collect()
}

pub fn chosen_names(choice: &Choice, family: &str) -> Vec<String> {
    entries(&folder(family)).iter().flat_map(|scenario| chosen_cases(choice, scenario)).map(|case| case.name).collect()
}

pub async fn run_all(choice: &Choice, family: &str) -> Vec<Outcome> {
    let scenarios: Vec<_> = entries(&folder(family)).into_iter().map(|it| (chosen_cases(choice, &it), it)).collect();
    choice.review(scenarios.iter().flat_map(|(cases, _)| cases).map(|case| &case.name));
    let stage = Stage::start(choice).await;
    let mut outcomes = Vec::new();
    for (cases, scenario) in scenarios.iter().filter(|(cases, _)| !cases.is_empty()) {
        let database = Database::new().await;
        database.load(&scenario.join("before.sql")).await;
        outcomes.extend(run::run(&stage, &database, cases, &choice.sides(), &scenario.join("changes.sql")).await);
    }
    outcomes
}

pub async fn run_dump(choice: &Choice, dumps: &Path) -> Vec<Outcome> {
    let (scenario, files) = (folder("dump"), dump::files(dumps));
    let cases = chosen_cases(choice, &scenario);
    choice.review(cases.iter().map(|case| &case.name));
    let database = Database::new().await;
    dump::load(&database, &files).await;
    database.load(&scenario.join("before.sql")).await;
    run::run(&Stage::start(choice).await, &database, &cases, &choice.sides(), &scenario.join("changes.sql")).await
}
