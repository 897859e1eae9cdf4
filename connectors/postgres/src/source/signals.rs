//! Hears the rows that are inserted into the signal table.

use lockgate_connector::{Event, Result};
use lockgate_debezium::signals::interpret;
use lockgate_schemas::{Op, Value};

use super::catalog::Catalog;

/// Puts each signal before the change that carries it, so that no offset is past the one without the other.
pub(super) async fn hear(catalog: &Catalog, events: &mut Vec<Event>) -> Result<()> {
    let Some(signals) = &catalog.config().signals else { return Ok(()) };
    let mut tables = None;
    for place in (0..events.len()).rev() {
        let Event::Change(change) = &events[place] else { continue };
        if change.op != Op::Create || !signals.is(&change.table.namespace, &change.table.name) {
            continue;
        }
        let tables = match &mut tables {
            Some(tables) => tables,
            none => {
                let used = catalog.used_tables().await?.tables.into_iter();
                none.insert(Vec::from_iter(
                    used.map(|table| (format!("{}.{}", table.namespace, table.name), table.topic)),
                ))
            }
        };
        // Debezium takes the columns by their order: id, type, data.
        let text = |column: usize| change.after.as_ref().and_then(|row| row.get(column)).and_then(Value::as_str);
        if let Some(signal) = interpret(text(1).unwrap_or_default(), text(2).unwrap_or_default(), tables) {
            events.insert(place, Event::Signal(signal));
        }
    }
    Ok(())
}
