//! Patterns over whole names, and the include and exclude lists that are made of them.

use lockgate_connector::Options;
use regex::{Regex, RegexBuilder};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Case {
    Exact,
    Any,
}

/// Matches as Java's `Matcher.matches` does. The error is a message about an option.
pub fn whole_name(pattern: &str, case: Case) -> Result<Regex, String> {
    // On its own first, since a stray bracket could pair with those put round it.
    let whole = Regex::new(pattern)
        .and_then(|_| RegexBuilder::new(&format!("^(?:{pattern})$")).case_insensitive(case == Case::Any).build());
    whole.map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("\"{pattern}\" is not a usable regular expression: {cause}")
    })
}

/// The value of a list option: patterns, each over a whole name and blind to case.
pub struct Patterns(Vec<(String, Regex)>);

impl Patterns {
    pub fn read(options: &Options, option: &str) -> Self {
        Self::compile(options, option, split_patterns(options.text(option)))
    }

    /// Reads names, in which no character is special.
    pub fn read_literal(options: &Options, option: &str) -> Self {
        Self::compile(options, option, options.list(option).into_iter().map(regex::escape).collect())
    }

    /// From a part of `option`'s value.
    pub fn compile(options: &Options, option: &str, patterns: Vec<String>) -> Self {
        let compile = |pattern: String| {
            let whole = whole_name(&pattern, Case::Any).map_err(|fault| options.reject(option, fault)).ok()?;
            Some((pattern, whole))
        };
        Self(patterns.into_iter().filter_map(compile).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|(_, whole)| whole.is_match(name))
    }

    /// Those that match none of `names`.
    pub fn unmatched<'a>(&'a self, names: &'a [String]) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(|(_, whole)| !names.iter().any(|name| whole.is_match(name))).map(|(text, _)| text.as_str())
    }

    /// Each as a regular expression, without anchors or flags.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(text, _)| text.as_str())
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

pub struct Filter {
    pub include: Patterns,
    pub exclude: Patterns,
}

impl Filter {
    pub fn read(options: &Options, include: &str, exclude: &str) -> Self {
        Self { include: Patterns::read(options, include), exclude: Patterns::read(options, exclude) }
    }

    pub fn has_include_list(&self) -> bool {
        !self.include.is_empty()
    }

    pub fn admits(&self, name: &str) -> bool {
        (self.include.is_empty() || self.include.matches(name)) && !self.exclude.matches(name)
    }
}
