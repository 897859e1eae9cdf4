//! An update event's list of changes.

mod amend;

use std::collections::HashMap;

use lockgate_schemas::bson::{DocumentWriter, ElementType, fields};
use lockgate_schemas::{Bson, ValueError, clip_to};

use super::raw::{self, Checked, Push, is_document, present, refuse};
pub use amend::amended;

pub struct Description {
    /// In the order in which they apply.
    edits: Vec<Edit>,
    /// The event lists its ambiguous paths, so a dot in any other is no part of a name.
    is_disambiguated: bool,
}

struct Edit {
    path: String,
    /// From `disambiguatedPaths`.
    names: Option<Vec<String>>,
    change: Change,
}

enum Change {
    Truncate(usize),
    Remove,
    /// Sets null where nulls are left out: a field goes, and an array keeps its place.
    Clear,
    Set(Bson),
}

fn malformed<T>(part: &str) -> Checked<T> {
    refuse(format!("the update's `{}` is not as a change stream has it", clip_to(part, 80)))
}

fn items(array: Option<Bson>, part: &str) -> Checked<Vec<Bson>> {
    match array {
        Some(array) if array.kind() == ElementType::Array => array.elements()?.map(|item| Ok(item?.1)).collect(),
        Some(_) => malformed(part),
        None => Ok(Vec::new()),
    }
}

impl Description {
    /// Reads `updateDescription`, in MongoDB's form or Debezium's. `document_in` gives one of its
    /// documents, which may be JSON text.
    pub fn read(description: &Bson, document_in: impl Fn(&Bson) -> Checked<Bson>) -> Checked<Self> {
        for field in fields(description.bytes()) {
            let (name, ..) = field?;
            if !matches!(name, "updatedFields" | "removedFields" | "truncatedArrays" | "disambiguatedPaths") {
                return malformed(name);
            }
        }
        let part = |name| present(description, name);
        let mut read = Self { edits: Vec::new(), is_disambiguated: false };
        for array in items(part("truncatedArrays")?, "truncatedArrays")? {
            let size = array.get("newSize")?.or(array.get("size")?).and_then(|size| size.as_i64()?.try_into().ok());
            match (array.get("field")?.as_ref().and_then(Bson::as_str), size) {
                (Some(path), Some(size)) => read.add(path, Change::Truncate(size)),
                _ => return malformed("truncatedArrays"),
            }
        }
        for path in items(part("removedFields")?, "removedFields")? {
            let Some(path) = path.as_str() else { return malformed("removedFields") };
            read.add(path, Change::Remove);
        }
        if let Some(updated) = part("updatedFields")? {
            read.add_each(&document_in(&updated)?, Change::Set)?;
        }
        if let Some(paths) = part("disambiguatedPaths")? {
            read.disambiguate(&document_in(&paths)?)?;
        }
        Ok(read)
    }

    /// Reads the `$set` and `$unset` that an old oplog has.
    pub fn of_operators(operators: &Bson) -> Checked<Self> {
        let mut read = Self { edits: Vec::new(), is_disambiguated: true };
        for operator in operators.elements()? {
            match operator? {
                ("$v", _) => {}
                ("$set", paths) if is_document(&paths) => read.add_each(&paths, Change::Set)?,
                ("$unset", paths) if is_document(&paths) => read.add_each(&paths, |_| Change::Remove)?,
                (name, _) => return malformed(name),
            }
        }
        Ok(read)
    }

    fn add(&mut self, path: &str, change: Change) {
        self.edits.push(Edit { path: path.to_owned(), names: None, change });
    }

    fn add_each(&mut self, paths: &Bson, change: impl Fn(Bson) -> Change) -> Checked<()> {
        paths.elements()?.try_for_each(|field| field.map(|(path, value)| self.add(path, change(value))))
    }

