//! Works out one chain's steps for a table.

mod transform;

use lockgate_schemas::{Field, nearest};

use super::fill::{Fill, Filler};
use super::moves::Moves;
use crate::definition::{Action, Chain, Step};
use crate::expression::{Absence, Draft, Expression, Findings, Kind, Node, Op, Path, Scope, check};
use crate::misfit::Outcome;
use crate::suggest::did_you_mean;

#[derive(Debug)]
pub struct PreparedChain {
    pub when: Option<Condition>,
    pub filters: Vec<Condition>,
    pub fields: Vec<Fill>,
}

impl PreparedChain {
    pub fn conditions(&self) -> impl Iterator<Item = &Node> {
        self.when.iter().chain(&self.filters).map(|condition| &condition.node)
    }
}

#[derive(Debug)]
pub struct Condition {
    place: String,
    node: Node,
}

impl Condition {
    #[inline]
    pub fn holds<'a>(&'a self, scope: &Scope<'a>) -> Outcome<bool> {
        self.node.test(scope).map_err(|fault| fault.within(&self.place))
    }
}

/// A chain, and what stands in the way of using it.
pub struct Checked {
    pub name: String,
    pub chain: PreparedChain,
    pub key: Vec<Fill>,
    pub mistakes: Vec<String>,
    /// Why it names what the table does not have.
    pub lacking: Option<String>,
    /// Why some field gets no value.
    pub unfilled: Option<String>,
    /// The step that would fill the first such field, had its column been renamed.
    pub rename: Option<String>,
    pub steps_set_aside: Vec<String>,
}

pub fn check_chain(
    number: usize,
    chain: &Chain,
    key: &[Field],
    fields: &[Field],
    findings: &mut Findings<'_>,
) -> Checked {
    let (name, whole) = (format!("chain {number}"), fields);
    let mut steps = Steps {
        findings,
        readable: Draft::default(),
        result: Draft::default(),
        moves: Moves::default(),
        filters: Vec::new(),
        set_aside: Vec::new(),
    };
    let when = chain.when.as_ref().map(|when| steps.condition(format!("{name}, when"), when, Absence::Lacking));
    for (at, step) in chain.steps.iter().enumerate() {
        steps.take(&format!("{name}, step {}", at + 1), step);
    }
    let Steps { result, filters, set_aside, .. } = steps;
    let place =
        if number == 1 && when.is_none() && chain.steps.is_empty() { String::new() } else { format!("{name}, ") };
    let mut filler = Filler { place: &place, result: &result, findings, unfilled: Vec::new() };
    let fields = filler.fill(&[], fields);
    let unfilled = std::mem::take(&mut filler.unfilled);
    let mut mistakes = std::mem::take(&mut filler.findings.mistakes);
    if let Err(too_large) = filler.findings.within_limit() {
        mistakes = vec![format!("{name}: {too_large}")];
    }
    // A key field is also a field of the record, so its mistakes are already known.
    let key = filler.fill(&[], key);
    findings.mistakes.clear();
    Checked {
        name,
        chain: PreparedChain { when, filters, fields },
        key,
        mistakes,
        lacking: take_lacking(findings, 0),
        unfilled: describe_unfilled(&unfilled, findings),
        rename: unfilled.first().map(|field| rename_for(field, whole, findings)),
        steps_set_aside: set_aside,
    }
}

struct Steps<'a, 't> {
    findings: &'a mut Findings<'t>,
    /// What `row` means to the next step. A renamed value can still be read by its old name.
    readable: Draft,
    /// What fills the fields.
    result: Draft,
    /// Kept only for documents.
    moves: Moves,
    filters: Vec<Condition>,
    set_aside: Vec<String>,
}

impl Steps<'_, '_> {
    fn condition(&mut self, place: String, expression: &Expression, absence: Absence) -> Condition {
        let node = check(expression, &place, &self.readable, absence, self.findings);
        Condition { node: self.findings.condition(&place, node), place }
    }

    fn take(&mut self, place: &str, step: &Step) {
        let when = step.when.as_ref().map(|when| self.condition(format!("{place}, when"), when, Absence::False).node);
        if when.as_ref().is_some_and(|when| when.is(false)) {
            self.set_aside.push(format!("{place} is set aside: its `when` never holds here"));
            return;
        }
        let when = when.filter(|when| !when.is(true));
        self.perform(place, &step.action, when.as_ref());
    }

    fn perform(&mut self, place: &str, action: &Action, when: Option<&Node>) {
        let done = match action {
            Action::Transform(transform) => self.transform(place, transform, when),
            _ => {
                let values = self.guarded(place, when, |steps| steps.values(place, action, when));
                self.store(place, action, values, when)
            }
        };
        if let Err(mistake) = done {
            self.findings.mistakes.push(format!("{place}: {mistake}"));
        }
    }

    /// What `read` gives, or misfits in their place if a step with a `when` names what the table lacks.
    fn guarded(&mut self, place: &str, when: Option<&Node>, read: impl FnOnce(&mut Self) -> Vec<Node>) -> Vec<Node> {
        let (lacked, mistaken) = (self.findings.lacking.len(), self.findings.mistakes.len());
        let mut values = read(self);
        // The rows that reach a step which cannot run must not get past it unchanged.
        if when.is_some()
            && let Some(lacking) = take_lacking(self.findings, lacked)
        {
            self.findings.mistakes.truncate(mistaken);
            self.set_aside.push(format!("{place} is a misfit for any row that passes its `when`: {lacking}"));
            values.fill(Node::leaf(Op::Fail(format!("{place} applies, but {lacking}")), Kind::Null));
        }
        values
    }

