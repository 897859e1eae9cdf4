//! The parts of a change event, read in place. A user's pipeline may have removed or replaced any
//! of them but `_id`.

use bytes::Bytes;
use lockgate_schemas::bson::{ElementType, fields, find, integer_of, text_of, write_fields};

use crate::source::cursor::{Fault, Result, eight_bytes};
use crate::source::token::Token;

const FULL_DOCUMENT: &str = "fullDocument";
const SPLIT_EVENT: &str = "splitEvent";
/// As the server writes them. It splits an event by the size of its fields instead.
const FIELD_ORDER: [&str; 12] = [
    "txnNumber",
    "lsid",
    "_id",
    "operationType",
    "clusterTime",
    "collectionUUID",
    "wallTime",
    FULL_DOCUMENT,
    "ns",
    "documentKey",
    "updateDescription",
    "fullDocumentBeforeChange",
];

#[derive(Default)]
pub(super) struct Parts<'a> {
    pub token: &'a [u8],
    pub operation: &'a str,
    pub wall_time_ms: Option<i64>,
    pub namespace: (&'a str, &'a str),
    /// A rename's new name.
    pub to: (&'a str, &'a str),
    pub key: Option<&'a [u8]>,
    pub after: Option<&'a [u8]>,
    pub before: Option<&'a [u8]>,
    pub description: Option<&'a [u8]>,
    pub in_transaction: bool,
}

fn namespace(document: &[u8]) -> Result<(&str, &str)> {
    let (mut database, mut collection) = ("", "");
    for part in fields(document) {
        match part? {
            ("db", kind, value) => database = text_of(kind, value).unwrap_or_default(),
            ("coll", kind, value) => collection = text_of(kind, value).unwrap_or_default(),
            _ => {}
        }
    }
    Ok((database, if database.is_empty() { "" } else { collection }))
}

impl<'a> Parts<'a> {
    pub fn read(event: &'a [u8]) -> Result<Self> {
        use ElementType::{DateTime, EmbeddedDocument};
        let mut parts = Self::default();
        for part in fields(event) {
            match part? {
                ("_id", EmbeddedDocument, token) => parts.token = token,
                ("operationType", kind, value) => parts.operation = text_of(kind, value).unwrap_or_default(),
                ("wallTime", DateTime, value) => parts.wall_time_ms = eight_bytes(value).map(u64::cast_signed),
                ("ns", EmbeddedDocument, value) => parts.namespace = namespace(value)?,
                ("to", EmbeddedDocument, value) => parts.to = namespace(value)?,
                ("documentKey", EmbeddedDocument, key) => parts.key = Some(key),
                (FULL_DOCUMENT, EmbeddedDocument, document) => parts.after = Some(document),
                ("fullDocumentBeforeChange", EmbeddedDocument, document) => parts.before = Some(document),
                ("updateDescription", EmbeddedDocument, description) => parts.description = Some(description),
                ("txnNumber", ..) => parts.in_transaction = true,
                _ => {}
            }
        }
        Ok(parts)
    }

    /// Whether it is an update that may mean more than one thing without `disambiguatedPaths`.
    pub fn has_dotted_path(&self) -> bool {
        let items = |name| {
            let list = self.description.and_then(|description| find(description, name).ok()?);
            list.into_iter().flat_map(|(_, list)| fields(list).flatten())
        };
        let updated = items("updatedFields").map(|(path, ..)| path);
        let removed = items("removedFields").filter_map(|(_, kind, path)| text_of(kind, path));
        let truncated = items("truncatedArrays").filter_map(|(.., array)| find(array, "field").ok()?);
        let truncated = truncated.filter_map(|(kind, path)| text_of(kind, path));
        updated.chain(removed).chain(truncated).any(|path| path.contains('.'))
    }
}

pub(super) fn no_token() -> Fault {
    Fault::malformed("an event has no resume token")
}

pub(super) fn token_of(event: &[u8]) -> Result<&[u8]> {
    Ok(find(event, "_id")?.ok_or_else(no_token)?.1)
}

pub(super) fn token_data(token: &[u8]) -> Result<&str> {
    find(token, "_data")?.and_then(|(kind, value)| text_of(kind, value)).ok_or_else(no_token)
}

pub(super) fn read_token(token: &[u8]) -> Result<Token> {
    Token::new(token_data(token)?, fields(token).count() == 1).ok_or_else(no_token)
}

/// The start of a split event.
#[derive(Default)]
pub(super) struct Fragments(Vec<Bytes>);

