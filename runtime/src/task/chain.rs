//! A task's own instances of its connector's transforms, applied in order.

use lockgate_connector::Error;
use lockgate_connector::transform::{Flow, Predicate, Record, Transform};
use lockgate_schemas::json::{describe_key, write_plain};
use lockgate_schemas::{Datum, Value, clip_to};

use super::dead_letters::MISFIT_STAGE;
use super::host::Contained;
use crate::config::{ChainSpec, StepSpec};

/// Where a record failed, as a dead letter tells it.
#[derive(Clone, Copy)]
pub struct Stage {
    /// Connect's name for it.
    pub name: &'static str,
    /// Of a transform or a header converter; otherwise empty.
    pub class: &'static str,
}

impl Stage {
    pub const KEY: Self = Self { name: "KEY_CONVERTER", class: "" };
    pub const VALUE: Self = Self { name: "VALUE_CONVERTER", class: "" };
    pub const PUT: Self = Self { name: "TASK_PUT", class: "" };

    pub const fn header(class: &'static str) -> Self {
        Self { name: "HEADER_CONVERTER", class }
    }

    pub const fn transform(class: &'static str) -> Self {
        Self { name: MISFIT_STAGE, class }
    }
}

pub type Staged<T> = Result<T, (Stage, Error)>;

pub struct Chain<'a> {
    steps: Vec<(&'a StepSpec, Contained<dyn Transform>)>,
    predicates: Vec<Contained<dyn Predicate>>,
}

impl<'a> Chain<'a> {
    pub fn new(spec: &'a ChainSpec) -> Self {
        Self {
            steps: spec.steps.iter().map(|step| (step, step.transform.start().into())).collect(),
            predicates: spec.predicates.iter().map(|predicate| predicate.start().into()).collect(),
        }
    }

    pub fn apply(&mut self, record: &mut Record) -> Staged<Flow> {
        for (step, transform) in &mut self.steps {
            if step.condition.is_some_and(|(predicate, wanted)| self.predicates[predicate].test(record) != wanted) {
                continue;
            }
            match transform.apply(record) {
                Ok(Flow::Keep) => {}
                Ok(Flow::Drop) => return Ok(Flow::Drop),
                Err(error) => {
                    let context = format!("{}: transform {}", describe(record), step.transform.alias);
                    return Err((Stage::transform(step.transform.class.class), error.context(context)));
                }
            }
        }
        Ok(Flow::Keep)
    }
}

/// Its topic and its key, of bounded length.
#[cold]
pub fn describe(record: &Record) -> String {
    let key = match &record.key {
        Datum { value: Value::Null, .. } => "no key".to_owned(),
        Datum { schema: Some(schema), value: Value::Record(parts) } => describe_key(schema.fields().iter().zip(parts)),
        Datum { schema, value } => {
            let mut json = Vec::new();
            write_plain(schema.as_deref(), value, &mut json).unwrap_or_else(|_| json.push(b'?'));
            format!("key {}", clip_to(&String::from_utf8_lossy(&json), 200))
        }
    };
    format!("{} ({key})", clip_to(&record.topic, 250).escape_debug())
}
