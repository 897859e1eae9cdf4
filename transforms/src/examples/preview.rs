//! What a version makes of one row, and what each of its chains would.

use lockgate_schemas::json::write_plain;
use lockgate_schemas::{Change, Field, Schema, Type};
use serde_json::{Value as Json, json};

use super::{Columns, Example, Record};
use crate::Contract;
use crate::plan::NO_CHAIN;

#[derive(Debug, PartialEq, Eq)]
pub enum Yielded {
    /// Its value, as plain JSON.
    Record(String),
    Filtered,
    Misfit(String),
    /// The table's shape rules it out, whatever the row.
    Unusable(String),
}

#[derive(Debug, PartialEq, Eq)]
pub enum ChainTrial {
    /// Its `when` does not hold.
    Passed,
    /// What it yields if no earlier chain takes the row.
    Tried(Yielded),
}

#[derive(Debug)]
pub struct Preview {
    pub yielded: Yielded,
    pub chains: Vec<ChainTrial>,
}

impl Contract {
    /// Reads a row or document of the table behind all its bases, written as an example is but without `expect`.
    /// A column has its type in `table` unless the sample's `types` says otherwise.
    pub fn read_sample(&self, mut sample: Json, table: &[Field]) -> Result<Change, String> {
        sample.as_object_mut().ok_or("must be an object")?.insert("expect".to_owned(), json!({}));
        let example = Example::read(&sample)?;
        let declared = table.iter().map(|column| (column.name.as_str(), column.schema.ty.clone())).collect();
        self.root().input(&example, &mut Columns { declared, ..Columns::default() })
    }

    pub fn preview(&self, input: &Change) -> Preview {
        let trial = |chain: &Json| match self.with_only(chain).map(|alone| alone.yield_of(input)) {
            Ok(Yielded::Misfit(cause)) if cause.starts_with(NO_CHAIN) => ChainTrial::Passed,
            Ok(yielded) => ChainTrial::Tried(yielded),
            Err(problems) => ChainTrial::Tried(Yielded::Unusable(problems.join("; "))),
        };
        let chains = self.definition()["chains"].as_array().into_iter().flatten();
        Preview { yielded: self.yield_of(input), chains: chains.map(trial).collect() }
    }

    fn with_only(&self, chain: &Json) -> Result<Self, Vec<String>> {
        let mut definition = self.definition().clone();
        definition["chains"] = json!([chain]);
        let mut alone = Self::parse(definition)?;
        alone.linked_base.clone_from(&self.linked_base);
        Ok(alone)
    }

    fn yield_of(&self, input: &Change) -> Yielded {
        let mut plan = match self.plan_for_stream(&input.table) {
            Ok(plan) => plan,
            Err(misfit) => return Yielded::Unusable(misfit.cause),
        };
        let mut record = Record::of(self);
        if let Err(misfit) = plan.apply(input, &mut record) {
            return Yielded::Misfit(misfit.cause);
        }
        let Some(value) = record.value else { return Yielded::Filtered };
        let (schema, mut text) = (Schema::new(Type::Struct(self.of_rows.value.clone())), Vec::new());
        match write_plain(Some(&schema), &value, &mut text) {
            Ok(()) => Yielded::Record(String::from_utf8_lossy(&text).into_owned()),
            Err(error) => Yielded::Misfit(error.to_string()),
        }
    }
}