impl Fragments {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The events that are whole once these have come.
    pub fn join(&mut self, received: Vec<Bytes>) -> Result<Vec<Bytes>> {
        let mut events = Vec::with_capacity(received.len());
        for event in received {
            let Some((_, split)) = find(&event, SPLIT_EVENT)? else {
                events.push(event);
                continue;
            };
            let number = |name| find(split, name).map(|found| found.and_then(|(kind, value)| integer_of(kind, value)));
            let (place, count) = (number("fragment")?, number("of")?);
            // A cursor that starts after a split event sends more of it, if its looked-up document has grown since.
            if self.is_empty() && place != Some(1) {
                continue;
            }
            self.0.push(event);
            if place == count {
                events.push(join(&std::mem::take(&mut self.0))?);
            }
        }
        Ok(events)
    }
}

fn write<'a>(parts: impl Iterator<Item = (&'a str, ElementType, &'a [u8])>, bytes: usize) -> Result<Bytes> {
    let mut out = Vec::with_capacity(bytes);
    write_fields(&mut out, parts)?;
    Ok(out.into())
}

/// The event as it would have been unsplit, but with its last fragment's token.
fn join(fragments: &[Bytes]) -> Result<Bytes> {
    let mut parts = Vec::<(&str, ElementType, &[u8])>::new();
    for fragment in fragments {
        parts.retain(|(name, ..)| *name != "_id");
        for part in fields(fragment) {
            parts.push(part?);
        }
    }
    parts.retain(|(name, ..)| *name != SPLIT_EVENT);
    parts.sort_by_key(|(name, ..)| FIELD_ORDER.iter().position(|known| known == name).unwrap_or(FIELD_ORDER.len()));
    write(parts.into_iter(), fragments.iter().map(Bytes::len).sum())
}

/// The event as the server's own look-up would have made it: with null for a document that is gone.
pub(super) fn with_full_document(event: &[u8], document: Option<&[u8]>) -> Result<Bytes> {
    let (kind, value) = document.map_or((ElementType::Null, &[][..]), |found| (ElementType::EmbeddedDocument, found));
    // `Parts::read` has found every field sound.
    let others = fields(event).flatten().filter(|(name, ..)| *name != FULL_DOCUMENT);
    let parts =
        others.flat_map(|part| (part.0 == "ns").then_some((FULL_DOCUMENT, kind, value)).into_iter().chain([part]));
    write(parts, event.len() + FULL_DOCUMENT.len() + 2 + value.len())
}

#[cfg(test)]
mod tests {
    use lockgate_schemas::bson::read_option_json;

    use super::*;

    fn event(json: &str) -> Bytes {
        read_option_json(json).unwrap().bytes().clone()
    }

    #[test]
    fn a_fragment_without_its_start_is_no_event() {
        let received = [
            "{_id: 1, splitEvent: {fragment: 3, of: 3}, fullDocument: {}}",
            "{_id: 2, splitEvent: {fragment: 1, of: 2}, ns: {}}",
            "{_id: 3, splitEvent: {fragment: 2, of: 2}, fullDocument: {}}",
        ];
        let events = Fragments::default().join(received.map(event).into()).unwrap();
        assert_eq!(events, [event("{_id: 3, fullDocument: {}, ns: {}}")]);
    }

    #[test]
    fn a_dot_is_found_in_each_list_of_paths() {
        for (description, has_dot) in [
            ("{updatedFields: {a: {'b.c': 'd.e'}}, removedFields: ['f'], truncatedArrays: [{field: 'g'}]}", false),
            ("{updatedFields: {'a.b': 1}}", true),
            ("{removedFields: ['a', 'a.b']}", true),
            ("{truncatedArrays: [{field: 'a.b', newSize: 1}]}", true),
        ] {
            let update = event(&format!("{{updateDescription: {description}}}"));
            assert_eq!(Parts::read(&update).unwrap().has_dotted_path(), has_dot, "{description}");
        }
    }

    #[test]
    fn no_event_panics() {
        let with_token = |rest: &str| event(&format!("{{_id: {{_data: '826B38F2BB000000422B0204'}}, {rest}}}"));
        let update = with_token(
            "operationType: 'update', wallTime: Date(1), ns: {db: 'shop', coll: 'a'}, documentKey: {_id: 1}, \
             updateDescription: {updatedFields: {a: 1}, removedFields: ['b'], truncatedArrays: [{field: 'c.d'}]}",
        );
        let first = with_token("splitEvent: {fragment: 1, of: 2}, operationType: 'insert', txnNumber: 1");
        let last = with_token("splitEvent: {fragment: 2, of: 2}, fullDocument: {_id: 1}");
        let read = |bytes: &[u8]| -> Result<()> {
            for whole in Fragments::default().join(vec![Bytes::copy_from_slice(bytes), last.clone()])? {
                Parts::read(&whole)?.has_dotted_path();
                read_token(token_of(&whole)?)?;
                with_full_document(&whole, None)?;
            }
            Ok(())
        };
        lockgate_fuzz::bytes(&[&update[..], &first[..]], 5000, |bytes| read(bytes).is_ok());
    }
}
