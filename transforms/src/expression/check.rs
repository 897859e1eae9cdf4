//! Turns CEL's syntax into a typed [`Node`]. A mistake or a missing column is noted and checking
//! goes on, because a chain that lacks a column is set aside whatever else is wrong with it.

use std::collections::BTreeSet;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators as cel_names};
use lockgate_schemas::{Table, Value};

use super::findings::MAX_NODES;
use super::lists::Loop;
use super::types::CEL_TYPES;
use super::{Draft, Expression, Findings, Kind, Meta, Naming, Node, Op, Path, functions, operators};
use crate::suggest::{did_you_mean, excerpt};

const TABLE_SOURCE: &[&str] = &["db", "schema", "table", "ts_ms", "ts_us", "lsn", "txId", "snapshot"];
const COLLECTION_SOURCE: &[&str] = &["db", "collection", "ts_ms", "ts_us", "snapshot"];

/// What `has(row.x)` means if the table has no `x`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Absence {
    Lacking,
    False,
}

pub fn check(expression: &Expression, place: &str, row: &Draft, absence: Absence, findings: &mut Findings<'_>) -> Node {
    let place = format!("{place} (`{}`)", excerpt(&expression.text));
    Checker { place: &place, row, absence, findings, locals: Vec::new() }.node(&expression.syntax)
}

struct Checker<'a, 't> {
    place: &'a str,
    row: &'a Draft,
    absence: Absence,
    findings: &'a mut Findings<'t>,
    /// The variables of the loops around the current node, innermost last.
    locals: Vec<(&'a str, Kind)>,
}

impl<'a> Checker<'a, '_> {
    fn node(&mut self, syntax: &'a IdedExpr) -> Node {
        let built = self.build(syntax).and_then(|node| self.findings.spend(node.own_size()).map(|()| node));
        self.findings.or_note(self.place, built)
    }

