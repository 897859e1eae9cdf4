//! What `pg_type` says of each type.

use std::collections::HashMap;
use std::sync::Arc;

use lockgate_connector::{Error, Result};
use tokio_postgres::{Client, SimpleQueryMessage};

use super::{Figure, PgType, Syntax};
use crate::connection::classify;

/// Arrays of domains over arrays that nest deeper than this stay text from there on.
const MAX_NESTING: usize = 16;
const FIRST_USER_OID: u32 = 16384;
/// Postgres adds this to the modifier of a numeric.
const MODIFIER_OFFSET: i32 = 4;

/// `int2vector`, `point` and `name` have an element type too, but not an array's text.
const TYPES: &str = "\
    SELECT t.oid, t.typtype, t.typname, t.typbasetype, t.typtypmod, e.oid, e.typdelim, \
        CASE WHEN t.typtype = 'e' THEN ARRAY( \
            SELECT enumlabel::text FROM pg_catalog.pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder) END \
    FROM pg_catalog.pg_type t \
    LEFT JOIN pg_catalog.pg_type e ON e.oid = t.typelem AND t.typoutput = 'pg_catalog.array_out'::pg_catalog.regproc";

const MONEY_SCALE: &str = "\
    SET lc_monetary TO DEFAULT; SELECT pg_catalog.scale(0::pg_catalog.money::numeric); SET lc_monetary = 'C'";

#[derive(Debug, Clone)]
enum Entry {
    Base,
    Domain { base: u32, typmod: i32 },
    Array { element: u32, delimiter: u8 },
    Enum(Arc<[String]>),
    Range,
    Other,
}

/// A column's type by name.
#[derive(Debug, Clone, PartialEq, Default)]
pub(crate) struct Declared {
    pub name: String,
    /// What is left without domains and arrays.
    pub base: String,
    /// That of the base.
    pub typmod: i32,
    pub has_domain_elements: bool,
    /// Its default comes from a sequence.
    pub is_serial: bool,
}

impl Declared {
    pub fn max_chars(&self) -> Option<usize> {
        usize::try_from(self.typmod - MODIFIER_OFFSET).ok().filter(|_| matches!(&*self.base, "varchar" | "bpchar"))
    }
}

#[derive(Debug, Clone)]
pub(crate) struct TypeCatalog {
    /// Each with its name.
    entries: HashMap<u32, (Box<str>, Entry)>,
    money_scale: i32,
}

impl TypeCatalog {
    pub async fn load(client: &Client) -> Result<Self> {
        let mut entries = HashMap::new();
        for row in client.query(TYPES, &[]).await.map_err(classify)? {
            let entry = match (row.get::<_, i8>(1) as u8, row.get(5)) {
                (b'd', _) => Entry::Domain { base: row.get(3), typmod: row.get(4) },
                (b'e', _) => Entry::Enum(row.get::<_, Vec<String>>(7).into()),
                (_, Some(element)) => Entry::Array { element, delimiter: row.get::<_, i8>(6) as u8 },
                (b'b', None) => Entry::Base,
                (b'r', None) if row.get::<_, u32>(0) < FIRST_USER_OID => Entry::Range,
                _ => Entry::Other,
            };
            entries.insert(row.get(0), (row.get::<_, &str>(2).into(), entry));
        }
        let money_scale = client.simple_query(MONEY_SCALE).await.map_err(classify)?.iter().find_map(|message| {
            let SimpleQueryMessage::Row(row) = message else { return None };
            row.get(0)?.parse().ok()
        });
        let money_scale = money_scale.ok_or_else(|| Error::Fatal("the server gave no scale for money".to_owned()))?;
        Ok(Self { entries, money_scale })
    }

    /// `None` if the type was made after this catalog was read, or dropped before.
    pub fn resolve(&self, oid: u32, typmod: i32) -> Option<PgType> {
        self.resolve_nested(oid, typmod, 0)
    }