    /// One for each of the action's targets, or a filter's test.
    fn values(&mut self, place: &str, action: &Action, when: Option<&Node>) -> Vec<Node> {
        match action {
            Action::Transform(_) => Vec::new(),
            Action::Filter(test) => vec![self.condition(format!("{place}, filter"), test, Absence::Lacking).node],
            Action::Set(values) => {
                let value = |(target, expression): (&Path, &Expression)| {
                    let place = format!("{place}, set `{}`", target.join("."));
                    check(expression, &place, &self.readable, Absence::Lacking, self.findings)
                };
                values.iter().map(value).collect()
            }
            Action::Rename(names) => {
                if self.findings.of_documents() {
                    names.keys().for_each(|from| self.moves.note(from, None, when));
                }
                let value = |from: &Path| {
                    let path = self.source_path(from);
                    let remains = self.moves.remains_of(&path, self.findings);
                    let read =
                        remains.and_then(|row| self.findings.read(row.as_ref().unwrap_or(&self.readable), &path));
                    self.findings.or_note(&format!("{place}, rename `{}`", from.join(".")), read)
                };
                names.keys().map(value).collect()
            }
        }
    }

    /// A column may have dots in its own name.
    fn source_path(&mut self, path: &Path) -> Path {
        let whole = path.join(".");
        self.findings.columns.extend((path.len() > 1).then(|| whole.clone()));
        let columns = self.findings.table.map_or(&[][..], |table| &table.columns);
        if columns.iter().any(|column| column.name == whole) { vec![whole] } else { path.clone() }
    }

    fn store(&mut self, place: &str, action: &Action, values: Vec<Node>, when: Option<&Node>) -> Result<(), String> {
        if let Action::Filter(_) = action {
            values.into_iter().for_each(|test| self.filter(place, test, when));
            return Ok(());
        }
        let mut assignments: Vec<_> = action.targets().into_iter().zip(values).collect();
        // A record is set before its parts.
        assignments.sort_by_key(|(target, _)| *target);
        if let Action::Rename(names) = action {
            for from in names.keys() {
                let from = self.source_path(from);
                self.result.assign(&from, Node::unfilled(), when, self.findings)?;
            }
        }
        assignments.into_iter().try_for_each(|(target, value)| self.assign(target, value, when))
    }

    fn filter(&mut self, place: &str, test: Node, when: Option<&Node>) {
        let node = match when {
            Some(when) => {
                Node { op: Op::Choice, args: vec![when.clone(), test, Node::boolean(true)], kind: Kind::Bool }
            }
            None => test,
        };
        self.filters.push(Condition { place: format!("{place}, filter"), node });
    }

    fn assign(&mut self, target: &[String], value: Node, when: Option<&Node>) -> Result<(), String> {
        if self.findings.of_documents() {
            self.moves.note(target, Some(&value), when);
        }
        self.readable.assign(target, value.clone(), when, self.findings)?;
        self.result.assign(target, value, when, self.findings)
    }
}

/// A column that is read already holds something else, as `first_name` does beside a `last_name` that has gone.
fn with_nearest_column(name: &str, findings: &Findings<'_>) -> String {
    let columns = findings.table.iter().flat_map(|table| &table.columns).map(|column| column.name.as_str());
    let unread = columns.filter(|column| *column != name && !findings.columns.contains(*column));
    format!("`{name}`{}", did_you_mean(name, unread))
}

/// Takes the lacking columns that were noted after the first `kept`.
fn take_lacking(findings: &mut Findings<'_>, kept: usize) -> Option<String> {
    let mut names = findings.lacking.split_off(kept);
    names.sort();
    names.dedup();
    let names: Vec<_> = names.iter().map(|name| with_nearest_column(name, findings)).collect();
    (!names.is_empty()).then(|| format!("the table has no column {}", names.join(", ")))
}

fn describe_unfilled(fields: &[Path], findings: &Findings<'_>) -> Option<String> {
    let names: Vec<_> = fields.iter().map(|path| with_nearest_column(&path.join("."), findings)).collect();
    (!names.is_empty()).then(|| format!("no column or step fills the field {}", names.join(", ")))
}

/// It names a column only if that is much like the field, since any other may be private.
fn rename_for(field: &Path, fields: &[Field], findings: &Findings<'_>) -> String {
    let field = field.join(".");
    let columns = findings.table.iter().flat_map(|table| &table.columns).map(|column| column.name.as_str());
    let spare: Vec<&str> = columns.filter(|column| fields.iter().all(|other| other.name != *column)).collect();
    let alike: Vec<&str> = spare.iter().copied().filter(|column| column.contains(&field)).collect();
    let column = nearest(&field, spare).or(alike.first().copied().filter(|_| alike.len() == 1));
    let is_plain = |name: &&str| name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    format!("rename: {{{}: {field}}}", column.filter(is_plain).unwrap_or("NEW_NAME"))
}
