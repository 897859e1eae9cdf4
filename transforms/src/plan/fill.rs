use std::borrow::Cow;
use std::cell::Cell;

use lockgate_schemas::{Field, Schema, TimeUnit, Type, Value};

use crate::convert::{Conversion, Input, check_json_default, holds_json, take_default};
use crate::expression::{Draft, Findings, Kind, Meta, Naming, Node, Op, Path, Scope, as_bson, blame, decimal_beside};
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
    Default(Value),
    /// A record that steps set through dotted paths.
    Parts(Vec<Fill>),
    /// The first if the condition holds. Each has a conversion of its own.
    Either(Node, Box<[Source; 2]>),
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
        let has_parts = self.result.has_parts(path);
        if has_parts && matches!(schema.ty, Type::Struct(_)) && !schema.is_union() {
            return self.parts(path, schema);
        }
        if self.findings.of_documents() {
            let node = self.result.merged(path, self.findings)?;
            if !node.can_fill() && schema.default.is_none() {
                return Err("it was renamed away and has no default, so no document can fill it".to_owned());
            }
            return check_json_default(schema).and_then(|()| self.branches(node, schema));
        }
        if has_parts && self.findings.table.is_some() {
            return Err("it is not a record, so a dotted path cannot fill it".to_owned());
        }
        let node = self.result.resolve(path, self.findings)?.filter(Node::can_fill);
        if let (None, true, Some(default)) = (&node, self.findings.takes_defaults, &schema.default) {
            return Ok(Source::Default(default.clone()));
        }
        let node = node.unwrap_or_else(|| {
            self.unfilled.push(path.clone());
            Node::unfilled()
        });
        match self.findings.table {
            Some(_) if self.findings.takes_defaults => computed(node, schema, Input::Records),
            Some(_) => computed(node, schema, Input::Rows),
            None if holds_json(schema) => {
                self.branches(node.clone(), schema).or_else(|_| computed(node, schema, Input::Rows))
            }
            None => computed(node.clone(), schema, Input::Documents).or_else(|_| computed(node, schema, Input::Rows)),
        }
    }

    /// A document has the record if it had one there, or if a step gives it a part.
    fn parts(&mut self, path: &Path, schema: &Schema) -> Result<Source, String> {
        let parts = Source::Parts(self.fill(path, schema.fields()));
        if !self.findings.of_documents() {
            return Ok(parts);
        }
        let whole = self.result.resolve(path, self.findings)?;
        let Some(whole) = whole.filter(|whole| matches!(whole.kind, Kind::Bson | Kind::Null)) else { return Ok(parts) };
        let is = |node: &Node, name| Node {
            op: Op::Equal,
            args: vec![Naming::Bson.of(node.clone()), Node::text(name)],
            kind: Kind::Bool,
        };
        let is_set = |part| Node { op: Op::Not, args: vec![is(part, Naming::MISSING)], kind: Kind::Bool };
        let args = [is(&whole, "object")].into_iter().chain(self.result.values_below(path).map(is_set)).collect();
        let exists = Node { op: Op::Or, args, kind: Kind::Bool };
        self.findings.charge(&exists)?;
        Ok(Source::Either(exists, Box::new([parts, computed(whole, schema, Input::Documents)?])))
    }

    /// Where a step chooses between a document's value and one of a known kind, the second is
    /// checked now, and need not pass for BSON on its way.
    fn branches(&mut self, mut node: Node, schema: &Schema) -> Result<Source, String> {
        match node.op {
            Op::ToBson => self.branches(node.args.remove(0), schema),
            Op::Choice if node.kind == Kind::Bson || holds_json(schema) => {
                self.findings.spend(Kind::of(schema).size())?;
                let [test, then, otherwise] = node.args.try_into().expect("a choice has three arguments");
                Ok(Source::Either(test, Box::new([self.branches(then, schema)?, self.branches(otherwise, schema)?])))
            }
            _ if node.writes_json() && holds_json(schema) => computed(node, schema, Input::Records),
            _ if holds_json(schema) && node.kind != Kind::Null => computed(as_bson(node)?, schema, Input::Documents),
            _ => computed(node, schema, Input::Documents),
        }
    }
}

