//! Copies named fields out of a key or a value.

use std::sync::Arc;

use lockgate_connector::Options;
use lockgate_connector::transform::PerSchema;
use lockgate_schemas::{Datum, Field, Schema, Type, Value};

use super::options::{NULL_AS_DEFAULT, paths};
use crate::edit::{Path, Place, look_up};

/// Those of the option `fields`.
pub struct Fields {
    /// As they are written.
    pub names: Vec<String>,
    pub paths: Vec<Path>,
    null_as_default: bool,
    prepared: PerSchema<Located>,
}

pub struct Located {
    /// A struct of the fields.
    pub together: Arc<Schema>,
    pub schemas: Vec<Arc<Schema>>,
    places: Vec<Place>,
}

impl Fields {
    pub fn read(options: &Options) -> Self {
        Self {
            names: options.list("fields").into_iter().map(str::to_owned).collect(),
            paths: paths(options, "fields"),
            null_as_default: options.flag(NULL_AS_DEFAULT.name),
            prepared: PerSchema::default(),
        }
    }

    /// Their values, and their schemas if `datum` has one. A field that a schema lacks is an error.
    pub fn copy(&mut self, datum: &Datum) -> Result<(Vec<Value>, Option<&Located>), String> {
        let Some(schema) = &datum.schema else {
            let values = self.paths.iter().map(|path| look_up(&datum.value, path).cloned());
            return Ok((values.collect::<Result<_, _>>()?, None));
        };
        let located = self.prepared.get(schema, || Located::new(schema, &self.names, &self.paths))?;
        let value = |(place, schema): (&Place, &Arc<Schema>)| match (place.get(&datum.value), &schema.default) {
            (Value::Null, Some(default)) if self.null_as_default => default.clone(),
            (value, _) => value.clone(),
        };
        Ok((located.places.iter().zip(&located.schemas).map(value).collect(), Some(located)))
    }
}

impl Located {
    fn new(schema: &Schema, names: &[String], paths: &[Path]) -> Result<Self, String> {
        let found = paths.iter().map(|path| Place::require(schema, path));
        let (places, schemas): (Vec<_>, Vec<_>) = found.collect::<Result<_, _>>()?;
        let fields = names.iter().zip(&schemas).map(|(name, schema)| Field::new(name, Schema::clone(schema)));
        let together = Arc::new(Schema::new(Type::Struct(fields.collect())));
        Ok(Self { together, schemas: schemas.into_iter().cloned().map(Arc::new).collect(), places })
    }
}
