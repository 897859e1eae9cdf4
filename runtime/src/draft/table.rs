//! Drafts from a table's columns. No row is read, so each type is one that holds whatever its column may.

use lockgate_schemas::{Schema, Table, TimeUnit, Type};
use serde_json::{Value as Json, json};

use super::avro::{self, Names};
use super::outline::Outline;
use super::text;

/// For a key without a declared scale. Text will not do, since 1.0 and 1.00 are the same key.
const KEY_DECIMAL: (u32, u32) = (76, 38);

const FREE_DECIMAL: &str = "Text, since no Avro decimal holds every numeric without a declared scale. If you know the \
                            scale, make it a decimal and take out its step";
const FREE_DECIMAL_KEY: &str = "A wide decimal, since this part of the key declares no scale. Narrow it if you can";
const ENUM: &str = "A string and not an Avro enum, so that a new label stops nothing";
const EDGES: &str = "Avro has no infinite date, 24:00, NaN decimal or array of several dimensions, so such a value would \
                     stop the source. If you store one, add a step for it";

pub fn outline(table: &Table, outline: &mut Outline) -> Result<(), String> {
    let key = key_columns(table)?;
    let names = Names::of_fields(&table.columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>());
    outline.key = key.iter().map(|column| names[*column].clone()).collect();
    for (at, (column, name)) in table.columns.iter().zip(&names).enumerate() {
        let (ty, expression, note) = match leaf(&column.schema) {
            Type::Decimal { scale: None, .. } if key.contains(&at) => {
                (avro::decimal(KEY_DECIMAL.0, KEY_DECIMAL.1), None, Some(FREE_DECIMAL_KEY))
            }
            Type::Decimal { scale: None, .. } => {
                let expression = as_text(&text::column(&column.name), &column.schema);
                (avro_type(&column.schema), Some(expression), Some(FREE_DECIMAL))
            }
            Type::Enum(_) => (avro_type(&column.schema), None, Some(ENUM)),
            _ => (avro_type(&column.schema), None, has_edges(&column.schema.ty).then_some(EDGES)),
        };
        outline.add(&column.name, name, ty, expression);
        if let Some(note) = note {
            outline.note(note, Some(text::path("", &column.name)));
        }
    }
    Ok(())
}

/// A key that deletes carry comes before the primary one, since it needs no change to the table.
fn key_columns(table: &Table) -> Result<&[usize], String> {
    let is_scalar = |column: &usize| !matches!(table.columns[*column].schema.ty, Type::Array(_));
    let is_sent = |column: &usize| table.full_old_rows || table.old_columns.contains(column);
    let usable = table.unique_keys.iter().filter(|key| key.iter().all(is_scalar));
    let best = usable.min_by_key(|key| (!key.iter().all(is_sent), **key != table.key));
    best.map(Vec::as_slice).ok_or_else(|| {
        let lack = if table.unique_keys.is_empty() { "has no key" } else { "has an array in each of its keys" };
        format!(
            "{} {lack}, and a contract needs to tell its rows apart. Give it a primary key, or a unique index on \
             non-null columns; or capture it without a contract",
            table.topic
        )
    })
}

fn leaf(schema: &Schema) -> &Type {
    match &schema.ty {
        Type::Array(item) => leaf(item),
        other => other,
    }
}

fn has_edges(ty: &Type) -> bool {
    matches!(ty, Type::Date | Type::Time(_) | Type::Timestamp { .. } | Type::Decimal { .. } | Type::Array(_))
}

fn as_text(value: &str, schema: &Schema) -> String {
    match &schema.ty {
        Type::Array(item) => format!("has({value}) ? {value}.map(item, {}) : null", as_text("item", item)),
        _ => format!("string({value})"),
    }
}

fn avro_type(schema: &Schema) -> Json {
    let ty = match &schema.ty {
        Type::Bool => json!("boolean"),
        Type::Int8 | Type::Int16 | Type::Int32 => json!("int"),
        Type::Int64 => json!("long"),
        Type::Float32 => json!("float"),
        Type::Float64 => json!("double"),
        Type::Bytes => json!("bytes"),
        // Avro's scale lies between 0 and the precision.
        &Type::Decimal { precision: Some(precision), scale: Some(scale) } => match u32::try_from(scale) {
            Ok(scale) => avro::decimal(precision.max(scale), scale),
            Err(_) => avro::decimal(precision + scale.unsigned_abs(), 0),
        },
        Type::String | Type::Enum(_) | Type::Decimal { .. } => json!("string"),
        Type::Date => avro::logical("int", "date"),
        Type::Time(_) => avro::logical("long", "time-micros"),
        Type::Timestamp { unit, utc } => {
            let unit = match unit {
                TimeUnit::Millis => "millis",
                TimeUnit::Micros => "micros",
                TimeUnit::Nanos => "nanos",
            };
            avro::logical("long", &format!("{}timestamp-{unit}", if *utc { "" } else { "local-" }))
        }
        Type::Uuid => avro::logical("string", "uuid"),
        Type::Json | Type::Map { .. } | Type::Struct(_) => avro::json_text(),
        Type::Array(item) => avro::array(avro_type(item)),
    };
    avro::either(schema.optional, [ty])
}
