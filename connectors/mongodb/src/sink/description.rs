//! An update event's list of changes, and applying it to a document.
//!
//! The document may be ahead of the event, after a replay or a copy, so that a path runs into a value
//! that has no such part. A later event then replaces that value, and the change can be left out, as
//! MongoDB does when it replays its oplog. Everything else in the description is still applied.

use std::collections::HashMap;

use lockgate_schemas::bson::{DocumentWriter, ElementType, fields, write_array, write_document};
use lockgate_schemas::{Bson, ValueError, clip_to};

use super::raw::{self, Checked, Push, is_document, present, refuse};

const MAX_PATH_LENGTH: usize = 200;
/// The nulls that one statement may add to its arrays; MongoDB's own limit for one array.
const MAX_PADDING: usize = 1_500_000;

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

/// Applies the descriptions in turn. `strayed` hears of each path that the document has no place for.
pub fn amended<'a>(
    document: &'a Bson,
    descriptions: impl IntoIterator<Item = &'a Description>,
    mut strayed: impl FnMut(&str),
) -> Checked<Bson> {
    let mut root = Node::Closed(document.kind(), document.bytes());
    let mut padding_left = MAX_PADDING;
    for description in descriptions {
        for edit in &description.edits {
            if !edit.apply(&mut root, description.is_disambiguated, &mut padding_left)? {
                strayed(&edit.path);
            }
        }
    }
    raw::build(document.bytes().len(), |out| root.write(out))
}