    fn disambiguate(&mut self, paths: &Bson) -> Checked<()> {
        let mut known = HashMap::new();
        for field in paths.elements()? {
            let (path, parts) = field?;
            let name = |part: &Bson| part.as_str().map(str::to_owned).or_else(|| Some(part.as_i64()?.to_string()));
            let names: Option<Vec<_>> = items(Some(parts), "disambiguatedPaths")?.iter().map(name).collect();
            let Some(names) = names.filter(|names| !names.is_empty()) else { return malformed("disambiguatedPaths") };
            known.insert(path, names);
        }
        for edit in &mut self.edits {
            edit.names = known.get(&*edit.path).cloned();
        }
        // One spelling for two paths, such as the field `a.b` and the `b` of `a`, has only one entry.
        let mut listed: Vec<_> = self.edits.iter().filter(|edit| edit.names.is_some()).map(|edit| &edit.path).collect();
        listed.sort_unstable();
        if let Some(pair) = listed.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(at(pair[0], "the update names two fields this way; have the source send whole documents"));
        }
        self.is_disambiguated = true;
        Ok(())
    }

    pub fn without_nulls(mut self) -> Checked<Self> {
        for edit in &mut self.edits {
            if let Change::Set(value) = &edit.change {
                let wrapped = raw::document(value.bytes().len(), |wrapper| wrapper.value("", value))?;
                edit.change = raw::without_nulls(&wrapped)?.get("")?.map_or(Change::Clear, Change::Set);
            }
        }
        Ok(self)
    }

    /// Whether `$set` and `$unset` do just what it says. They add new fields in the order of their names,
    /// with a rule of their own for numbers, and they give dots and `$` a meaning.
    pub fn fits_operators(&self) -> bool {
        let is_plain = |edit: &Edit| {
            edit.path.starts_with(|first: char| first != '$' && !first.is_ascii_digit())
                && !edit.path.contains('.')
                && !matches!(edit.change, Change::Truncate(_))
        };
        let set = self.edits.iter().filter(|edit| matches!(edit.change, Change::Set(_)));
        self.edits.iter().all(is_plain) && set.map(|edit| &edit.path).is_sorted()
    }

    pub fn write_operators(&self, update: &mut DocumentWriter) -> Checked<()> {
        update.nested("$set", |set| {
            self.edits.iter().try_for_each(|edit| match &edit.change {
                Change::Set(value) => set.value(&edit.path, value),
                _ => Ok(()),
            })
        })?;
        let mut removed = self.edits.iter().filter(|edit| matches!(edit.change, Change::Remove | Change::Clear));
        update.nested("$unset", |unset| removed.try_for_each(|edit| unset.flag(&edit.path, true)))
    }
}

fn at(path: &str, message: &str) -> ValueError {
    ValueError { path: clip_to(path, 200).into_owned(), message: message.to_owned() }
}

#[cfg(test)]
mod tests {
    use lockgate_schemas::bson::read_option_json;

    use super::*;

    #[test]
    fn no_description_panics() {
        let samples = [
            "{updatedFields: {a: {b: null}, 'c.0': 1}, removedFields: ['d'], \
             truncatedArrays: [{field: 'c', newSize: 1}], disambiguatedPaths: {'c.0': ['c', 0]}}",
            "{$v: 1, $set: {a: [{b: null}], c: 'd'}, $unset: {e: true}}",
        ];
        let [described, operators] = samples.map(|text| read_option_json(text).unwrap());
        let rewrite = |bytes: &[u8]| -> Checked<bool> {
            let given = Bson::document(bytes.to_vec().into());
            let read =
                Description::read(&given, |part| Ok(part.clone())).or_else(|_| Description::of_operators(&given));
            let description = read?.without_nulls()?;
            raw::document(0, |update| description.write_operators(update))?;
            Ok(description.fits_operators())
        };
        lockgate_fuzz::bytes(&[&described.bytes()[..], &operators.bytes()[..]], 5000, |bytes| rewrite(bytes).is_ok());
    }
}
