//! Avro's rules for names.

use crate::SchemaError;
use crate::error::clip;

const MAX_NAME_BYTES: usize = 1024;

fn is_allowed(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// `name` as Debezium's `avro` adjustment mode spells it; a valid name stays as it is. Beyond ASCII
/// it takes the spelling of `avro_unicode`, or any two non-Latin names of one length would collide.
pub fn adjust(name: &str) -> String {
    let mut adjusted = String::with_capacity(name.len() + 1);
    if name.chars().next().is_none_or(|first| first.is_ascii_digit()) {
        adjusted.push('_');
    }
    for character in name.chars() {
        if is_allowed(character) {
            adjusted.push(character);
        } else if character.is_ascii() {
            adjusted.push('_');
        } else {
            adjusted.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("_u{unit:04x}")));
        }
    }
    adjusted
}

pub fn adjust_full(full: &str) -> String {
    full.split('.').map(adjust).collect::<Vec<_>>().join(".")
}

/// Checks the name of a field or a symbol.
pub(super) fn check(what: &str, name: &str) -> Result<(), SchemaError> {
    check_against(what, name, &adjust(name))
}

pub(super) fn check_full(full: &str) -> Result<(), SchemaError> {
    check_against("type name", full, &adjust_full(full))
}

fn check_against(what: &str, name: &str, adjusted: &str) -> Result<(), SchemaError> {
    if name.len() > MAX_NAME_BYTES {
        return Err(SchemaError::new(format!("the {what} `{}` is over {MAX_NAME_BYTES} bytes long", clip(name))));
    }
    if name != adjusted {
        return Err(SchemaError::new(format!(
            "`{}` is not a valid {what}: Avro allows ASCII letters, digits and `_`, with no digit first, as in `{}`",
            clip(name),
            clip(adjusted)
        )));
    }
    Ok(())
}

/// A dotted name is full already; a leading dot stands for no namespace.
pub(super) fn qualify(name: &str, namespace: &str) -> String {
    match name.rsplit_once('.') {
        Some(("", simple)) => simple.to_owned(),
        None if !namespace.is_empty() => format!("{namespace}.{name}"),
        _ => name.to_owned(),
    }
}

/// The namespace, which may be empty, and the simple name.
pub(super) fn split(full: &str) -> (&str, &str) {
    full.rsplit_once('.').unwrap_or(("", full))
}
