//! `add.fields` and `add.headers`: parts of the envelope that outlive its unwrapping.

use std::collections::HashSet;
use std::sync::Arc;

use lockgate_connector::transform::Header;
use lockgate_connector::{Error, Kind, OptionSpec, Options, Result};
use lockgate_debezium::envelope::constant;
use lockgate_schemas::{ByteString, Datum, Field, Schema, Type, Value};

use crate::envelope::field;

pub const OPTIONS: &[OptionSpec] = &[
    OptionSpec::new(
        "add.fields",
        Kind::List,
        "Parts of the envelope to add to the value, such as `op,table,source.ts_ms:changed_at`.",
    ),
    OptionSpec::new("add.fields.prefix", Kind::Text, "Goes before each added field's name. May be empty.")
        .default("__"),
    OptionSpec::new("add.headers", Kind::List, "Parts of the envelope to add as headers, written as in `add.fields`."),
    OptionSpec::new("add.headers.prefix", Kind::Text, "Goes before each added header's name. May be empty.")
        .default("__"),
];

struct Reference {
    within: Option<String>,
    field: String,
    name: ByteString,
}

pub struct Metadata {
    fields: Vec<Reference>,
    headers: Vec<Reference>,
    text_schema: Arc<Schema>,
}

/// A reference, found in one schema of the envelope.
pub struct Found {
    name: ByteString,
    schema: Arc<Schema>,
    outer: usize,
    inner: Option<usize>,
}

#[derive(Default)]
pub struct Additions {
    fields: Vec<Found>,
    headers: Vec<Found>,
}

/// An option for which empty is a value of its own.
pub fn verbatim(options: &Options, name: &str) -> String {
    options.with_prefix(name).get("").map_or(options.text(name), |given| given.trim()).to_owned()
}

fn references(options: &Options, option: &str) -> Vec<Reference> {
    let prefix = verbatim(options, &format!("{option}.prefix"));
    let read = |item: &str| {
        let (path, alias) =
            item.split_once(':').map_or((item, None), |(path, alias)| (path.trim(), Some(alias.trim())));
        let (within, field) = match path.split_once('.') {
            Some((within, field)) => (Some(within), field),
            None if matches!(path, "op" | "ts_ms" | "ts_us" | "ts_ns" | "updateDescription") => (None, path),
            None if matches!(path, "id" | "total_order" | "data_collection_order") => (Some("transaction"), path),
            None => (Some("source"), path),
        };
        if field.is_empty() || field.contains('.') || alias.is_some_and(|alias| alias.is_empty() || alias.contains(':'))
        {
            options.reject(option, format!("\"{item}\" is not of the form field, struct.field or struct.field:name"));
        }
        let name = format!("{prefix}{}", alias.map_or_else(|| path.replace('.', "_"), str::to_owned)).into();
        Reference { within: within.map(str::to_owned), field: field.to_owned(), name }
    };
    options.list(option).into_iter().map(read).collect()
}

impl Reference {
    /// A part that this connector's events lack is left out, as in Debezium.
    fn find(&self, envelope: &Schema) -> Option<Found> {
        let nested = || {
            let outer = envelope.field_index(self.within.as_ref()?)?;
            Some((outer, Some(envelope.fields()[outer].schema.field_index(&self.field)?)))
        };
        let (outer, inner) = nested().or_else(|| Some((envelope.field_index(&self.field)?, None)))?;
        let schema = &envelope.fields()[outer].schema;
        let schema = inner.map_or(schema, |inner| &schema.fields()[inner].schema);
        let schema = Arc::new(Schema { optional: true, default: None, ..schema.clone() });
        Some(Found { name: self.name.clone(), schema, outer, inner })
    }
}

impl Found {
    #[inline]
    fn value(&self, envelope: &Value) -> Value {
        let outer = field(envelope, Some(self.outer));
        if self.inner.is_some() { field(outer, self.inner) } else { outer }.clone()
    }
}

impl Metadata {
    pub fn read(options: &Options) -> Self {
        let [fields, headers] = ["add.fields", "add.headers"].map(|option| references(options, option));
        Self { fields, headers, text_schema: Schema::new(Type::String).into() }
    }

    pub fn prepare(&self, envelope: &Schema) -> Additions {
        let find = |references: &[Reference]| references.iter().filter_map(|it| it.find(envelope)).collect();
        Additions { fields: find(&self.fields), headers: find(&self.headers) }
    }

    /// All that is known of a tombstone is that it deletes.
    pub fn tombstone_headers(&self) -> impl Iterator<Item = Header> {
        let delete = || Datum { schema: Some(self.text_schema.clone()), value: constant("d") };
        self.headers.iter().filter(|it| it.field == "op").map(move |it| Header::new(it.name.clone(), delete()))
    }
}

impl Additions {
    #[inline]
    pub fn headers(&self, envelope: &Value) -> impl Iterator<Item = Header> {
        let datum = |it: &Found| Datum { schema: Some(it.schema.clone()), value: it.value(envelope) };
        self.headers.iter().map(move |it| Header::new(it.name.clone(), datum(it)))
    }

    #[inline]
    pub fn values(&self, envelope: &Value) -> impl Iterator<Item = Value> {
        self.fields.iter().map(|it| it.value(envelope))
    }

    /// A required struct like `row`, with `more` and then the added fields after its own.
    pub fn extend(&self, row: &Schema, more: Option<Field>) -> Result<Schema> {
        let added = self.fields.iter().map(|it| Field::new(&*it.name, Schema::clone(&it.schema)));
        let fields: Vec<_> = row.fields().iter().cloned().chain(more).chain(added).collect();
        let mut names = HashSet::new();
        if let Some(twice) = fields.iter().find(|field| !names.insert(&field.name)) {
            let advice = "give the added one another name, as in add.fields=op:kind, or another prefix";
            return Err(Error::Record(format!("two fields would be named `{}`; {advice}", twice.name)));
        }
        Ok(Schema { ty: Type::Struct(fields), optional: false, default: None, ..row.clone() })
    }
}
