//! Reads one range of a collection, a page at a time.
//!
//! The bounds are `$expr` comparisons, which order `_id`s of all types as the index does, under the
//! collection's own collation. A plain `$gte` sees only one type, and `min()` leaves out MaxKey.
//! A page's last document is kept for the next page, so that a read goes on *at* an `_id`: going on
//! after one would skip its twin on another shard.

use std::sync::Arc;

use bytes::Bytes;
use lockgate_schemas::bson::ElementType;
use mongodb::bson::{RawDocumentBuf, rawdoc};

use super::cursor::{Cursor, Fault, Freshness, Result, Stride, id_of, single_field};
use super::offset::{Bound, Range};
use super::scope::Name;
use super::server::Server;

pub(super) struct Page {
    pub documents: Vec<Bytes>,
    /// Where the rest begins. Unknown behind a pipeline, whose results may have any `_id`.
    pub next: Option<Bound>,
    /// Only the last page may be empty.
    pub is_last: bool,
}

pub(super) struct Scan {
    server: Arc<Server>,
    name: Name,
    range: Range,
    stages: Arc<[RawDocumentBuf]>,
    filter: Option<RawDocumentBuf>,
    most: usize,
    freshness: Freshness,
    pub stride: Stride,
    /// With the document that was kept back.
    cursor: Option<(Cursor, Option<Bytes>)>,
}

impl Scan {
    pub fn new(server: Arc<Server>, name: Name, range: Range, freshness: Freshness, stride: Stride) -> Self {
        Self {
            server,
            name,
            range,
            stages: Arc::new([]),
            filter: None,
            most: usize::MAX,
            freshness,
            stride,
            cursor: None,
        }
    }

    pub fn through(self, stages: Arc<[RawDocumentBuf]>) -> Self {
        Self { stages, ..self }
    }

    /// Only the documents that match, and at most `count` of them on a page.
    pub fn limited(self, filter: Option<RawDocumentBuf>, count: usize) -> Self {
        Self { filter, most: count, ..self }
    }

    /// Ends the range after `count` documents, matching or not. Gives that end, unless the range is shorter.
    pub async fn cut_after(&mut self, count: i32) -> Result<Option<Bound>> {
        let mut stages = self.bounds()?;
        stages.extend([
            rawdoc! { "$sort": { "_id": 1 } },
            rawdoc! { "$project": { "_id": 1 } },
            rawdoc! { "$skip": count },
            rawdoc! { "$limit": 1 },
        ]);
        let reply = self.server.aggregate(&self.name, &stages, self.freshness, 2).await?.next().await?;
        let end = reply.documents.first().map(id_of).transpose()?.flatten().map(|id| Bound::new(&id));
        self.range.to = end.clone().or(self.range.to.take());
        Ok(end)
    }

    fn bounds(&self) -> Result<Vec<RawDocumentBuf>> {
        let mut stages = Vec::new();
        for (operator, bound) in [("$gte", &self.range.from), ("$lt", &self.range.to)] {
            if let Some(Bound(id)) = bound {
                let operands = rawdoc! { "0": "$_id", "1": single_field("$literal", id.kind(), id.bytes())? };
                let comparison = single_field(operator, ElementType::Array, operands.as_bytes())?;
                stages.push(rawdoc! { "$match": { "$expr": comparison } });
            }
        }
        Ok(stages)
    }

    fn pipeline(&self) -> Result<Vec<RawDocumentBuf>> {
        let mut stages = self.bounds()?;
        stages.extend(self.filter.iter().map(|filter| rawdoc! { "$match": filter.clone() }));
        match self.stages.is_empty() {
            true => stages.push(rawdoc! { "$sort": { "_id": 1 } }),
            false => stages.extend_from_slice(&self.stages),
        }
        Ok(stages)
    }

    pub async fn page(&mut self) -> Result<Page> {
        let page = self.read().await;
        page.map_err(|fault| fault.context(format_args!("cannot read {}", self.name)))
    }

    async fn read(&mut self) -> Result<Page> {
        let (mut cursor, kept) = match self.cursor.take() {
            Some(open) => open,
            None => {
                // One more, for the document that is kept back.
                let (pipeline, count) = (self.pipeline()?, self.stride.documents().min(self.most) + 1);
                (self.server.aggregate(&self.name, &pipeline, self.freshness, count).await?, None)
            }
        };
        let mut documents = Vec::from_iter(kept);
        loop {
            let mut reply = cursor.next().await?;
            let better = self.stride.after(reply.documents.len(), reply.bytes);
            documents.append(&mut reply.documents);
            if reply.is_last || (!self.stages.is_empty() && !documents.is_empty()) {
                self.cursor = Some((cursor, None));
                return Ok(Page { documents, next: None, is_last: reply.is_last });
            }
            let [first, .., last] = &documents[..] else { continue };
            let next = id_of(last)?.ok_or_else(|| Fault::malformed("a document has no _id"))?;
            if id_of(first)?.as_ref() == Some(&next) {
                continue;
            }
            let (kept, next) = (documents.pop(), Some(Bound::new(&next)));
            self.range.from.clone_from(&next);
            match better {
                Some(better) => self.stride = better,
                None => self.cursor = Some((cursor, kept)),
            }
            return Ok(Page { documents, next, is_last: false });
        }
    }
}
