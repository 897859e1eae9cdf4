//! Where a field is: by its names, and once a schema is known, by its positions.

use lockgate_schemas::{Schema, Type, Value};

use crate::suggest::excerpt;

/// The names that lead to a field, outermost first.
pub type Path = Vec<String>;

pub const MAX_PATH: usize = 32;

/// Reads Connect's `V2` syntax: names joined by dots, with backticks round one that holds a dot. Inside them, a
/// backtick before a dot is written with a backslash before it.
pub fn parse_path(text: &str) -> Result<Path, String> {
    let (mut path, mut rest) = (Path::new(), Some(text));
    while let Some(text_left) = rest {
        let (name, after) = match text_left.strip_prefix('`') {
            Some(inside) => quoted(inside).ok_or_else(|| format!("a backtick in {} is not closed", excerpt(text)))?,
            None => {
                let (name, after) = text_left.split_once('.').unzip();
                (name.unwrap_or(text_left).to_owned(), after)
            }
        };
        path.push(name);
        rest = after;
        if path.len() > MAX_PATH {
            return Err(format!("a path may have at most {MAX_PATH} names"));
        }
    }
    Ok(path)
}

/// The name up to its closing backtick, and what follows the dot after that.
fn quoted(mut text: &str) -> Option<(String, Option<&str>)> {
    let mut name = String::new();
    while let Some((part, rest)) = text.split_once("`.") {
        let Some(part) = part.strip_suffix('\\') else { return Some((name + part, Some(rest))) };
        name.extend([part, "`."]);
        text = rest;
    }
    Some((name + text.strip_suffix('`').filter(|last| !last.ends_with('\\'))?, None))
}

/// A path, as positions in the records of one schema.
#[derive(Debug, Clone, Default)]
pub struct Place(pub(super) Vec<usize>);

impl Place {
    /// `None` if a struct on the way lacks the next name. Leading into anything but a struct is an error, so that a
    /// field which was meant to be hidden never slips through.
    pub fn find<'a>(mut schema: &'a Schema, path: &[String]) -> Result<Option<(Self, &'a Schema)>, String> {
        let mut place = Self::default();
        for (depth, name) in path.iter().enumerate() {
            let Type::Struct(fields) = &schema.ty else { return Err(has_no_fields(&path[..depth])) };
            let Some(at) = schema.field_index(name) else { return Ok(None) };
            place.0.push(at);
            schema = &fields[at].schema;
        }
        Ok(Some((place, schema)))
    }

    /// As [`Self::find`], for a field that must exist.
    pub fn require<'a>(schema: &'a Schema, path: &[String]) -> Result<(Self, &'a Schema), String> {
        Self::find(schema, path)?.ok_or_else(|| {
            let is_dotted = matches!(path, [name] if name.contains('.'));
            let hint = if is_dotted { "; a nested one needs field.syntax.version=V2" } else { "" };
            format!("there is no field `{}`{hint}", excerpt(&path.join(".")))
        })
    }

    /// Null under a null.
    #[inline]
    pub fn get<'a>(&self, value: &'a Value) -> &'a Value {
        let found = self.0.iter().try_fold(value, |value, at| match value {
            Value::Record(fields) => fields.get(*at),
            _ => None,
        });
        found.unwrap_or(&Value::Null)
    }

    /// `None` under a null.
    #[inline]
    pub fn get_mut<'a>(&self, value: &'a mut Value) -> Option<&'a mut Value> {
        self.0.iter().try_fold(value, |value, at| match value {
            Value::Record(fields) => fields.get_mut(*at),
            _ => None,
        })
    }
}

/// A field of a value without a schema. Null if it is not there.
pub fn look_up<'a>(mut value: &'a Value, path: &[String]) -> Result<&'a Value, String> {
    for (depth, name) in path.iter().enumerate() {
        value = match value {
            Value::Map(entries) => {
                entries.iter().rev().find(|(key, _)| key.as_str() == Some(name)).map_or(&Value::Null, |entry| &entry.1)
            }
            Value::Null => break,
            _ => return Err(has_no_fields(&path[..depth])),
        };
    }
    Ok(value)
}

#[cold]
pub(super) fn has_no_fields(path: &[String]) -> String {
    match path {
        [] => "it is not a struct or an object, so it has no fields; check the converter and earlier transforms"
            .to_owned(),
        _ => format!("`{}` is not a struct or an object, so it has no fields", excerpt(&path.join("."))),
    }
}

#[cold]
pub(super) fn in_field(path: &[String], cause: String) -> String {
    if path.is_empty() { cause } else { format!("field `{}`: {cause}", excerpt(&path.join("."))) }
}
