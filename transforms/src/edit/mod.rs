//! The operations on fields that transforms and contracts' `transform` steps are made of.
//!
//! An [`Edit`] speaks of names. For each schema it is prepared into a [`Step`], which knows only positions and changes
//! a value in place. A value without a schema is edited by name. No error quotes a value.

mod cast;
mod convert;
mod flatten;
mod path;
mod schemaless;
mod time;
mod typed;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lockgate_connector::transform::PerSchema;
use lockgate_schemas::{Datum, Schema, Value};

pub use convert::Conversion;
pub(crate) use path::MAX_PATH;
pub use path::{Path, Place, look_up, parse_path};
pub use time::{TimeConversion, TimeForm};
pub(crate) use typed::Step;

/// An operation on the value at `path`. It does nothing where that field does not exist.
#[derive(Debug, Clone)]
pub struct Edit {
    pub path: Path,
    pub operation: Operation,
}

#[derive(Debug, Clone)]
pub enum Operation {
    /// Drops and renames a struct's fields.
    Select(Selection),
    /// Adds a last field to a struct.
    Insert {
        name: String,
        schema: Schema,
        value: Inserted,
    },
    Convert(Conversion),
    /// Makes the value the one field of a struct.
    Hoist(String),
    /// Replaces a struct by one of its fields.
    Extract(Path),
    /// Lifts the fields of nested structs, joining their names with this.
    Flatten(String),
    Label {
        name: Option<String>,
        version: Option<i32>,
    },
    /// Gives a struct's null fields their defaults.
    FillDefaults {
        nested_too: bool,
    },
}

#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// `None` is all.
    pub include: Option<BTreeSet<String>>,
    pub exclude: BTreeSet<String>,
    /// From, to. All happen at once, so two names can swap.
    pub renames: BTreeMap<String, String>,
}

impl Selection {
    pub fn keeps(&self, name: &str) -> bool {
        !self.exclude.contains(name) && self.include.as_ref().is_none_or(|include| include.contains(name))
    }
}

#[derive(Debug, Clone)]
pub enum Inserted {
    Constant(Value),
    /// One of the values that come with each call of [`Editor::apply`].
    Given(usize),
}

impl Inserted {
    #[inline]
    fn value(&self, given: &[Value]) -> Value {
        match self {
            Self::Constant(value) => value.clone(),
            Self::Given(at) => given[*at].clone(),
        }
    }
}

impl Edit {
    pub fn new(path: Path, operation: Operation) -> Self {
        Self { path, operation }
    }

    pub fn of_whole(operation: Operation) -> Self {
        Self::new(Path::new(), operation)
    }

    /// Whether Connect gives a null key or value the new schema too.
    fn retypes_null(&self) -> bool {
        use Operation::{Convert, Extract, Hoist, Label};
        matches!(self.operation, Hoist(_) | Extract(_) | Label { .. } | Convert(Conversion::Time(_)))
    }
}

/// Applies edits, in their order, to keys or values of any schema or none.
pub struct Editor {
    edits: Vec<Edit>,
    retypes_null: bool,
    prepared: PerSchema<Prepared>,
}

struct Prepared {
    steps: Vec<Step>,
    /// `None` if it is as it was.
    schema: Option<Arc<Schema>>,
}

impl Editor {
    pub fn new(edits: Vec<Edit>) -> Self {
        Self { retypes_null: edits.iter().any(Edit::retypes_null), edits, prepared: PerSchema::default() }
    }

    #[inline]
    pub fn apply(&mut self, datum: &mut Datum, given: &[Value]) -> Result<(), String> {
        if !self.retypes_null && matches!(datum.value, Value::Null) {
            return Ok(());
        }
        let Some(schema) = &datum.schema else {
            return self.edits.iter().try_for_each(|edit| edit.apply_schemaless(&mut datum.value, given));
        };
        let prepared = self.prepare(schema)?;
        prepared.steps.iter().try_for_each(|step| step.apply(&mut datum.value, given))?;
        if prepared.schema.is_some() {
            datum.schema.clone_from(&prepared.schema);
        }
        Ok(())
    }

    /// The schema that [`Self::apply`] gives a value of schema `input`.
    pub fn schema(&mut self, input: &Arc<Schema>) -> Result<Arc<Schema>, String> {
        Ok(self.prepare(input)?.schema.as_ref().unwrap_or(input).clone())
    }

    #[inline]
    fn prepare(&mut self, input: &Arc<Schema>) -> Result<&mut Prepared, String> {
        self.prepared.get(input, || {
            let mut schema = Schema::clone(input);
            let steps = self.edits.iter().filter_map(|edit| edit.prepare(&mut schema).transpose());
            let steps = steps.collect::<Result<_, String>>()?;
            Ok(Prepared { steps, schema: (schema != **input).then(|| Arc::new(schema)) })
        })
    }
}

/// Not a value to work on: null, or left out by the database.
#[inline]
fn is_missing(value: &Value) -> bool {
    matches!(value, Value::Null | Value::Absent | Value::Unchanged | Value::Unfit(_))
}

pub(crate) fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let mut names: Vec<_> = names.collect();
    names.sort_unstable();
    names.windows(2).find(|pair| pair[0] == pair[1]).map_or(Ok(()), |pair| {
        Err(format!("two fields would be named `{}`; rename or exclude one", crate::suggest::excerpt(pair[0])))
    })
}
