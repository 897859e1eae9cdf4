//! The change event as the user asked for it, and the one that stands for a copied document.

use bytes::Bytes;
use lockgate_schemas::bson::{DocumentWriter, ElementType, fields, find, text_of, write_document, write_fields};
use lockgate_schemas::{Bson, Op, ValueError};
use mongodb::bson::{Document, doc, rawdoc};

use super::form::Scratch;
use crate::source::settings::{ExpandedEvents, FullDocument, PreImages};

type Result<T> = std::result::Result<T, ValueError>;

const INSERT: &[u8] = b"\x07\0\0\0insert\0";
const PATHS: &str = "disambiguatedPaths";

/// What the user's options put in events. The capture may have asked for more, for a contract.
#[derive(Clone, Copy)]
pub(super) struct Asked {
    updated_documents: bool,
    pre_images: bool,
    /// Of what expanded events add, only [`PATHS`] is published, and only where it is not empty.
    only_paths: bool,
    /// Then the server has made the events of copied documents, for the pipeline to see.
    pub pipeline: bool,
}

impl Asked {
    pub fn new(
        full_document: FullDocument,
        pre_images: PreImages,
        expanded: ExpandedEvents,
        pipeline: &[Document],
    ) -> Self {
        // A pipeline may make either field itself, and runs beside no contract.
        let pipeline = !pipeline.is_empty();
        Self {
            updated_documents: pipeline || full_document != FullDocument::Off,
            pre_images: pipeline || pre_images != PreImages::Off,
            only_paths: expanded == ExpandedEvents::ForPaths,
            pipeline,
        }
    }
}

/// Makes on the server what [`Event::of_copy`] makes here.
pub(super) fn copy_stage(database: &str, collection: &str) -> Document {
    doc! {"$replaceWith": {
        "_id": {"_id": "$_id", "copyingData": true},
        "operationType": "insert",
        "ns": {"$literal": {"db": database, "coll": collection}},
        "documentKey": {"_id": "$_id"},
        "fullDocument": "$$ROOT",
    }}
}

pub(super) fn namespace(database: &str, collection: &str) -> Bson {
    rawdoc! {"db": database, "coll": collection}.into()
}

/// A document of those fields of `document` that `keep` allows, and then `last`.
pub(super) fn rewrite(
    document: &[u8],
    keep: impl Fn(&str) -> bool,
    last: Option<(&str, ElementType, &[u8])>,
    out: &mut Vec<u8>,
) -> Result<ElementType> {
    let kept = fields(document).filter(|field| field.as_ref().map_or(true, |(name, ..)| keep(name)));
    write_document(out, |new| {
        kept.chain(last.map(Ok)).try_for_each(|field| field.and_then(|(name, kind, bytes)| new.push(name, kind, bytes)))
    })
}

pub(super) struct Event {
    pub whole: Bson,
    pub key: Option<Bson>,
    pub document: Option<Bson>,
    pub deletes: bool,
}

impl Event {
    pub fn of_stream(bytes: &Bytes, op: Op, asked: Asked, scratch: &mut Scratch) -> Result<Self> {
        let mut event = Self { whole: Bson::document(bytes.clone()), key: None, document: None, deletes: false };
        let (mut operation, mut has_document, mut has_pre_image) = (None, false, false);
        let (mut is_expanded, mut has_empty_paths) = (false, false);
        for field in fields(bytes) {
            let (name, kind, value) = field?;
            let document = || (kind == ElementType::EmbeddedDocument).then(|| Bson::document(bytes.slice_ref(value)));
            match name {
                "operationType" => operation = Some(text_of(kind, value).unwrap_or_default()),
                "documentKey" => event.key = document(),
                "fullDocument" => (event.document, has_document) = (document(), true),
                "fullDocumentBeforeChange" => has_pre_image = true,
                "collectionUUID" | "operationDescription" => is_expanded = asked.only_paths,
                "updateDescription" if asked.only_paths && kind == ElementType::EmbeddedDocument => {
                    has_empty_paths = find(value, PATHS)?.is_some_and(|(_, paths)| fields(paths).next().is_none());
                }
                _ => {}
            }
        }
        // Without its type, a delete is known by what it lacks: a look-up leaves at least a null.
        event.deletes = op == Op::Delete || (operation.is_none() && event.key.is_some() && !has_document);
        let hides_document = has_document && !asked.updated_documents && operation == Some("update");
        if hides_document || (has_pre_image && !asked.pre_images) || is_expanded || has_empty_paths {
            let publish = |new: &mut DocumentWriter| {
                fields(bytes).try_for_each(|field| match field? {
                    ("fullDocument", ..) if hides_document => Ok(()),
                    ("fullDocumentBeforeChange", ..) if !asked.pre_images => Ok(()),
                    ("collectionUUID" | "operationDescription", ..) if is_expanded => Ok(()),
                    (name @ "updateDescription", _, parts) if has_empty_paths => {
                        new.push_with(name, |out| rewrite(parts, |part| part != PATHS, None, out))
                    }
                    (name, kind, value) => new.push(name, kind, value),
                })
            };
            event.whole = scratch.bson(|out| write_document(out, publish))?;
        }
        Ok(event)
    }

    /// Only with `embed` is the document copied into [`Self::whole`].
    pub fn of_copy(document: &Bson, namespace: &Bson, embed: bool, scratch: &mut Scratch) -> Result<Self> {
        let id = find(document.bytes(), "_id")?.map(|(kind, id)| ("_id", kind, id));
        let token = id.into_iter().chain([("copyingData", ElementType::Boolean, &[1][..])]);
        let whole = scratch.bson(|out| {
            write_document(out, |event| {
                event.push_with("_id", |out| write_fields(out, token))?;
                event.push("operationType", ElementType::String, INSERT)?;
                event.push_with("documentKey", |out| write_fields(out, id))?;
                if embed {
                    event.push("fullDocument", document.kind(), document.bytes())?;
                }
                event.push("ns", namespace.kind(), namespace.bytes())
            })
        })?;
        Ok(Self { key: whole.get("documentKey")?, document: Some(document.clone()), deletes: false, whole })
    }

    /// What the user's pipeline made of [`copy_stage`]'s event. The original has `ns` last in these.
    pub fn of_piped_copy(result: &Bson, scratch: &mut Scratch) -> Result<Self> {
        let namespace = result.get("ns")?;
        let last = namespace.as_ref().map(|namespace| ("ns", namespace.kind(), &namespace.bytes()[..]));
        let document = |name| Ok(result.get(name)?.filter(|value| value.kind() == ElementType::EmbeddedDocument));
        Ok(Self {
            whole: scratch.bson(|out| rewrite(result.bytes(), |name| name != "ns", last, out))?,
            key: document("documentKey")?,
            document: document("fullDocument")?,
            deletes: false,
        })
    }

    /// The database and collection that `ns` names, if it names a database.
    pub fn namespace(&self) -> Result<Option<(String, String)>> {
        let Some(ns) = self.whole.get("ns")?.filter(|ns| ns.kind() == ElementType::EmbeddedDocument) else {
            return Ok(None);
        };
        let text = |name| Ok(ns.get(name)?.and_then(|value| value.as_str().map(str::to_owned)));
        Ok(text("db")?.zip(Some(text("coll")?.unwrap_or_default())))
    }
}