/// A value that is taken apart only as far as edits reach into it.
enum Node<'a> {
    Closed(ElementType, &'a [u8]),
    /// A removed field leaves `None`, and no entry among the places.
    Document {
        members: Vec<Option<(&'a str, Node<'a>)>>,
        places: HashMap<&'a str, usize>,
    },
    Array(Vec<Node<'a>>),
}

const NULL: Node = Node::Closed(ElementType::Null, &[]);
const EMPTY: Node = Node::Closed(ElementType::EmbeddedDocument, &[5, 0, 0, 0, 0]);

impl<'a> Node<'a> {
    fn open(&mut self) -> Checked<()> {
        let closed = |(name, kind, bytes)| (name, Self::Closed(kind, bytes));
        match *self {
            Self::Closed(ElementType::Array, bytes) => {
                *self = Self::Array(fields(bytes).map(|item| Ok(closed(item?).1)).collect::<Checked<_>>()?);
            }
            Self::Closed(ElementType::EmbeddedDocument, bytes) => {
                let members: Vec<_> = fields(bytes).map(|field| Ok(Some(closed(field?)))).collect::<Checked<_>>()?;
                let places = members.iter().flatten().enumerate().map(|(place, (name, _))| (*name, place)).collect();
                *self = Self::Document { members, places };
            }
            _ => {}
        }
        Ok(())
    }

    fn part(&mut self, name: &str) -> Option<&mut Self> {
        match self {
            Self::Document { members, places } => Some(&mut members[*places.get(name)?].as_mut()?.1),
            Self::Array(items) => items.get_mut(name.parse::<usize>().ok()?),
            Self::Closed(..) => None,
        }
    }

    /// Adds a part that it lacks, if it can have one of that name.
    fn add(&mut self, name: &'a str, value: Self, padding_left: &mut usize) -> Checked<()> {
        match (self, name.parse::<usize>()) {
            (Self::Document { members, places }, _) => {
                places.insert(name, members.len());
                members.push(Some((name, value)));
            }
            (Self::Array(items), Ok(index)) => {
                let Some(left) = padding_left.checked_sub(index - items.len()) else {
                    return refuse("the index is too far past the array's end");
                };
                *padding_left = left;
                items.resize_with(index, || NULL);
                items.push(value);
            }
            _ => {}
        }
        Ok(())
    }

    fn write(&self, out: &mut Vec<u8>) -> Checked<ElementType> {
        match self {
            Self::Closed(kind, bytes) => raw::copy(*kind, bytes, out),
            Self::Array(items) => write_array(out, items, Self::write),
            Self::Document { members, .. } => write_document(out, |new| {
                members.iter().flatten().try_for_each(|(name, value)| new.push_with(name, |out| value.write(out)))
            }),
        }
    }
}

impl Edit {
    /// Whether the document had what the path leads through.
    fn apply<'a>(&'a self, root: &mut Node<'a>, is_disambiguated: bool, padding_left: &mut usize) -> Checked<bool> {
        let names: Vec<&str> = match &self.names {
            Some(names) => names.iter().map(String::as_str).collect(),
            None => self.path.split('.').take(MAX_PATH_LENGTH + 1).collect(),
        };
        if names.len() > MAX_PATH_LENGTH {
            return Err(at(&self.path, "the path is deeper than any document"));
        }
        let (mut node, mut fits, mut rest) = (root, true, &*self.path);
        for (depth, name) in names.iter().enumerate() {
            let is_last = depth + 1 == names.len();
            node.open()?;
            if !is_disambiguated && !is_last {
                self.check_spelling(node, rest)?;
                rest = &rest[name.len() + 1..];
            }
            if let (Change::Remove | Change::Clear, true, Node::Document { members, places }) =
                (&self.change, is_last, &mut *node)
            {
                places.remove(name).into_iter().for_each(|place| members[place] = None);
                return Ok(true);
            }
            if matches!(self.change, Change::Set(_) | Change::Clear) && node.part(name).is_none() {
                node.add(name, EMPTY, padding_left).map_err(|error| at(&self.path, &error.message))?;
                fits &= is_last;
            }
            let Some(part) = node.part(name) else { return Ok(false) };
            node = part;
        }
        match &self.change {
            Change::Set(value) => *node = Node::Closed(value.kind(), value.bytes()),
            Change::Remove | Change::Clear => *node = NULL,
            Change::Truncate(size) => {
                node.open()?;
                let Node::Array(items) = node else { return Ok(false) };
                items.truncate(*size);
            }
        }
        Ok(fits)
    }

    /// Fails if a field with a dot in its name could be what `rest` starts with.
    fn check_spelling(&self, node: &Node, rest: &str) -> Checked<()> {
        let Node::Document { places, .. } = node else { return Ok(()) };
        let mut ends = rest.match_indices('.').skip(1).map(|(end, _)| end).chain([rest.len()]);
        match ends.any(|end| places.contains_key(&rest[..end])) {
            true => Err(at(
                &self.path,
                "the path is ambiguous, since the document has a dot in a field's name; have the source send whole \
                 documents, or set change.stream.show.expanded.events=true on it",
            )),
            false => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use lockgate_schemas::bson::read_option_json;

    use super::*;

    fn setting(paths: &str) -> Description {
        let description = read_option_json(&format!("{{updatedFields: {paths}}}")).unwrap();
        Description::read(&description, |part| Ok(part.clone())).unwrap()
    }

    #[test]
    fn a_null_that_is_left_out_takes_the_old_value_with_it() {
        let stored = read_option_json("{a: 1, b: {c: 1}, list: [1]}").unwrap();
        let description = setting("{a: null, 'b.c': null, 'list.0': null, 'list.1': null}").without_nulls().unwrap();
        let expected = read_option_json("{b: {}, list: [null, null]}").unwrap();
        assert_eq!(amended(&stored, [&description], |path| panic!("{path}")).unwrap(), expected);
    }

    #[test]
    fn a_short_update_cannot_pad_many_arrays_to_the_limit() {
        let stored = read_option_json("{a: [], b: []}").unwrap();
        let error = amended(&stored, [&setting("{'a.100': 1, 'b.1500000': 1}")], |_| ()).unwrap_err();
        assert_eq!(error.path, "b.1500000");
    }
}
