//! A `transform` step, in the terms of the other steps, so that every check on a chain sees through it.
//!
//! An edit of one field wraps that field's expression. Renaming is the step `rename`. Nothing that a transform has
//! masked or dropped can be read from `row` again, by any name that it had then.

use super::Steps;
use crate::definition::{Action, TransformStep};
use crate::edit::{Edit, Inserted, Operation, Selection};
use crate::expression::{Draft, Findings, Kind, Node, edited};
use crate::plan::moves::Moves;

impl Steps<'_, '_> {
    pub(super) fn transform(&mut self, place: &str, step: &TransformStep, when: Option<&Node>) -> Result<(), String> {
        let Some(edits) = &step.edits else {
            self.filter(place, Node::boolean(false), when);
            return Ok(());
        };
        edits.iter().try_for_each(|edit| match &edit.operation {
            _ if !edit.path.is_empty() => self.edit_field(place, edit, when),
            Operation::Select(selection) => self.select(place, selection, when),
            Operation::Insert { name, schema, value: Inserted::Constant(value) } => {
                self.assign(std::slice::from_ref(name), Node::constant(value.clone(), Kind::of(schema)), when)
            }
            Operation::Extract(path) => self.reshape(|row, findings| row.extract(path, findings)),
            Operation::Hoist(name) => self.reshape(|row, findings| row.hoist(name, findings)),
            Operation::Flatten(delimiter) => self.reshape(|row, findings| row.flatten(delimiter, findings)),
            _ => unreachable!("the definition refuses every other edit of a whole row"),
        })
    }

    fn select(&mut self, place: &str, selection: &Selection, when: Option<&Node>) -> Result<(), String> {
        for name in &selection.exclude {
            self.assign(std::slice::from_ref(name), Node::unfilled(), when)?;
        }
        if let Some(names) = &selection.include {
            self.reshape(|row, findings| row.keep_only(names, findings))?;
        }
        let renames = selection.renames.iter().filter(|(from, _)| selection.keeps(from));
        let renames = renames.map(|(from, to)| (vec![from.clone()], vec![to.clone()]));
        self.perform(place, &Action::Rename(renames.collect()), when);
        Ok(())
    }

    fn reshape(&mut self, reshape: impl Fn(&mut Draft, &mut Findings<'_>) -> Result<(), String>) -> Result<(), String> {
        reshape(&mut self.result, self.findings)?;
        self.readable = self.result.copy(self.findings)?;
        self.moves = Moves::after(self.result.clone());
        Ok(())
    }

    /// The two drafts are edited apart, or a value that was renamed away would fill its old name again.
    fn edit_field(&mut self, place: &str, edit: &Edit, when: Option<&Node>) -> Result<(), String> {
        // A typed record is edited whole, so that a null one stays null.
        let is_whole = |length: &usize| {
            !self.findings.of_documents()
                && ![&self.readable, &self.result].iter().any(|row| row.has_parts(&edit.path[..*length]))
        };
        let (target, inside) = edit.path.split_at((1..edit.path.len()).find(is_whole).unwrap_or(edit.path.len()));
        let values = self.guarded(place, when, |steps| {
            let place = format!("{place}, transform `{}`", edit.path.join("."));
            let mut value = |row: &Draft| {
                let edit = Edit::new(inside.to_vec(), edit.operation.clone());
                let value = steps.findings.read(row, target).and_then(|node| edited(node, edit, steps.findings));
                steps.findings.or_note(&place, value)
            };
            vec![value(&steps.readable), value(&steps.result)]
        });
        let [readable, result] = values.try_into().expect("one for each draft");
        if self.findings.of_documents() {
            self.moves.note(target, Some(if result.can_fill() { &result } else { &readable }), when);
        }
        self.readable.assign(target, readable, when, self.findings)?;
        self.result.assign(target, result, when, self.findings)
    }
}
