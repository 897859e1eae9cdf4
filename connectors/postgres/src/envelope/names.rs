//! Debezium's adjustment of field names.

use std::collections::HashMap;

use lockgate_connector::{Error, Result};
use lockgate_debezium::names::Adjustment;
use lockgate_schemas::{Field, Table};

pub(super) fn adjust_fields(adjustment: Adjustment, fields: &mut [Field], table: &Table) -> Result<()> {
    let mut owners = HashMap::new();
    for (field, column) in fields.iter_mut().zip(&table.columns) {
        field.name = adjustment.field_name(&column.name);
        if let Some(other) = owners.insert(field.name.clone(), &column.name) {
            return Err(Error::Fatal(format!(
                "field.name.adjustment.mode turns both \"{other}\" and \"{}\" of {}.{} into {}; \
                 remove that option, or rename or leave out one of the columns",
                column.name, table.namespace, table.name, field.name
            )));
        }
    }
    Ok(())
}
