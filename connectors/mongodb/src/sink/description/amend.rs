//! Applies an update's changes to a document.
//!
//! The document may be ahead of the event, after a replay or a copy, so that a path runs into a value
//! that has no such part. A later event then replaces that value, and the change can be left out, as
//! MongoDB does when it replays its oplog. Everything else in the description is still applied.

use std::collections::HashMap;

use lockgate_schemas::Bson;
use lockgate_schemas::bson::{ElementType, fields, write_array, write_document};

use super::{Change, Description, Edit, at};
use crate::sink::raw::{self, Checked, refuse};

const MAX_PATH_LENGTH: usize = 200;
/// The nulls that one statement may add to its arrays; MongoDB's own limit for one array.
const MAX_PADDING: usize = 1_500_000;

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

    #[test]
    fn no_path_panics() {
        let stored = read_option_json("{a: {b: 1, é: [1, {c: 2}]}, list: [[1], 2], 'x.y': 3}").unwrap();
        let samples = [
            "{updatedFields: {'a.é.1.c': null, 'list.4.d': 1, 'a.b.c': {}}, removedFields: ['a.b', 'list.0.0']}",
            "{updatedFields: {'x.y': 1}, truncatedArrays: [{field: 'list', newSize: 1}], \
             disambiguatedPaths: {'x.y': ['x.y']}}",
        ];
        let amend = |text: &str| -> Checked<ElementType> {
            let description = Description::read(&read_option_json(text)?, |part| Ok(part.clone()))?;
            // The whole of `MAX_PADDING` takes more memory than a fuzz test may.
            let (mut root, mut padding_left) = (Node::Closed(stored.kind(), stored.bytes()), 1000);
            for edit in &description.edits {
                edit.apply(&mut root, description.is_disambiguated, &mut padding_left)?;
            }
            root.write(&mut Vec::new())
        };
        lockgate_fuzz::text(&samples, 5000, |text| amend(text).is_ok());
    }
}
