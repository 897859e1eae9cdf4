//! `ValueToKey`.

use std::collections::BTreeSet;

use lockgate_connector::transform::{Flow, Record, Side, Transform};
use lockgate_connector::{Error, Kind, OptionSpec, Options, Result};
use lockgate_schemas::{Datum, Value};

use super::edits::in_side;
use super::fields::Fields;
use super::options::{NULL_AS_DEFAULT, SYNTAX};
use super::{is_empty, same_value_schema};

pub const OPTIONS: &[OptionSpec] = &[
    OptionSpec::new("fields", Kind::List, "The value's fields that make the key.").required(),
    SYNTAX,
    NULL_AS_DEFAULT,
];

pub fn configure(options: &Options) -> Box<dyn Transform> {
    let fields = Fields::read(options);
    if fields.names.iter().collect::<BTreeSet<_>>().len() < fields.names.len() {
        options.reject("fields", "names a field twice");
    }
    Box::new(ValueToKey(fields))
}

struct ValueToKey(Fields);

impl Transform for ValueToKey {
    fn apply(&mut self, record: &mut Record) -> Result<Flow> {
        if is_empty(record) {
            return Ok(Flow::Keep);
        }
        // Under its old key, a tombstone would delete nothing.
        if record.is_tombstone() {
            return Err(Error::Record(
                "a tombstone has no value to make a key from; drop tombstones first, or pass them by with the \
                 predicate RecordIsTombstone, negated"
                    .to_owned(),
            ));
        }
        record.key = match self.0.copy(&record.value).map_err(|cause| in_side(Side::Value, &cause))? {
            (values, Some(located)) => Datum { schema: Some(located.together.clone()), value: Value::Record(values) },
            (values, None) => {
                let names = self.0.names.iter().map(|name| Value::text(name.as_str()));
                Datum { schema: None, value: Value::Map(names.zip(values).collect()) }
            }
        };
        Ok(Flow::Keep)
    }

    same_value_schema!();
}
