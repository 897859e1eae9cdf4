//! Debezium's `avro` adjustment of names.

use std::collections::HashMap;

use lockgate_connector::{Error, Result};
use lockgate_schemas::{Field, Table, avro};

/// Debezium writes `_` for each UTF-16 unit outside ASCII, where our own rule would spell it out.
fn ascii(name: &str) -> String {
    name.encode_utf16().map(|unit| if unit < 128 { char::from(unit as u8) } else { '_' }).collect()
}

pub(super) fn adjust_schema(name: &str) -> String {
    avro::adjust_full_name(&ascii(name))
}

pub(super) fn adjust_fields(fields: &mut [Field], table: &Table) -> Result<()> {
    let mut owners = HashMap::new();
    for (field, column) in fields.iter_mut().zip(&table.columns) {
        field.name = avro::adjust_name(&ascii(&column.name));
        if let Some(other) = owners.insert(field.name.clone(), &column.name) {
            return Err(Error::Fatal(format!(
                "field.name.adjustment.mode=avro turns both \"{other}\" and \"{}\" of {}.{} into {}; \
                 remove that option, or rename or leave out one of the columns",
                column.name, table.namespace, table.name, field.name
            )));
        }
    }
    Ok(())
}
