use std::borrow::Cow;
use std::fmt;

use crate::Value;

/// A schema that is invalid, or that another kind of schema cannot express.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", Place(.path))]
pub struct SchemaError {
    /// The field at fault, such as `lines[].price`; empty for the schema as a whole.
    pub path: String,
    pub message: String,
}

/// A value that does not fit its schema, or bytes that are no value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", Place(.path))]
pub struct ValueError {
    /// The field at fault, such as `lines[2].price`; empty for the value as a whole.
    pub path: String,
    pub message: String,
}

/// A [`ValueError`] that keeps a codec's results in registers.
pub(crate) type Fault = Box<ValueError>;

struct Place<'a>(&'a str);

impl fmt::Display for Place<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { Ok(()) } else { write!(out, "field `{}`: ", self.0) }
    }
}

impl SchemaError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { path: String::new(), message: message.into() }
    }
}

impl ValueError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { path: String::new(), message: message.into() }
    }
}

#[cold]
pub(crate) fn fault(message: impl fmt::Display) -> Fault {
    Box::new(ValueError::new(message.to_string()))
}

/// Why `value` cannot be written where the schema says `expected`.
#[cold]
pub(crate) fn mismatch(value: &Value, expected: &str) -> Fault {
    fault(match value {
        Value::Null => format!("null in a required {expected}; make the field optional, or give it a value"),
        Value::Absent => {
            "the database did not send this value; have it send whole old rows, or leave the field out".into()
        }
        Value::Unchanged => "the database did not send this unchanged large value again; have it send whole old rows, \
                             or leave the field out"
            .into(),
        Value::Unfit(text) => format!(
            "the database's value `{}` does not fit this {expected}; change the value, or leave the field out",
            clip(text)
        ),
        _ => format!("expected {expected}, found {}", kind(value)),
    })
}

fn kind(value: &Value) -> &'static str {
    match value {
        Value::Null | Value::Absent | Value::Unchanged | Value::Unfit(_) => "no value",
        Value::Bool(_) => "a boolean",
        Value::Int(_) => "an integer",
        Value::Float(_) => "a float",
        Value::Double(_) => "a double",
        Value::Decimal(_) => "a decimal",
        Value::Text(_) => "text",
        Value::Bytes(_) => "bytes",
        Value::Array(_) => "an array",
        Value::Map(_) => "a map",
        Value::Record(_) => "a record",
        Value::Bson(_) => "a BSON value",
    }
}

/// Outside text, cut to a length that suits a message.
pub(crate) fn clip(text: &str) -> Cow<'_, str> {
    clip_to(text, 80)
}

/// The first `characters` of `text`, and an ellipsis if there were more.
pub fn clip_to(text: &str, characters: usize) -> Cow<'_, str> {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// Builds an error's path as it unwinds, so that success pays nothing for it.
pub trait Located: Sized {
    fn path_mut(&mut self) -> &mut String;

    #[cold]
    fn in_field(mut self, name: &str) -> Self {
        let path = self.path_mut();
        let dot = if path.is_empty() || path.starts_with('[') { "" } else { "." };
        *path = format!("{}{dot}{path}", clip(name));
        self
    }

    #[cold]
    fn in_item(self, index: impl fmt::Display) -> Self {
        self.in_field(&format!("[{index}]"))
    }
}

impl Located for SchemaError {
    fn path_mut(&mut self) -> &mut String {
        &mut self.path
    }
}

impl Located for ValueError {
    fn path_mut(&mut self) -> &mut String {
        &mut self.path
    }
}

impl Located for Fault {
    fn path_mut(&mut self) -> &mut String {
        &mut self.path
    }
}

/// Runs `write`, and takes back what it appended if it fails.
#[inline]
pub(crate) fn whole_or_nothing<T>(
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<T, Fault>,
) -> Result<T, ValueError> {
    let start = out.len();
    write(out).map_err(|fault| {
        out.truncate(start);
        *fault
    })
}
