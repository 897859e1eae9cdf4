//! Replies as the buffers that they arrived in, and how many documents to ask for at a time.

use bytes::Bytes;
use futures_util::StreamExt;
use lockgate_connector::Error;
use lockgate_schemas::bson::{ElementType, fields, find, write_fields};
use lockgate_schemas::{Bson, ValueError};
use mongodb::bson::{RawDocumentBuf, rawdoc};
use mongodb::raw_batch_cursor::{RawBatch, RawBatchCursor};

use super::scope::Name;
use super::server::Server;
use super::token::timestamp;
use crate::connection::{classify, code};

pub(super) type Result<T> = std::result::Result<T, Fault>;

/// An error, with the server's code for those who can do something about it.
#[derive(Debug)]
pub(super) struct Fault {
    pub code: Option<i32>,
    pub error: Error,
}

impl Fault {
    pub fn context(self, context: impl std::fmt::Display) -> Self {
        Self { error: self.error.context(context), ..self }
    }

    pub fn malformed(what: impl std::fmt::Display) -> Self {
        Error::Fatal(format!("MongoDB sent a reply that cannot be read: {what}")).into()
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { code: None, error }
    }
}

impl From<mongodb::error::Error> for Fault {
    fn from(error: mongodb::error::Error) -> Self {
        Self { code: code(&error), error: classify(error) }
    }
}

impl From<mongodb::bson::error::Error> for Fault {
    fn from(error: mongodb::bson::error::Error) -> Self {
        Error::Fatal(format!("malformed BSON: {error}")).into()
    }
}

impl From<ValueError> for Fault {
    fn from(error: ValueError) -> Self {
        Self::malformed(error)
    }
}

impl From<tokio::task::JoinError> for Fault {
    fn from(error: tokio::task::JoinError) -> Self {
        Error::Fatal(format!("a read of MongoDB broke off: {error}")).into()
    }
}

/// What a read sees, by cluster time. Neither sees a write that can be rolled back, or an orphan.
#[derive(Debug, Clone, Copy)]
pub(super) enum Freshness {
    /// At least all up to that time.
    After(u64),
    Exactly(u64),
}

impl Freshness {
    pub fn read_concern(self) -> RawDocumentBuf {
        match self {
            Self::After(0) => rawdoc! { "level": "majority" },
            Self::After(time) => rawdoc! { "level": "majority", "afterClusterTime": timestamp(time) },
            Self::Exactly(time) => rawdoc! { "level": "snapshot", "atClusterTime": timestamp(time) },
        }
    }
}

/// `{name: value}`, with the value's bytes as they are.
pub(super) fn single_field(name: &str, kind: ElementType, value: &[u8]) -> Result<RawDocumentBuf> {
    let mut bytes = Vec::with_capacity(name.len() + value.len() + 7);
    write_fields(&mut bytes, [(name, kind, value)])?;
    Ok(RawDocumentBuf::from_bytes(bytes)?)
}

pub(super) fn id_of(document: &Bytes) -> Result<Option<Bson>> {
    Ok(find(document, "_id")?.map(|(kind, value)| Bson::new(kind, document.slice_ref(value))))
}

/// The bits of a value that is eight bytes long, such as a timestamp or a date.
pub(super) fn eight_bytes(value: &[u8]) -> Option<u64> {
    value.try_into().ok().map(u64::from_le_bytes)
}

#[derive(Default)]
pub(super) struct Reply {
    pub documents: Vec<Bytes>,
    pub bytes: usize,
    /// Of a change stream: where it stands after these events.
    pub resume_token: Option<Bytes>,
    /// The read saw nothing later.
    pub time: u64,
    pub is_last: bool,
}

struct Buffer(RawBatch);

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self.0.as_raw_document().as_bytes()
    }
}

pub(super) struct Cursor(pub RawBatchCursor);

