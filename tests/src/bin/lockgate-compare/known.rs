//! Where Lockgate differs on purpose: `tests/compare/known.yaml`, each entry of which cites `docs/differences.md`.

use std::fs;
use std::path::Path;

use lockgate_tests::repository;
use regex::Regex;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Known {
    differences: Vec<Difference>,
    spellings: Vec<Spelling>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Difference {
    #[serde(deserialize_with = "pattern")]
    cases: Regex,
    #[serde(deserialize_with = "pattern")]
    difference: Regex,
    row: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Spelling {
    #[serde(deserialize_with = "pattern")]
    original: Regex,
    lockgate: String,
    row: String,
}

fn pattern<'de, D: Deserializer<'de>>(text: D) -> Result<Regex, D::Error> {
    Regex::new(&String::deserialize(text)?).map_err(D::Error::custom)
}

pub fn read_yaml<T: DeserializeOwned>(file: &Path) -> T {
    let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("cannot read {}: {error}", file.display()));
    serde_saphyr::from_str(&text).unwrap_or_else(|error| panic!("{}: {error}", file.display()))
}

impl Known {
    pub fn load() -> Self {
        let known: Self = read_yaml(&repository().join("tests/compare/known.yaml"));
        let page = fs::read_to_string(repository().join("docs/differences.md")).expect("the page of differences");
        for row in known.differences.iter().map(|it| &it.row).chain(known.spellings.iter().map(|it| &it.row)) {
            let is_listed = page.lines().any(|line| line.starts_with('|') && line.contains(row));
            assert!(is_listed, "known.yaml cites \"{row}\", which no row of docs/differences.md says");
        }
        known
    }

    pub fn row(&self, case: &str, difference: &str) -> Option<&str> {
        let found = self.differences.iter().find(|it| it.cases.is_match(case) && it.difference.is_match(difference));
        found.map(|it| it.row.as_str())
    }

    /// The original's text as Lockgate would spell it, and the row for each change.
    pub fn respell(&self, original: &str) -> (String, Vec<&str>) {
        let (mut text, mut rows) = (original.to_owned(), Vec::new());
        for Spelling { original, lockgate, row } in &self.spellings {
            if original.is_match(&text) {
                text = original.replace_all(&text, lockgate).into_owned();
                rows.push(row.as_str());
            }
        }
        (text, rows)
    }
}
