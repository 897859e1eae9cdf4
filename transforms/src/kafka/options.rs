//! The options that several transforms have, and how fields are named in them.

use lockgate_connector::{Kind, OptionSpec, Options};

use crate::edit::{Path, parse_path};

pub const SYNTAX: OptionSpec = OptionSpec::new(
    "field.syntax.version",
    Kind::Choice(&["V1", "V2"]),
    "With V2, a dot in a field's name leads into a nested field, and backticks keep a name with dots whole.",
)
.default("V1");

pub const NULL_AS_DEFAULT: OptionSpec =
    OptionSpec::new("replace.null.with.default", Kind::Bool, "Replaces a null by its field's default, if it has one.")
        .default("false");

/// The field that `text`, a part of `option`, names. Never empty.
pub fn path(options: &Options, option: &str, text: &str) -> Path {
    let whole = || vec![text.to_owned()];
    if options.text(SYNTAX.name) == "V1" {
        return whole();
    }
    parse_path(text).unwrap_or_else(|fault| {
        options.reject(option, fault);
        whole()
    })
}

/// The fields that a list option names.
pub fn paths(options: &Options, option: &str) -> Vec<Path> {
    options.list(option).into_iter().map(|text| path(options, option, text)).collect()
}

/// The path of a field's struct, and its own name.
pub fn split_last(mut path: Path) -> (Path, String) {
    let name = path.pop().unwrap_or_default();
    (path, name)
}

/// An option for which the empty string is a value.
pub fn maybe_empty(options: &Options, option: &str) -> Option<String> {
    options.with_prefix(option).get("").map(|value| value.trim().to_owned())
}

/// What `option` was read as, if it could be. Otherwise the config is refused, and nothing made from it ever runs.
pub fn checked<T>(options: &Options, option: &str, read: Result<T, String>) -> Option<T> {
    read.map_err(|fault| options.reject(option, fault)).ok()
}
