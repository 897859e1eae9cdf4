use crate::{Value, connect};

/// The type of a column, key or value: Kafka Connect's schema, with logical types made explicit.
#[derive(Debug, Clone, PartialEq)]
pub struct Schema {
    pub ty: Type,
    pub optional: bool,
    /// Connect's schema name: a struct's full name, or a label such as `io.debezium.time.Date`.
    pub name: Option<String>,
    pub version: Option<i32>,
    pub doc: Option<String>,
    pub parameters: Vec<(String, String)>,
    /// For readers of older data. It never takes the place of a null.
    pub default: Option<Value>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Type {
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    String,
    Bytes,
    /// [`Value::Decimal`]; NaN and the infinities are [`Value::Double`]. Without a scale, each
    /// value has its own.
    Decimal {
        precision: Option<u32>,
        scale: Option<i32>,
    },
    /// [`Value::Int`]: days since 1970-01-01, or [`Value::TIME_INFINITY`] and its negative.
    Date,
    /// [`Value::Int`]: units since midnight.
    Time(TimeUnit),
    /// [`Value::Int`]: units since 1970-01-01 00:00, or [`Value::TIME_INFINITY`] and its negative.
    /// With `utc` it is an instant, otherwise a wall-clock reading.
    Timestamp {
        unit: TimeUnit,
        utc: bool,
    },
    /// [`Value::Text`] in the hyphenated form.
    Uuid,
    /// [`Value::Text`] holding a JSON document.
    Json,
    /// [`Value::Text`] holding one of these symbols.
    Enum(Vec<String>),
    Array(Box<Schema>),
    Map {
        key: Box<Schema>,
        value: Box<Schema>,
    },
    Struct(Vec<Field>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimeUnit {
    Millis,
    Micros,
    Nanos,
}

impl TimeUnit {
    pub const fn per_second(self) -> i64 {
        match self {
            Self::Millis => 1_000,
            Self::Micros => 1_000_000,
            Self::Nanos => 1_000_000_000,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    pub name: String,
    pub schema: Schema,
}

impl Field {
    pub fn new(name: impl Into<String>, schema: Schema) -> Self {
        Self { name: name.into(), schema }
    }
}

impl Schema {
    /// A required, unnamed schema.
    pub fn new(ty: Type) -> Self {
        Self { ty, optional: false, name: None, version: None, doc: None, parameters: Vec::new(), default: None }
    }

    pub fn optional(mut self) -> Self {
        self.optional = true;
        self
    }

    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    pub fn with_version(mut self, version: i32) -> Self {
        self.version = Some(version);
        self
    }

    pub fn with_parameter(mut self, name: &str, value: impl ToString) -> Self {
        self.parameters.push((name.to_owned(), value.to_string()));
        self
    }

    pub fn with_default(mut self, default: Value) -> Self {
        self.default = Some(default);
        self
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// A struct's fields; none for any other type.
    pub fn fields(&self) -> &[Field] {
        match &self.ty {
            Type::Struct(fields) => fields,
            _ => &[],
        }
    }

    /// Whether this is an Avro union: a struct with one optional field for each branch but null.
    pub fn is_union(&self) -> bool {
        // Null and one other branch make an optional value, which has no struct around it.
        matches!(&self.ty, Type::Struct(fields) if !(self.optional && fields.len() == 1))
            && self.name.as_deref() == Some(connect::UNION)
    }

    pub fn field_index(&self, name: &str) -> Option<usize> {
        self.fields().iter().position(|field| field.name == name)
    }
}
