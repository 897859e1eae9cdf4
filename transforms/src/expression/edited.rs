//! A transform's [`Edit`] as an operation on one value of a row, prepared just as it is for a connector's records.

use std::sync::Arc;

use lockgate_schemas::{Field, Schema, Type, Value};

use super::{Findings, Kind, Node, Op, Scope, operators};
use crate::document::identifier_text;
use crate::edit::{Conversion, Edit, Operation, Place, Step, TimeForm};
use crate::misfit::Outcome;

#[derive(Debug)]
pub struct Edited {
    how: How,
    pub is_one_to_one: bool,
}

#[derive(Debug)]
enum How {
    Typed(Option<Step>),
    Schemaless(Edit),
}

/// `node` after `edit`, whose path starts at it.
pub fn edited(mut node: Node, edit: Edit, findings: &mut Findings<'_>) -> Result<Node, String> {
    if node.is_unknown() || node.kind == Kind::Null {
        return Ok(node);
    }
    let is_conversion = matches!(edit.operation, Operation::Convert(_));
    if findings.of_documents() && !is_conversion {
        node = operators::as_bson(node)?;
    }
    let schema = match (&node.op, findings.table) {
        (Op::Column(column), Some(table)) if !table.documents => Some(table.columns[*column].schema.clone()),
        _ => schema_of(&node.kind),
    };
    let (how, kind, is_one_to_one) = match schema {
        Some(mut schema) => {
            let (_, target) = Place::require(&schema, &edit.path)?;
            let is_one_to_one = edit.path.is_empty()
                && matches!(&edit.operation, Operation::Convert(it) if it.is_one_to_one(&target.ty));
            (How::Typed(edit.prepare(&mut schema)?), Kind::of(&schema), is_one_to_one)
        }
        None if !edit.path.is_empty() => {
            return Err("its fields are not known ahead; `set` it by an expression".to_owned());
        }
        None => {
            let kind = schemaless_result(&edit.operation, &node.kind);
            (How::Schemaless(edit), kind, false)
        }
    };
    let node = Node { op: Op::Edit(Arc::new(Edited { how, is_one_to_one })), args: vec![node], kind };
    findings.charge(&node).map(|()| node)
}

fn schemaless_result(operation: &Operation, input: &Kind) -> Kind {
    match operation {
        Operation::Convert(Conversion::Cast(ty)) => Kind::of(&Schema::new(ty.clone())),
        Operation::Convert(Conversion::Time(time)) => match time.target {
            TimeForm::Text => Kind::Text,
            TimeForm::Unix => Kind::Int,
            TimeForm::Date | TimeForm::Time | TimeForm::Timestamp => Kind::Bson,
        },
        _ => input.clone(),
    }
}

/// `None` where only a value can tell.
fn schema_of(kind: &Kind) -> Option<Schema> {
    let inner = |kind| schema_of(kind).map(Box::new);
    let ty = match kind {
        Kind::Bool => Type::Bool,
        Kind::Int => Type::Int64,
        Kind::Double => Type::Float64,
        Kind::Decimal => Type::Decimal { precision: None, scale: None },
        Kind::Text => Type::String,
        Kind::Bytes => Type::Bytes,
        Kind::Date => Type::Date,
        Kind::Time(unit) => Type::Time(*unit),
        Kind::Timestamp(unit) => Type::Timestamp { unit: *unit, utc: true },
        Kind::List(item) => Type::Array(inner(item)?),
        Kind::Map(key, value) => Type::Map { key: inner(key)?, value: inner(value)? },
        Kind::Record(fields) => {
            let fields = fields.iter().map(|(name, kind)| Some(Field::new(name, schema_of(kind)?)));
            Type::Struct(fields.collect::<Option<_>>()?)
        }
        Kind::Unknown | Kind::Dyn | Kind::Bson | Kind::Type | Kind::Null | Kind::Duration => return None,
    };
    Some(Schema::new(ty).optional())
}

impl Edited {
    /// What a document lacks stays absent.
    pub fn apply<'a>(&self, input: &'a Node, scope: &Scope<'a>) -> Outcome<Option<Value>> {
        let Some(value) = input.probe(scope)? else { return Ok(None) };
        let mut value = scope.open(value)?.into_owned();
        if let Value::Bson(raw) = &value
            && let Some(text) = identifier_text(raw)
        {
            value = text;
        }
        let done = match &self.how {
            How::Typed(step) => step.iter().try_for_each(|step| step.apply(&mut value, &[])),
            How::Schemaless(edit) => edit.apply_schemaless(&mut value, &[]),
        };
        done.map_err(|cause| input.fault(&cause, scope))?;
        scope.built(value).map(Some)
    }
}
