//! Edits of values without a schema, whose objects are maps.

use std::mem;

use lockgate_schemas::Value;

use super::path::{has_no_fields, in_field};
use super::{Edit, Operation, distinct, flatten, is_missing, look_up};

impl Edit {
    pub(crate) fn apply_schemaless(&self, value: &mut Value, given: &[Value]) -> Result<(), String> {
        self.apply_below(value, 0, given)
    }

    /// JSON may repeat a key, so every entry of the name is edited.
    fn apply_below(&self, value: &mut Value, depth: usize, given: &[Value]) -> Result<(), String> {
        let Some(name) = self.path.get(depth) else { return self.apply_here(value, given) };
        let Value::Map(entries) = value else {
            return if is_missing(value) { Ok(()) } else { Err(has_no_fields(&self.path[..depth])) };
        };
        let mut is_found = false;
        for (_, inner) in entries.iter_mut().filter(|(key, _)| key.as_str() == Some(name)) {
            is_found = true;
            self.apply_below(inner, depth + 1, given)?;
        }
        // Connect puts back whatever it converted, even a field that was not there.
        if !is_found && depth + 1 == self.path.len() && matches!(self.operation, Operation::Convert(_)) {
            entries.push((Value::text(name.as_str()), Value::Null));
        }
        Ok(())
    }

    fn apply_here(&self, value: &mut Value, given: &[Value]) -> Result<(), String> {
        match (&self.operation, value) {
            (Operation::Hoist(name), value) => {
                *value = Value::Map(vec![(Value::text(name.as_str()), mem::take(value))])
            }
            (Operation::FillDefaults { .. }, _) => {}
            (_, value) if is_missing(value) => {}
            (Operation::Label { .. }, _) => {
                return Err("it has no schema to name; use a converter that keeps schemas".to_owned());
            }
            (Operation::Convert(conversion), value) => {
                *value = conversion.of_schemaless(value).map_err(|cause| in_field(&self.path, cause))?;
            }
            (Operation::Extract(path), value) => *value = look_up(value, path)?.clone(),
            (Operation::Select(selection), Value::Map(entries)) => {
                entries.retain(|(key, _)| key.as_str().map_or(selection.include.is_none(), |key| selection.keeps(key)));
                for (key, _) in entries.iter_mut() {
                    if let Some(name) = key.as_str().and_then(|key| selection.renames.get(key)) {
                        *key = Value::text(name.as_str());
                    }
                }
                let is_new = |name: &&str| selection.renames.values().any(|new| new == name);
                distinct(entries.iter().filter_map(|(key, _)| key.as_str()).filter(is_new))?;
            }
            (Operation::Insert { name, value, .. }, Value::Map(entries)) => {
                let value = value.value(given);
                if !matches!(value, Value::Null) {
                    entries.retain(|(key, _)| key.as_str() != Some(name));
                    entries.push((Value::text(name.as_str()), value));
                }
            }
            (Operation::Flatten(delimiter), Value::Map(entries)) => flatten::schemaless(entries, delimiter)?,
            _ => return Err(has_no_fields(&self.path)),
        }
        Ok(())
    }
}