fn computed(node: Node, schema: &Schema, input: Input) -> Result<Source, String> {
    let node = decimal_beside(node, &Kind::of(schema));
    let kind = match (&node.op, &schema.ty) {
        (Op::Meta(Meta::Millis), Type::Timestamp { .. }) => &Kind::Timestamp(TimeUnit::Millis),
        (Op::Meta(Meta::Micros), Type::Timestamp { .. }) => &Kind::INSTANT,
        _ => &node.kind,
    };
    let conversion = Conversion::new(kind, schema, input)?;
    match &node.op {
        Op::Column(column) => return Ok(Source::Column(*column, conversion)),
        Op::Constant(value) => drop(conversion.apply(value, &Cell::new(0)).map_err(|fault| fault.into_cause())?),
        _ => {}
    }
    Ok(Source::Computed { node, conversion, default: input.default_of(schema) })
}

impl Source {
    #[inline(always)]
    fn value<'a>(&'a self, scope: &Scope<'a>) -> Outcome<Cow<'a, Value>> {
        match self {
            Self::Column(column, conversion) => {
                let value = scope.column(*column)?;
                Ok(conversion.apply(value, scope.defaults())?.map_or(Cow::Borrowed(value), Cow::Owned))
            }
            Self::Computed { node, conversion, default } => {
                let fitted = match node.probe(scope)? {
                    Some(value) => conversion.apply(&value, scope.defaults()).map(|new| new.map_or(value, Cow::Owned)),
                    None => take_default(default.as_ref(), scope.defaults()).map(Cow::Borrowed),
                };
                fitted.map_err(|fault| blame(fault, std::slice::from_ref(node), scope))
            }
            Self::Default(value) => Ok(Cow::Borrowed(value)),
            Self::Parts(parts) => record(parts, scope).map(Cow::Owned),
            Self::Either(test, sources) => either(test, sources, scope),
        }
    }

    fn visit(&self, visitor: &mut impl FnMut(&Node)) {
        match self {
            Self::Column(..) | Self::Default(_) => {}
            Self::Computed { node, .. } => node.visit(visitor),
            Self::Parts(parts) => parts.iter().for_each(|part| part.visit(visitor)),
            Self::Either(test, sources) => {
                test.visit(visitor);
                sources.iter().for_each(|source| source.visit(visitor));
            }
        }
    }
}

impl Fill {
    #[inline]
    pub fn value<'a>(&'a self, scope: &Scope<'a>) -> Outcome<Cow<'a, Value>> {
        self.source.value(scope).map_err(|fault| fault.in_field(&self.name))
    }

    /// The one expression that gives its value, if there is one.
    pub fn node(&self) -> Option<&Node> {
        if let Source::Computed { node, .. } = &self.source { Some(node) } else { None }
    }

    pub fn node_mut(&mut self) -> Option<&mut Node> {
        if let Source::Computed { node, .. } = &mut self.source { Some(node) } else { None }
    }

    /// The column that it is one-to-one with, and how: the same for fills that give the same values.
    pub fn origin(&self) -> Option<(usize, String)> {
        match &self.source {
            Source::Column(column, _) => Some((*column, String::new())),
            Source::Computed { node, .. } => Some((node.one_to_one_column()?, format!("{node:?}"))),
            Source::Default(_) | Source::Parts(_) | Source::Either(..) => None,
        }
    }

    pub fn visit(&self, visitor: &mut impl FnMut(&Node)) {
        self.source.visit(visitor);
    }
}

#[inline(never)]
fn either<'a>(test: &'a Node, sources: &'a [Source; 2], scope: &Scope<'a>) -> Outcome<Cow<'a, Value>> {
    sources[usize::from(!test.test(scope)?)].value(scope)
}

fn record<'a>(parts: &'a [Fill], scope: &Scope<'a>) -> Outcome<Value> {
    parts.iter().map(|part| part.value(scope).map(Cow::into_owned)).collect::<Outcome<_>>().map(Value::Record)
}