    pub fn declared(&self, mut oid: u32, typmod: i32) -> Declared {
        let name = self.entries.get(&oid).map(|(name, _)| name.to_string()).unwrap_or_default();
        let (mut declared, mut is_array) = (Declared { name, typmod, ..Declared::default() }, false);
        while let Some((name, entry)) = self.entries.get(&oid) {
            match entry {
                Entry::Domain { base, typmod } => {
                    (oid, declared.typmod, declared.has_domain_elements) = (*base, *typmod, is_array);
                }
                Entry::Array { element, .. } => (oid, is_array) = (*element, true),
                _ => {
                    declared.base = name.to_string();
                    break;
                }
            }
        }
        declared
    }

    fn resolve_nested(&self, mut oid: u32, mut typmod: i32, depth: usize) -> Option<PgType> {
        loop {
            let (name, entry) = self.entries.get(&oid)?;
            return Some(match entry {
                // Only the innermost domain can have a modifier.
                Entry::Domain { base, typmod: own } => {
                    (oid, typmod) = (*base, *own);
                    continue;
                }
                Entry::Base => self.base_type(name, typmod),
                Entry::Enum(labels) => PgType::Enum(labels.clone()),
                Entry::Array { element, delimiter } if depth < MAX_NESTING => PgType::Array {
                    element: Arc::new(self.resolve_nested(*element, typmod, depth + 1)?),
                    delimiter: *delimiter,
                },
                Entry::Range => PgType::Text(Syntax::Notation),
                Entry::Array { .. } | Entry::Other => PgType::unknown(),
            });
        }
    }

    /// By name, since an extension's types have no fixed number. Only a superuser or an extension
    /// can make a base type, so a table or an enum of the same name is never taken for one.
    fn base_type(&self, name: &str, typmod: i32) -> PgType {
        let digits = u8::try_from(typmod).map_or(6, |digits| digits.min(6));
        match name {
            "bool" => PgType::Bool,
            "int2" => PgType::Int16,
            "int4" => PgType::Int32,
            "int8" | "oid" => PgType::Int64,
            "float4" => PgType::Float32,
            "float8" => PgType::Float64,
            "numeric" => PgType::Numeric(precision_and_scale(typmod)),
            "money" => PgType::Money { scale: self.money_scale },
            "bytea" => PgType::Bytea,
            "date" => PgType::Date,
            "time" => PgType::Time { digits },
            "timestamp" => PgType::Timestamp { digits, utc: false },
            "timestamptz" => PgType::Timestamp { digits, utc: true },
            "uuid" => PgType::Uuid,
            "json" | "jsonb" => PgType::Json,
            _ => PgType::Text(match name {
                "text" | "varchar" | "bpchar" | "char" | "name" | "citext" => Syntax::Characters,
                "bit" | "varbit" => Syntax::Bits { max_length: if typmod > 0 { typmod } else { i32::MAX } },
                "inet" | "cidr" | "macaddr" | "macaddr8" | "isbn" => Syntax::Notation,
                "timetz" => Syntax::TimeWithZone,
                "interval" => Syntax::Interval,
                "xml" => Syntax::Xml,
                "tsvector" => Syntax::TsVector,
                "point" => Syntax::Point,
                "line" => Syntax::Figure(Figure::Line),
                "lseg" => Syntax::Figure(Figure::Segment),
                "box" => Syntax::Figure(Figure::Box),
                "path" => Syntax::Figure(Figure::Path),
                "polygon" => Syntax::Figure(Figure::Polygon),
                "circle" => Syntax::Figure(Figure::Circle),
                "hstore" => Syntax::Hstore,
                "ltree" => Syntax::Ltree,
                "geometry" => Syntax::Geometry,
                "geography" => Syntax::Geography,
                "vector" => Syntax::Vector,
                "halfvec" => Syntax::HalfVector,
                "sparsevec" => Syntax::SparseVector,
                _ => Syntax::Other,
            }),
        }
    }
}

/// The precision is in the upper half, and the scale, which may be negative, in the last 11 bits.
fn precision_and_scale(typmod: i32) -> Option<(u32, i32)> {
    let packed = typmod.checked_sub(MODIFIER_OFFSET).filter(|packed| *packed >= 0)?;
    Some((packed as u32 >> 16, packed << 21 >> 21))
}
