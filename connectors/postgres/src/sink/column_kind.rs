//! A target column's type, as far as it decides how a value is written and checked.

/// A type modifier counts the four bytes of a value's length header.
const HEADER: i32 = 4;
const MICROSECOND_DIGITS: usize = 6;

#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Bool,
    Int {
        bytes: u8,
    },
    Float4,
    Float8,
    /// Its precision and scale, if it has them.
    Numeric(Option<(i32, i32)>),
    Money {
        scale: i32,
    },
    Text {
        max_chars: Option<usize>,
        padded: bool,
    },
    /// `name` and `"char"`, which cut what is longer without a word.
    Short {
        max_bytes: usize,
    },
    Bytea,
    Uuid,
    Enum,
    Date,
    Time {
        digits: usize,
        zoned: bool,
    },
    Timestamp {
        digits: usize,
        zoned: bool,
    },
    Interval {
        restricted: bool,
    },
    Json,
    Hstore,
    Bit {
        length: Option<usize>,
        varying: bool,
    },
    Point,
    Array {
        element: Box<Kind>,
        delimiter: u8,
    },
    /// Any other type, which reads its own text.
    Other,
}

impl Kind {
    /// For `money`, `typmod` is its scale.
    pub fn of(type_name: &str, built_in: bool, typmod: i32) -> Self {
        let modifier = usize::try_from(typmod).ok();
        let digits = modifier.unwrap_or(MICROSECOND_DIGITS);
        match type_name {
            "hstore" => Self::Hstore,
            _ if !built_in => Self::Other,
            "bool" => Self::Bool,
            "int2" => Self::Int { bytes: 2 },
            "int4" => Self::Int { bytes: 4 },
            "int8" => Self::Int { bytes: 8 },
            "float4" => Self::Float4,
            "float8" => Self::Float8,
            // The scale is the low eleven bits, with a sign.
            "numeric" => Self::Numeric(modifier.map(|_| ((typmod - HEADER) >> 16, (typmod - HEADER) << 21 >> 21))),
            "money" => Self::Money { scale: typmod },
            "text" | "varchar" | "bpchar" => {
                Self::Text { max_chars: usize::try_from(typmod - HEADER).ok(), padded: type_name == "bpchar" }
            }
            "name" => Self::Short { max_bytes: super::naming::MAX_NAME_BYTES },
            "char" => Self::Short { max_bytes: 1 },
            "bytea" => Self::Bytea,
            "uuid" => Self::Uuid,
            "date" => Self::Date,
            "time" | "timetz" => Self::Time { digits, zoned: type_name == "timetz" },
            "timestamp" | "timestamptz" => Self::Timestamp { digits, zoned: type_name == "timestamptz" },
            "interval" => Self::Interval { restricted: modifier.is_some() },
            "json" | "jsonb" => Self::Json,
            "bit" | "varbit" => Self::Bit { length: modifier, varying: type_name == "varbit" },
            "point" => Self::Point,
            _ => Self::Other,
        }
    }

    /// The kind of an array's elements, or else this one.
    pub fn leaf(&self) -> &Self {
        match self {
            Self::Array { element, .. } => element.leaf(),
            _ => self,
        }
    }

    pub fn is_temporal(&self) -> bool {
        matches!(self, Self::Date | Self::Time { .. } | Self::Timestamp { .. })
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Int { .. } | Self::Float4 | Self::Float8 | Self::Numeric(_) | Self::Money { .. })
    }

    pub fn has_exact_equality(&self) -> bool {
        matches!(
            self,
            Self::Bool
                | Self::Int { .. }
                | Self::Numeric(Some(_))
                | Self::Text { .. }
                | Self::Bytea
                | Self::Uuid
                | Self::Enum
                | Self::Date
                | Self::Timestamp { .. }
        )
    }
}
