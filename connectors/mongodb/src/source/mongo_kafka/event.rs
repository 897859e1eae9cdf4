//! The change event as the user asked for it, and the one that stands for a copied document.

use bytes::Bytes;
use lockgate_schemas::bson::{DocumentWriter, ElementType, fields};
use lockgate_schemas::{Bson, Op, ValueError};
use mongodb::bson::{Document, doc, rawdoc};

use super::form::Scratch;
use crate::source::settings::{FullDocument, PreImages};

type Result<T> = std::result::Result<T, ValueError>;

const INSERT: &[u8] = b"\x07\0\0\0insert\0";

/// What the user's options put in events. The capture may have asked for more, for a contract.
#[derive(Clone, Copy)]
pub(super) struct Asked {
    updated_documents: bool,
    pre_images: bool,
    /// Then the server has made the events of copied documents, for the pipeline to see.
    pub pipeline: bool,
}

impl Asked {
    pub fn new(full_document: FullDocument, pre_images: PreImages, pipeline: &[Document]) -> Self {
        // A pipeline may make either field itself, and runs beside no contract.
        let pipeline = !pipeline.is_empty();
        Self {
            updated_documents: pipeline || full_document != FullDocument::Off,
            pre_images: pipeline || pre_images != PreImages::Off,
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
    let mut writer = DocumentWriter::new(out);
    let kept = fields(document).filter(|field| field.as_ref().map_or(true, |(name, ..)| keep(name)));
    for field in kept.chain(last.map(Ok)) {
        let (name, kind, bytes) = field?;
        writer.push(name, kind, bytes)?;
    }
    writer.finish();
    Ok(ElementType::EmbeddedDocument)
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
        for field in fields(bytes) {
            let (name, kind, value) = field?;
            let document = || (kind == ElementType::EmbeddedDocument).then(|| Bson::document(bytes.slice_ref(value)));
            match name {
                "operationType" => operation = value.get(4..),
                "documentKey" => event.key = document(),
                "fullDocument" => (event.document, has_document) = (document(), true),
                "fullDocumentBeforeChange" => has_pre_image = true,
                _ => {}
            }
        }
        // Without its type, a delete is known by what it lacks: a look-up leaves at least a null.
        event.deletes = op == Op::Delete || (operation.is_none() && event.key.is_some() && !has_document);
        let hides_document = has_document && !asked.updated_documents && operation == Some(b"update\0");
        if hides_document || (has_pre_image && !asked.pre_images) {
            let keep = |name: &str| match name {
                "fullDocument" => !hides_document,
                "fullDocumentBeforeChange" => asked.pre_images,
                _ => true,
            };
            event.whole = scratch.bson(|out| rewrite(bytes, keep, None, out))?;
        }
        Ok(event)
    }

    /// Only with `embed` is the document copied into [`Self::whole`].
    pub fn of_copy(document: &Bson, namespace: &Bson, embed: bool, scratch: &mut Scratch) -> Result<Self> {
        let id = fields(document.bytes()).find(|field| matches!(field, Ok(("_id", ..)) | Err(_))).transpose()?;
        let with_id = |last: Option<(&str, ElementType, &[u8])>, out: &mut Vec<u8>| {
            let mut writer = DocumentWriter::new(out);
            id.into_iter().chain(last).try_for_each(|(name, kind, bytes)| writer.push(name, kind, bytes))?;
            writer.finish();
            Ok(ElementType::EmbeddedDocument)
        };
        let whole = scratch.bson(|out| {
            let mut writer = DocumentWriter::new(out);
            writer.push_with("_id", |out| with_id(Some(("copyingData", ElementType::Boolean, &[1])), out))?;
            writer.push("operationType", ElementType::String, INSERT)?;
            writer.push_with("documentKey", |out| with_id(None, out))?;
            if embed {
                writer.push("fullDocument", document.kind(), document.bytes())?;
            }
            writer.push("ns", namespace.kind(), namespace.bytes())?;
            writer.finish();
            Ok(ElementType::EmbeddedDocument)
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