impl Cursor {
    pub async fn next(&mut self) -> Result<Reply> {
        let batch = self.0.next().await.ok_or_else(|| Error::Transient("a cursor ended early".to_owned()))??;
        let buffer = Bytes::from_owner(Buffer(batch));
        let time = find(&buffer, "operationTime")?.and_then(|(_, time)| eight_bytes(time)).unwrap_or(0);
        let mut reply = Reply { bytes: buffer.len(), time, ..Reply::default() };
        let (_, cursor) = find(&buffer, "cursor")?.ok_or_else(|| Fault::malformed("it has no cursor"))?;
        for part in fields(cursor) {
            match part? {
                ("firstBatch" | "nextBatch", _, documents) => {
                    for document in fields(documents) {
                        reply.documents.push(buffer.slice_ref(document?.2));
                    }
                }
                ("postBatchResumeToken", _, token) => reply.resume_token = Some(Bytes::copy_from_slice(token)),
                ("id", _, id) => reply.is_last = eight_bytes(id) == Some(0),
                _ => {}
            }
        }
        Ok(reply)
    }
}

/// How many documents make a reply of about the wanted size. The server takes only a count, and
/// otherwise fills 16 MiB. A cursor keeps the count that it was opened with.
#[derive(Debug, Clone, Copy)]
pub(super) struct Stride {
    documents: usize,
    most: usize,
    bytes: usize,
}

impl Stride {
    pub const SINGLE: Self = Self { documents: 1, most: 1, bytes: 0 };
    const FIRST: usize = 16;
    const MOST: usize = 4096;
    /// A few small documents say little about the rest.
    const MOST_GROWTH: usize = 16;

    pub fn new(bytes: usize) -> Self {
        Self { documents: Self::FIRST, most: Self::MOST, bytes }
    }

    /// It never grows past this, so that a run of small documents does not end in a full reply of large ones.
    pub fn for_mean_size(bytes: usize, size: usize) -> Self {
        let documents = (bytes / size.max(1)).clamp(1, Self::MOST);
        Self { documents, most: documents, bytes }
    }

    /// By a collection's first documents, for a cursor that cannot be opened anew midway.
    pub async fn measure(server: &Server, name: &Name, bytes: usize) -> Result<Self> {
        let (stride, stages) = (Self::new(bytes), [rawdoc! { "$limit": Self::FIRST as i32 }]);
        let reply = server.aggregate(name, &stages, Freshness::After(0), Self::FIRST + 1).await?.next().await?;
        Ok(stride.after(reply.documents.len(), reply.bytes).unwrap_or(stride))
    }

    pub fn documents(self) -> usize {
        self.documents
    }

    pub fn halved(self) -> Self {
        Self { documents: self.documents.div_ceil(2), ..self }
    }

    /// A better stride, if a reply of that size shows this one to be off by a factor of two.
    pub fn after(self, documents: usize, bytes: usize) -> Option<Self> {
        let fitting = (self.bytes.saturating_mul(documents) / bytes.max(1)).clamp(1, self.most);
        let is_too_long = bytes > 2 * self.bytes && fitting < self.documents;
        let is_too_short = documents >= self.documents && fitting >= 2 * self.documents;
        let documents = fitting.min(self.documents * Self::MOST_GROWTH);
        (is_too_long || is_too_short).then_some(Self { documents, ..self })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stride_settles_near_the_wanted_bytes() {
        let mut stride = Stride::new(1 << 20);
        for size in [1000, 50_000, 20, 9 << 20, 1000] {
            for _ in 0..4 {
                let documents = stride.documents().min((16 << 20) / size);
                stride = stride.after(documents, documents * size).unwrap_or(stride);
            }
            let (documents, bytes) = (stride.documents(), stride.documents() * size);
            assert!(bytes <= 2 << 20 || documents == 1, "{documents} of {size}");
            assert!(bytes >= 1 << 19 || documents > Stride::MOST / 2, "{documents} of {size}");
        }
        assert!(stride.after(0, 200).is_none() && stride.after(3, 3000).is_none());
    }
}
