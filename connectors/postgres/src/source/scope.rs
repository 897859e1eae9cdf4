//! Which tables and columns are captured, and which of those an output uses.

use std::sync::Arc;

use lockgate_connector::{Needs, Options};
use regex::{Regex, RegexBuilder};

use super::config::Config;

/// The Postgres sink's own table. Capturing it would make every write cause another.
const SINK_OFFSETS_TABLE: &str = "lockgate_offsets";

/// An include list and an exclude list of patterns, each over a whole name and blind to case.
pub(super) struct Filter {
    include: Vec<Regex>,
    exclude: Vec<Regex>,
}

impl Filter {
    pub fn read(options: &Options, include: &str, exclude: &str) -> Self {
        let patterns = |option: &str| {
            let compile = |pattern: String| {
                // On its own first, since a stray bracket could pair with those put round it.
                let whole = Regex::new(&pattern)
                    .and_then(|_| RegexBuilder::new(&format!("^(?:{pattern})$")).case_insensitive(true).build());
                let reject = |error: regex::Error| {
                    let error = error.to_string();
                    let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                    options.reject(option, format!("\"{pattern}\" is not a usable regular expression: {cause}"));
                };
                whole.map_err(reject).ok()
            };
            split_patterns(options.text(option)).into_iter().filter_map(compile).collect()
        };
        Self { include: patterns(include), exclude: patterns(exclude) }
    }

    pub fn has_include_list(&self) -> bool {
        !self.include.is_empty()
    }

    fn admits(&self, name: &str) -> bool {
        let matches = |patterns: &[Regex]| patterns.iter().any(|pattern| pattern.is_match(name));
        (self.include.is_empty() || matches(&self.include)) && !matches(&self.exclude)
    }
}

/// Splits at commas, except escaped ones and those of a repetition such as `{1,3}`.
fn split_patterns(list: &str) -> Vec<String> {
    let (mut escaped, mut in_braces) = (false, false);
    let separates = |character| {
        if std::mem::take(&mut escaped) {
            return false;
        }
        escaped = character == '\\';
        in_braces = character == '{' || (in_braces && character != '}');
        character == ',' && !in_braces
    };
    list.split(separates).map(str::trim).filter(|pattern| !pattern.is_empty()).map(str::to_owned).collect()
}

pub(super) fn is_topic_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '.' | '_' | '-')
}

pub(super) struct Scope {
    pub config: Arc<Config>,
    pub needs: Needs,
}

impl Scope {
    pub fn topic(&self, namespace: &str, table: &str) -> String {
        let name = format!("{}.{namespace}.{table}", self.config.topic_prefix);
        name.replace(|character| !is_topic_character(character), "_")
    }

    pub fn captures(&self, namespace: &str, table: &str) -> bool {
        table != SINK_OFFSETS_TABLE
            && self.config.schemas.admits(namespace)
            && self.config.tables.admits(&format!("{namespace}.{table}"))
    }

    pub fn uses(&self, namespace: &str, table: &str) -> bool {
        self.captures(namespace, table) && self.needs.uses_table(&self.topic(namespace, table))
    }

    pub fn shows(&self, namespace: &str, table: &str, column: &str) -> bool {
        self.config.columns.admits(&format!("{namespace}.{table}.{column}"))
    }
}

#[cfg(test)]
mod tests {
    use super::super::config::tests::read;
    use super::*;

    #[test]
    fn patterns_cover_whole_names_in_any_case() {
        let (config, problems) = read(&[
            ("table.include.list", r"public.orders, public\.log_\d{1,2},public.a\,b,.*offsets"),
            ("table.exclude.list", "public.log_13"),
        ]);
        assert_eq!(problems, []);
        let scope = Scope { config: Arc::new(config), needs: Needs::default() };
        for table in ["Orders", "log_12", "a,b"] {
            assert!(scope.captures("public", table), "{table}");
        }
        for table in ["orders_old", "log_13", "log_123", SINK_OFFSETS_TABLE] {
            assert!(!scope.captures("public", table), "{table}");
        }
        assert_eq!(scope.topic("my schema", "größe"), "shop.my_schema.gr__e");
    }
}
