use std::borrow::Cow;

use lockgate_schemas::{Field, Schema, TimeUnit, Type, Value};

use crate::convert::{Conversion, absent, default_of};
use crate::expression::{Draft, Findings, Kind, Meta, Node, Op, Path, Scope, decimal_beside};
use crate::misfit::Outcome;

/// How one field gets its value.
#[derive(Debug)]
pub struct Fill {
    pub name: String,
    source: Source,
}

#[derive(Debug)]
enum Source {
    Column(usize, Conversion),
    /// `default` stands in for a key that a document does not have.
    Computed {
        node: Node,
        conversion: Conversion,
        default: Option<Value>,
    },
    /// A record that steps set through dotted paths.
    Parts(Vec<Fill>),
}

/// Matches a chain's result to a schema's fields.
pub struct Filler<'a, 't> {
    pub place: &'a str,
    pub result: &'a Draft,
    pub findings: &'a mut Findings<'t>,
    /// The fields that nothing fills.
    pub unfilled: Vec<Path>,
}

impl Filler<'_, '_> {
    /// Leaves out a field that has a mistake, which is noted.
    pub fn fill(&mut self, parent: &[String], fields: &[Field]) -> Vec<Fill> {
        let fill = |field: &Field| {
            let path = [parent, std::slice::from_ref(&field.name)].concat();
            let source = self.source(&path, &field.schema).map_err(|mistake| {
                self.findings.mistakes.push(format!("{}field `{}`: {mistake}", self.place, path.join(".")));
            });
            Some(Fill { name: field.name.clone(), source: source.ok()? })
        };
        fields.iter().filter_map(fill).collect()
    }

    fn source(&mut self, path: &Path, schema: &Schema) -> Result<Source, String> {
        if self.result.has_parts(path) {
            return match &schema.ty {
                Type::Struct(fields) if !schema.is_union() => Ok(Source::Parts(self.fill(path, fields))),
                _ => Err("it is not a record, so a dotted path cannot fill it".to_owned()),
            };
        }
        let node = self.result.resolve(path, self.findings)?.filter(Node::can_fill).unwrap_or_else(|| {
            self.unfilled.push(path.clone());
            Node::unfilled()
        });
        let node = decimal_beside(node, &Kind::of(schema));
        let kind = match (&node.op, &schema.ty) {
            (Op::Meta(Meta::Millis), Type::Timestamp { .. }) => &Kind::Timestamp(TimeUnit::Millis),
            (Op::Meta(Meta::Micros), Type::Timestamp { .. }) => &Kind::INSTANT,
            _ => &node.kind,
        };
        let conversion = Conversion::new(kind, schema)?;
        match &node.op {
            Op::Column(column) => return Ok(Source::Column(*column, conversion)),
            Op::Constant(value) => drop(conversion.apply(value).map_err(|fault| fault.into_cause())?),
            _ => {}
        }
        Ok(Source::Computed { node, conversion, default: default_of(schema) })
    }
}

impl Fill {
    #[inline]
    pub fn value<'a>(&'a self, scope: &Scope<'a>) -> Outcome<Cow<'a, Value>> {
        let value = match &self.source {
            Source::Column(column, conversion) => scope
                .column(*column)
                .and_then(|value| Ok(conversion.apply(value)?.map_or(Cow::Borrowed(value), Cow::Owned))),
            Source::Computed { node, conversion, default } => node.probe(scope).and_then(|found| match found {
                Some(value) => Ok(conversion.apply(&value)?.map_or(value, Cow::Owned)),
                None => default.as_ref().map(Cow::Borrowed).ok_or_else(absent),
            }),
            Source::Parts(parts) => record(parts, scope).map(Cow::Owned),
        };
        value.map_err(|fault| fault.within(&format!("field `{}`", self.name)))
    }

    /// The column that it is one-to-one with, and how: the same for fills that give the same values.
    pub fn origin(&self) -> Option<(usize, String)> {
        match &self.source {
            Source::Column(column, _) => Some((*column, String::new())),
            Source::Computed { node, .. } => Some((node.one_to_one_column()?, format!("{node:?}"))),
            Source::Parts(_) => None,
        }
    }

    pub fn visit(&self, visitor: &mut impl FnMut(&Node)) {
        match &self.source {
            Source::Column(..) => {}
            Source::Computed { node, .. } => node.visit(visitor),
            Source::Parts(parts) => parts.iter().for_each(|part| part.visit(visitor)),
        }
    }
}

fn record<'a>(parts: &'a [Fill], scope: &Scope<'a>) -> Outcome<Value> {
    parts.iter().map(|part| part.value(scope).map(Cow::into_owned)).collect::<Outcome<_>>().map(Value::Record)
}