    fn build(&mut self, syntax: &'a IdedExpr) -> Result<Node, String> {
        if let Some((variable, path)) = self.variable_path(syntax) {
            return self.variable(variable, &path);
        }
        match &syntax.expr {
            Expr::Literal(literal) => constant(literal),
            Expr::Ident(name) => {
                let outward = self.locals.iter().rev().position(|(local, _)| local == name).unwrap_or_default();
                Ok(Node::leaf(Op::Local(outward), self.locals[self.locals.len() - 1 - outward].1.clone()))
            }
            Expr::Select(select) => {
                let operand = self.node(&select.operand);
                self.findings.descend(operand, std::slice::from_ref(&select.field))
            }
            Expr::Call(call) => self.call(call),
            Expr::List(list) => operators::list(list.elements.iter().map(|element| self.node(element)).collect()),
            Expr::Map(map) => {
                let entries = map.entries.iter().filter_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => Some((self.node(&entry.key), self.node(&entry.value))),
                    EntryExpr::StructField(_) => None,
                });
                let (keys, values) = entries.unzip();
                operators::map(keys, values)
            }
            _ => Err("messages are not supported; write a record as {\"name\": value}".to_owned()),
        }
    }

    /// `row.a["b"]` as (`row`, [a, b]), unless it starts with a loop's variable.
    fn variable_path(&self, syntax: &'a IdedExpr) -> Option<(&'a str, Path)> {
        let (operand, name) = match &syntax.expr {
            Expr::Ident(name) => {
                return self.locals.iter().all(|(local, _)| local != name).then(|| (name.as_str(), Path::new()));
            }
            Expr::Select(select) => (&*select.operand, select.field.as_str()),
            Expr::Call(call) if call.func_name == cel_names::INDEX => match call.args.as_slice() {
                [operand, IdedExpr { expr: Expr::Literal(LiteralValue::String(name)), .. }] => (operand, name.inner()),
                _ => return None,
            },
            _ => return None,
        };
        let (variable, mut path) = self.variable_path(operand)?;
        path.push(name.to_owned());
        Some((variable, path))
    }

    fn is_variable(&self, syntax: &'a IdedExpr, name: &str) -> bool {
        self.variable_path(syntax).is_some_and(|(variable, path)| variable == name && path.is_empty())
    }

    fn variable(&mut self, variable: &str, path: &[String]) -> Result<Node, String> {
        let meta = |meta, kind| Ok(Node::leaf(Op::Meta(meta), kind));
        let table = self.findings.table;
        let about_table =
            |name: fn(&Table) -> &str| Ok(table.map_or_else(Node::unknown, |table| Node::text(name(table))));
        let of_documents = self.findings.of_documents();
        let in_parts = || Err(format!("`{variable}` is read one name at a time: `{variable}.x`"));
        self.findings.reads_before |= variable == "before";
        self.findings.reads_change |= matches!(variable, "op" | "source");
        match (variable, path) {
            ("row" | "before", []) if table.is_some() && !of_documents => in_parts(),
            ("source", []) => in_parts(),
            ("row", _) => self.findings.read(self.row, path),
            ("before", _) if of_documents => {
                self.findings.descend(Node::leaf(Op::OldColumn(Table::DOCUMENT_COLUMN), Kind::Bson), path)
            }
            ("before", []) => Ok(self.findings.whole_document()),
            ("before", [name, rest @ ..]) => {
                let mut column = self.findings.read(&Draft::default(), std::slice::from_ref(name))?;
                if let Op::Column(index) = column.op {
                    column.op = Op::OldColumn(index);
                }
                self.findings.descend(column, rest)
            }
            ("op", []) => meta(Meta::Op, Kind::Text),
            ("source", [name]) => match name.as_str() {
                name if !source_fields(table).contains(&name) => {
                    Err(format!("`source` has no `{name}`, only {}", source_fields(table).join(", ")))
                }
                "db" => about_table(|table| &table.database),
                "schema" => about_table(|table| &table.namespace),
                "table" | "collection" => about_table(|table| &table.name),
                "ts_ms" => meta(Meta::Millis, Kind::Int),
                "ts_us" => meta(Meta::Micros, Kind::Int),
                "lsn" => meta(Meta::Lsn, Kind::Int),
                "txId" => meta(Meta::Transaction, Kind::Int),
                _ => meta(Meta::Snapshot, Kind::Bool),
            },
            ("op" | "source", _) => Err(format!("`{variable}` has no `{}`", path.join("."))),
            (_, []) if CEL_TYPES.contains(&variable) => Ok(Node::constant(Value::text(variable), Kind::Type)),
            (_, []) => Err(format!(
                "`{variable}` is not defined; a column or field is written row.{variable}, and a string '\"{variable}\"'"
            )),
            _ => Err(format!("`{variable}` is not defined{}", did_you_mean(variable, ["row", "before", "source"]))),
        }
    }

    fn call(&mut self, call: &'a CallExpr) -> Result<Node, String> {
        let name = call.func_name.as_str();
        let is_null = |syntax: &IdedExpr| matches!(syntax.expr, Expr::Literal(LiteralValue::Null));
        match (call.target.as_deref(), name, call.args.as_slice()) {
            (None, "has", [operand]) => self.has(operand),
            (None, "type", [operand]) => Ok(Naming::Cel.of(self.node(operand))),
            (None, "bsonType", [operand]) => Ok(Naming::Bson.of(self.node(operand))),
            (None, "json", [text]) => operators::json(self.node(text)),
            (None, "matches", [text, pattern]) | (Some(text), "matches", [pattern]) => {
                self.findings.spend(MAX_NODES / 200)?;
                operators::matches(self.node(text), &self.node(pattern))
            }
            (None, cel_names::LOGICAL_NOT, [operand]) => operators::not(self.node(operand)),
            (None, cel_names::NEGATE, [operand]) => operators::negate(self.node(operand)),
            (None, cel_names::CONDITIONAL, [test, then, otherwise]) => {
                operators::choice(self.node(test), self.node(then), self.node(otherwise))
            }
            (None, cel_names::EQUALS | cel_names::NOT_EQUALS, [left, right])
                if self.is_variable(left, "before") && is_null(right) =>
            {
                self.findings.reads_before = true;
                let has_old_row = Node::leaf(Op::HasOldRow, Kind::Bool);
                if name == cel_names::EQUALS { operators::not(has_old_row) } else { Ok(has_old_row) }
            }
            (None, _, [left, right]) if name.starts_with(['_', '@']) => {
                let left = self.node(left);
                let is_decided =
                    name == cel_names::LOGICAL_AND && left.is(false) || name == cel_names::LOGICAL_OR && left.is(true);
                if is_decided && self.absence == Absence::False {
                    return Ok(left);
                }
                self.findings.looks_inside |= name == cel_names::INDEX;
                operators::binary(name, left, self.node(right))
            }
            (Some(range), _, [IdedExpr { expr: Expr::Ident(variable), .. }, bodies @ ..])
                if let Some((_, each)) = Loop::NAMES.iter().find(|(known, _)| *known == name) =>
            {
                self.each(*each, range, variable, bodies)
            }
            (Some(target), _, args)
                if let Some(namespace) = ["strings", "lists"].iter().find(|space| self.is_variable(target, space)) =>
            {
                functions::call(&format!("{namespace}.{name}"), false, args.iter().map(|arg| self.node(arg)).collect())
            }
            (target, _, args) => functions::call(
                name,
                target.is_some(),
                target.into_iter().chain(args).map(|arg| self.node(arg)).collect(),
            ),
        }
    }

    fn has(&mut self, operand: &'a IdedExpr) -> Result<Node, String> {
        let variable = self.variable_path(operand).map(|(variable, _)| variable);
        let lacked = self.findings.lacking.len();
        let value = self.node(operand);
        if self.absence == Absence::False && variable.is_some() && self.findings.lacking.len() > lacked {
            self.findings.lacking.truncate(lacked);
            return Ok(Node::boolean(false));
        }
        let has = Node::apply(Op::Has, vec![value], Kind::Bool)?;
        match variable {
            Some("before") => operators::choice(Node::leaf(Op::HasOldRow, Kind::Bool), has, Node::boolean(false)),
            _ => Ok(has),
        }
    }

    fn each(
        &mut self,
        each: Loop,
        range: &'a IdedExpr,
        variable: &'a str,
        bodies: &'a [IdedExpr],
    ) -> Result<Node, String> {
        let range = self.node(range);
        let item = operators::item_kind(&range.kind).cloned();
        self.locals.push((variable, item.clone().unwrap_or(Kind::Unknown)));
        let bodies: Vec<_> = bodies.iter().map(|body| self.node(body)).collect();
        self.locals.pop();
        let item = item.ok_or_else(|| format!("a loop needs a list or a map, not {}", range.kind))?;
        let (kind, test) = match (each, bodies.as_slice()) {
            (Loop::All | Loop::Exists | Loop::ExistsOne, [test]) => (Kind::Bool, Some(test)),
            (Loop::Filter, [test]) => (item.list(), Some(test)),
            (Loop::Map, [result]) => (result.kind.clone().list(), None),
            (Loop::Map, [test, result]) => (result.kind.clone().list(), Some(test)),
            (Loop::SortBy, [key]) if key.kind.is_ordered() => (item.list(), None),
            _ => return Err("a loop takes a variable and an expression, as in list.all(x, x > 0)".to_owned()),
        };
        test.cloned().map(operators::condition).transpose()?;
        Ok(Node { op: Op::Loop(each), args: [range].into_iter().chain(bodies).collect(), kind })
    }
}

fn source_fields(table: Option<&Table>) -> Vec<&'static str> {
    match table {
        Some(table) if table.documents => COLLECTION_SOURCE.to_vec(),
        Some(_) => TABLE_SOURCE.to_vec(),
        None => TABLE_SOURCE.iter().chain(COLLECTION_SOURCE).copied().collect::<BTreeSet<_>>().into_iter().collect(),
    }
}

fn constant(literal: &LiteralValue) -> Result<Node, String> {
    Ok(match literal {
        LiteralValue::Null => Node::constant(Value::Null, Kind::Null),
        LiteralValue::Boolean(truth) => Node::boolean(*truth.inner()),
        LiteralValue::Int(number) => Node::constant(Value::Int(*number.inner()), Kind::Int),
        LiteralValue::Double(number) => Node::constant(Value::Double(*number.inner()), Kind::Double),
        LiteralValue::String(text) => Node::text(text.inner()),
        LiteralValue::Bytes(bytes) => Node::constant(Value::Bytes(bytes.inner().to_vec().into()), Kind::Bytes),
        LiteralValue::UInt(_) => return Err("there are no unsigned integers; leave out the `u`".to_owned()),
    })
}
