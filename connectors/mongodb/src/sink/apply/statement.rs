//! Spells a step as a statement. A value never becomes an operator, a pattern or an expression.

use lockgate_schemas::Bson;
use lockgate_schemas::bson::{DocumentWriter, ElementType, fields, write_array, write_document};

use super::Job;
use super::command::{Command, MAX_DOCUMENT_BYTES, Verb};
use super::fault::Fault;
use super::fold::{Method, Step};
use crate::sink::description::amended;
use crate::sink::raw::{self, Checked, ID, Push, refuse};
use crate::sink::write::{Action, Incomplete, Selector};

pub enum Pushed {
    Yes,
    NoRoom,
    /// The step has nothing to do.
    Needless,
}

pub fn too_large<T>() -> Checked<T> {
    refuse("the document is larger than the 16 MiB that MongoDB stores")
}

fn equals(filter: &mut DocumentWriter, name: &str, kind: ElementType, bytes: &[u8]) -> Checked<()> {
    match kind {
        ElementType::EmbeddedDocument | ElementType::RegularExpression => {
            filter.nested(name, |test| test.push("$eq", kind, bytes))
        }
        // Bare, since that is what takes the server's shortcut to an `_id`.
        _ => filter.push(name, kind, bytes),
    }
}

fn all_equal(filter: &mut DocumentWriter, values: &Bson, but: Option<&str>) -> Checked<()> {
    fields(values.bytes()).try_for_each(|field| match field? {
        (name, ..) if Some(name) == but || name.starts_with('$') => Ok(()),
        (name, kind, bytes) => equals(filter, name, kind, bytes),
    })
}

pub fn write_filter(filter: &mut DocumentWriter, selector: &Selector) -> Checked<()> {
    match selector {
        Selector::Id(id) => equals(filter, ID, id.kind(), id.bytes()),
        Selector::Fields(values) => all_equal(filter, values, None),
        Selector::All => Ok(()),
    }
}

/// Notes what the command needs for the document. True if a field's name starts with `$`.
fn inspect(document: &Bson, command: &mut Command) -> Checked<bool> {
    if document.bytes().len() > MAX_DOCUMENT_BYTES {
        return too_large();
    }
    fields(document.bytes()).try_fold(false, |has_dollar, field| {
        let (name, kind, bytes) = field?;
        command.has_empty_timestamp |= kind == ElementType::Timestamp && bytes == [0; 8];
        Ok(has_dollar || name.starts_with('$'))
    })
}

impl Job<'_> {
    pub(super) fn verb(&self, step: &Step) -> Verb {
        match &self.writes[step.write].action {
            _ if step.method == Method::AsNew => Verb::Insert,
            Action::Insert { .. } => Verb::Insert,
            Action::Delete => Verb::Delete,
            _ => Verb::Update,
        }
    }

    /// Whether its statement is made from the stored document.
    pub(super) fn reads(&self, step: &Step) -> bool {
        match &self.writes[step.write].action {
            Action::Amend(description) => !step.amendments.is_empty() || !description.fits_operators(),
            Action::Complete(_) => true,
            _ => false,
        }
    }

    /// `stored` is the document, for a step that reads it.
    pub(super) fn push(&self, step: &Step, stored: Option<Bson>, command: &mut Command) -> Result<Pushed, Fault> {
        let write = &self.writes[step.write];
        let filter = |statement: &mut DocumentWriter| {
            statement.nested("q", |filter| {
                write_filter(filter, &write.selector)?;
                match (&write.action, step.method) {
                    (Action::Put { document_key: Some(key), .. }, Method::InPlace) => all_equal(filter, key, Some(ID)),
                    _ => Ok(()),
                }
            })
        };
        let mut statement = |rest: &dyn Fn(&mut DocumentWriter) -> Checked<()>| {
            let fits = command
                .push(|out| write_document(out, |statement| filter(statement).and_then(|()| rest(statement))))?;
            Ok(if fits { Pushed::Yes } else { Pushed::NoRoom })
        };
        let (document, upserts) = match (&write.action, stored) {
            (Action::Delete, _) => {
                return statement(&|delete| delete.int("limit", (write.selector != Selector::All).into()));
            }
            (Action::Set(operators), _) => {
                return statement(&|update| update.value("u", operators).and_then(|()| update.flag("upsert", true)));
            }
            (Action::Amend(description), _) if !self.reads(step) => {
                return statement(&|update| update.nested("u", |operators| description.write_operators(operators)));
            }
            (Action::Amend(_), None) => {
                self.target.note_unmatched();
                return Ok(Pushed::Needless);
            }
            (Action::Amend(_), Some(stored)) => (self.amend(step, stored)?, false),
            (Action::Complete(incomplete), None) if incomplete.is_doomed => return Ok(Pushed::Needless),
            (Action::Complete(incomplete), stored) => (complete(incomplete, stored.as_ref())?, true),
            (Action::Put { document, .. }, _) => (self.amend(step, document.clone())?, step.method != Method::InPlace),
            (Action::Replace(document) | Action::Insert { document, .. }, _) => (document.clone(), false),
            (Action::Adopt(_), _) => unreachable!("it is no statement"),
        };
        let has_dollar = inspect(&document, command)?;
        let fits = command.push(|out| match self.verb(step) {
            Verb::Insert => raw::copy(document.kind(), document.bytes(), out),
            _ => write_document(out, |update| {
                filter(update)?;
                match has_dollar {
                    true => update.push_with("u", |out| write_array(out, [&document], literally)),
                    false => update.value("u", &document),
                }?;
                update.flag("upsert", upserts)
            }),
        })?;
        Ok(if fits { Pushed::Yes } else { Pushed::NoRoom })
    }

    fn amend(&self, step: &Step, document: Bson) -> Checked<Bson> {
        let writes = [&step.write].into_iter().chain(&step.amendments).map(|index| &self.writes[*index]);
        let mut descriptions = writes
            .filter_map(|write| if let Action::Amend(description) = &write.action { Some(description) } else { None })
            .peekable();
        if descriptions.peek().is_none() {
            return Ok(document);
        }
        amended(&document, descriptions, |path| self.target.note_stray(&self.writes[step.write].selector, path))
    }
}

/// A pipeline's stage that replaces the document, where a plain replacement would take `$` for an operator.
fn literally(document: &Bson, out: &mut Vec<u8>) -> Checked<ElementType> {
    write_document(out, |stage| stage.nested("$replaceWith", |value| value.value("$literal", document)))
}

fn complete(incomplete: &Incomplete, stored: Option<&Bson>) -> Result<Bson, Fault> {
    let Some(stored) = stored else { return Err(Fault::NothingToKeep(incomplete.unchanged[0].clone())) };
    incomplete.unchanged.iter().try_fold(incomplete.document.clone(), |document, name| match stored.get(name)? {
        Some(value) => Ok(raw::with_field(&document, name, &value)?),
        None => Err(Fault::NothingToKeep(name.clone())),
    })
}
