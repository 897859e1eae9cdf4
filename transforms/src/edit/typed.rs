//! Edits of values that have a schema.

use std::mem;

use lockgate_schemas::{Field, Schema, Type, Value};

use super::convert::Converter;
use super::flatten::Flattener;
use super::path::{has_no_fields, in_field};
use super::{Edit, Inserted, Operation, Path, Place, distinct};

/// An [`Edit`], prepared for one schema.
#[derive(Debug)]
pub struct Step {
    place: Place,
    /// For errors.
    path: Path,
    action: Action,
}

#[derive(Debug)]
enum Action {
    /// Says of each field whether it stays.
    Retain(Vec<bool>),
    Push {
        value: Inserted,
        required_name: Option<String>,
    },
    Convert(Converter),
    Wrap,
    Take(Place),
    Flatten(Flattener),
    Fill(Vec<(Place, Value)>),
}

impl Edit {
    /// Makes `schema` that of the results. `None` if values need no change.
    pub(crate) fn prepare(&self, schema: &mut Schema) -> Result<Option<Step>, String> {
        let Some((place, _)) = Place::find(schema, &self.path)? else { return Ok(None) };
        let action = self.prepare_below(schema, &place.0)?;
        Ok(action.map(|action| Step { place, path: self.path.clone(), action }))
    }

    fn prepare_below(&self, schema: &mut Schema, positions: &[usize]) -> Result<Option<Action>, String> {
        let (Some((at, rest)), Type::Struct(fields)) = (positions.split_first(), &mut schema.ty) else {
            return self.prepare_here(schema);
        };
        if !matches!(self.operation, Operation::FillDefaults { .. }) {
            // It would no longer fit, or would show what was masked.
            schema.default = None;
        }
        self.prepare_below(&mut fields[*at].schema, rest)
    }

    fn prepare_here(&self, schema: &mut Schema) -> Result<Option<Action>, String> {
        let is_whole = self.path.is_empty();
        let action = match (&self.operation, &mut schema.ty) {
            (Operation::Convert(conversion), _) => {
                let converter = conversion.prepare(schema, is_whole).map_err(|cause| in_field(&self.path, cause))?;
                return Ok(Some(Action::Convert(converter)));
            }
            (Operation::Hoist(name), _) => {
                *schema = Schema::new(Type::Struct(vec![Field::new(name, schema.clone())]));
                return Ok(Some(Action::Wrap));
            }
            (Operation::Extract(path), _) => {
                let (place, inner) = Place::require(schema, path)?;
                *schema = inner.clone();
                return Ok(Some(Action::Take(place)));
            }
            (Operation::Label { name, version }, _) => {
                (schema.name, schema.version) = (name.clone().or(schema.name.take()), version.or(schema.version));
                return Ok(None);
            }
            (Operation::FillDefaults { nested_too }, _) => {
                let defaults = defaults(schema, *nested_too);
                return Ok((!defaults.is_empty()).then_some(Action::Fill(defaults)));
            }
            (Operation::Select(selection), Type::Struct(fields)) => {
                let stays: Vec<_> = fields.iter().map(|field| selection.keeps(&field.name)).collect();
                fields.retain(|field| selection.keeps(&field.name));
                for field in fields {
                    if let Some(name) = selection.renames.get(&field.name) {
                        field.name.clone_from(name);
                    }
                }
                stays.contains(&false).then_some(Action::Retain(stays))
            }
            (Operation::Insert { name, schema: inserted, value }, Type::Struct(fields)) => {
                fields.push(Field::new(name, inserted.clone()));
                Some(Action::Push { value: value.clone(), required_name: (!inserted.optional).then(|| name.clone()) })
            }
            (Operation::Flatten(delimiter), Type::Struct(_)) => {
                Flattener::prepare(schema, delimiter)?.map(Action::Flatten)
            }
            _ => return Err(has_no_fields(&self.path)),
        };
        distinct(schema.fields().iter().map(|field| field.name.as_str()))?;
        // Connect builds such a struct anew, and does not carry these over.
        schema.optional &= !is_whole;
        schema.default = None;
        Ok(action)
    }
}

/// A struct's own default comes before those of its fields.
fn defaults(schema: &Schema, nested_too: bool) -> Vec<(Place, Value)> {
    let mut all = Vec::new();
    for (at, field) in schema.fields().iter().enumerate() {
        all.extend(field.schema.default.clone().map(|default| (Place(vec![at]), default)));
        if nested_too {
            let nested = defaults(&field.schema, true).into_iter();
            all.extend(nested.map(|(place, default)| (Place([vec![at], place.0].concat()), default)));
        }
    }
    all
}

impl Step {
    #[inline]
    pub fn apply(&self, whole: &mut Value, given: &[Value]) -> Result<(), String> {
        let Some(value) = self.place.get_mut(whole) else { return Ok(()) };
        match (&self.action, value) {
            (Action::Convert(converter), value) => {
                converter.apply(value).map_err(|cause| in_field(&self.path, cause))?
            }
            (Action::Wrap, value) => *value = Value::Record(vec![mem::take(value)]),
            (Action::Take(place), value) => *value = place.get_mut(value).map(mem::take).unwrap_or_default(),
            (Action::Fill(defaults), value) => {
                for (place, default) in defaults {
                    if let Some(null @ Value::Null) = place.get_mut(value) {
                        *null = default.clone();
                    }
                }
            }
            (Action::Retain(stays), Value::Record(fields)) => {
                let mut stays = stays.iter();
                fields.retain(|_| stays.next() == Some(&true));
            }
            (Action::Push { value, required_name }, Value::Record(fields)) => match (value.value(given), required_name)
            {
                (Value::Null, Some(name)) => return Err(format!("there is no value for `{name}`; make it optional")),
                (value, _) => fields.push(value),
            },
            (Action::Flatten(flattener), Value::Record(fields)) => flattener.apply(fields),
            (_, value) if super::is_missing(value) => {}
            _ => return Err(has_no_fields(&self.path)),
        }
        Ok(())
    }
}
