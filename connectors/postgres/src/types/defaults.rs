//! Column defaults, from the text of `pg_get_expr`.

use std::sync::LazyLock;

use lockgate_schemas::{Decimal, Value};
use regex::Regex;

use super::{PgType, Syntax};

/// A quoted or bare constant under any number of brackets and casts.
static CONSTANT: LazyLock<Regex> = LazyLock::new(|| {
    let cast = r#"::(?:[0-9A-Za-z_$. \[\]]|"[^"]*"|\([-0-9,]+\))+"#;
    let pattern = format!(r"^\(*(?:B?'(?<quoted>(?:[^']|'')*)'|(?<bare>[-+.0-9e]+|true|false|NULL))(?:\)|{cast})*$");
    Regex::new(&pattern).expect("a valid pattern")
});

impl PgType {
    /// A constant's value. Anything that is computed for each row stands as the type's zero, as in
    /// Debezium, so that a reader of older records has something to fill in.
    pub fn default_value(&self, expression: &str) -> Option<Value> {
        let constant = CONSTANT.captures(expression).and_then(|parts| match parts.name("quoted") {
            Some(quoted) => self.constant(quoted.as_str().replace("''", "'")),
            None if &parts["bare"] == "NULL" => Some(Value::Null),
            None => self.constant(parts["bare"].to_owned()),
        });
        constant.or_else(|| self.zero()).filter(|value| *value != Value::Null)
    }

    fn constant(&self, text: String) -> Option<Value> {
        match self {
            Self::Money { scale } if !text.contains('$') => super::numeric(&text, Some(*scale)),
            _ => Some(self.decode(text.into())).filter(|value| !matches!(value, Value::Unfit(_))),
        }
    }

    /// `None` for a type that has no natural zero.
    pub fn zero(&self) -> Option<Value> {
        Some(match self {
            Self::Bool => Value::Bool(false),
            Self::Int16 | Self::Int32 | Self::Int64 => Value::Int(0),
            Self::Date | Self::Time { .. } | Self::Timestamp { .. } => Value::Int(0),
            Self::Float32 => Value::Float(0.0),
            Self::Float64 => Value::Double(0.0),
            Self::Numeric(declared) => Value::Decimal(Decimal::new(0, declared.map_or(0, |(_, scale)| scale))),
            Self::Money { scale } => Value::Decimal(Decimal::new(0, *scale)),
            Self::Bytea => Value::Bytes(Default::default()),
            Self::Array { .. } => Value::Array(Vec::new()),
            Self::Uuid => Value::text("00000000-0000-0000-0000-000000000000"),
            Self::Json => Value::text("{}"),
            Self::Text(Syntax::Bits { .. }) => Value::text("0"),
            Self::Text(Syntax::TimeWithZone) => Value::text("00:00:00+00"),
            Self::Text(Syntax::Interval) => Value::text("00:00:00"),
            Self::Text(Syntax::Characters | Syntax::Xml | Syntax::TsVector | Syntax::Hstore | Syntax::Ltree) => {
                Value::text("")
            }
            Self::Text(Syntax::Point) => Value::text("(0,0)"),
            Self::Masked(masked) if masked.mask.hides() => self.decode("".into()),
            Self::Masked(masked) => return masked.inner.zero(),
            Self::Enum(_) | Self::Text(_) => return None,
        })
    }
}
