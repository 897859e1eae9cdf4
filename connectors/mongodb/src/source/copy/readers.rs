//! Splits collections into ranges, and reads several at once.

use std::sync::Arc;

use bytes::Bytes;
use lockgate_schemas::bson::find;
use mongodb::bson::{Document, RawDocumentBuf, rawdoc};
use tokio::sync::mpsc::Sender;
use tokio::task::JoinSet;

use crate::source::cursor::{Freshness, Result, Stride, eight_bytes, id_of};
use crate::source::offset::{Bound, Range};
use crate::source::scan::{Page, Scan};
use crate::source::scope::Name;
use crate::source::server::Server;

const DEFAULT_READERS: usize = 4;
const MOST_READERS: usize = 16;
const LEAST_RANGE_DOCUMENTS: u64 = 1024;
/// Under a twentieth of a range, or `$sample` would sort the whole collection.
const SAMPLES_A_RANGE: usize = 32;
/// Stages that give the same results for a collection in ranges as for all of it.
const STAGES_BY_DOCUMENT: [&str; 10] = [
    "$addFields",
    "$lookup",
    "$match",
    "$project",
    "$redact",
    "$replaceRoot",
    "$replaceWith",
    "$set",
    "$unset",
    "$unwind",
];

pub(super) struct Job {
    pub name: Name,
    pub stages: Vec<Document>,
    pub unread: Vec<Range>,
}

pub(super) enum Piece {
    /// It comes before the job's pages.
    Ranges {
        job: usize,
        ranges: Vec<Range>,
    },
    Page {
        job: usize,
        range: usize,
        page: Page,
    },
}

pub(super) struct Readers {
    pub server: Arc<Server>,
    pub freshness: Freshness,
    pub batch_bytes: usize,
    pub pieces: Sender<Result<Piece>>,
}

impl Readers {
    /// Reads every job, or sends an error. Nobody listens once the copy is dropped.
    pub async fn run(self, jobs: Vec<Job>) {
        if let Err(fault) = self.lead(jobs).await {
            let _ = self.pieces.send(Err(fault)).await;
        }
    }

    async fn lead(&self, jobs: Vec<Job>) -> Result<()> {
        let count = self.server.scope.settings.copy_readers.unwrap_or(DEFAULT_READERS).clamp(1, MOST_READERS);
        let page_bytes = self.batch_bytes * DEFAULT_READERS / count.max(DEFAULT_READERS);
        let mut readers = JoinSet::new();
        for (job, Job { name, stages, unread }) in jobs.into_iter().enumerate() {
            let by_document = |stage: &Document| {
                let is_text_search = stage.get_document("$match").is_ok_and(|filter| filter.contains_key("$text"));
                !is_text_search && stage.keys().all(|name| STAGES_BY_DOCUMENT.contains(&name.as_str()))
            };
            let sample = self.sample(&name, count).await?;
            let ranges = match stages.iter().all(by_document) {
                true if unread == Range::whole() => split(&sample)?,
                true => unread,
                false => Range::whole(),
            };
            let stride = match mean_size(&sample)? {
                Some(size) => Stride::for_mean_size(page_bytes, size),
                None if stages.is_empty() => Stride::new(page_bytes),
                None => Stride::measure(&self.server, &name, page_bytes).await?,
            };
            let stages: Arc<[_]> =
                stages.iter().map(RawDocumentBuf::try_from).collect::<std::result::Result<_, _>>()?;
            let _ = self.pieces.send(Ok(Piece::Ranges { job, ranges: ranges.clone() })).await;
            for (index, range) in ranges.into_iter().enumerate() {
                if readers.len() == count {
                    readers.join_next().await.transpose()?;
                }
                let scan = Scan::new(self.server.clone(), name.clone(), range, self.freshness, stride);
                readers.spawn(read(scan.through(stages.clone()), job, index, self.pieces.clone()));
            }
        }
        while readers.join_next().await.transpose()?.is_some() {}
        Ok(())
    }

    /// The `_id`s and sizes of enough documents for up to `most` ranges; none of a small collection.
    /// The server sorts them, since only it knows the order of all types and collations.
    async fn sample(&self, name: &Name, most: usize) -> Result<Vec<Bytes>> {
        let ranges = (self.server.count(name).await? / LEAST_RANGE_DOCUMENTS) as usize;
        if ranges < 2 {
            return Ok(Vec::new());
        }
        let count = ranges.min(most) * SAMPLES_A_RANGE;
        let stages = [
            rawdoc! { "$sample": { "size": count as i32 } },
            rawdoc! { "$group": { "_id": "$_id", "size": { "$max": { "$toLong": { "$bsonSize": "$$ROOT" } } } } },
            rawdoc! { "$sort": { "_id": 1 } },
        ];
        let sample = async { self.server.aggregate(name, &stages, self.freshness, count + 1).await?.next().await };
        // `$sample` gives up on a collection that has far fewer documents than its metadata says.
        let sample = sample.await.inspect_err(|fault| tracing::warn!("{name} is copied as one range: {}", fault.error));
        Ok(sample.unwrap_or_default().documents)
    }
}

fn split(sample: &[Bytes]) -> Result<Vec<Range>> {
    let mut ranges = Range::whole();
    for document in sample.iter().step_by(SAMPLES_A_RANGE).skip(1) {
        let bound = id_of(document)?.map(|id| Bound::new(&id)).filter(Bound::can_be_stored);
        if let (Some(last), Some(_)) = (ranges.last_mut(), &bound) {
            last.to.clone_from(&bound);
            ranges.push(Range { from: bound, to: None });
        }
    }
    Ok(ranges)
}

fn mean_size(sample: &[Bytes]) -> Result<Option<usize>> {
    let mut total = 0;
    for document in sample {
        total += find(document, "size")?.and_then(|(_, size)| eight_bytes(size)).unwrap_or(0) as usize;
    }
    Ok(total.checked_div(sample.len()))
}

async fn read(mut scan: Scan, job: usize, range: usize, pieces: Sender<Result<Piece>>) {
    loop {
        let page = scan.page().await;
        let goes_on = page.as_ref().is_ok_and(|page| !page.is_last);
        if pieces.send(page.map(|page| Piece::Page { job, range, page })).await.is_err() || !goes_on {
            return;
        }
    }
}
