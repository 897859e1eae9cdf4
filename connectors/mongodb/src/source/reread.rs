//! Reads collections again in `_id` order, chunk by chunk, between the stream's batches.
//!
//! What must hold: a document is not older than any change before it. Each chunk is a snapshot read
//! at the very cluster time where the stream stands, and no change is handed out until the chunk is.
//! So it is not newer than the changes after it either, and nothing has to be evicted from it.
//! Reading the present and holding the chunk until the stream gets there would do as well, but an
//! idle sharded cluster moves its stream only every ten seconds.
//!
//! Two cases read a later time, and converge as the first copy does: a look-up has already shown
//! one, or the server no longer has the snapshot.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use lockgate_connector::{Error, Event, Reread, RereadChunk, Selection, Throttle};
use lockgate_debezium::envelope::now_us;
use lockgate_schemas::SnapshotMark;
use lockgate_schemas::bson::{ElementType, read_option_json};
use mongodb::bson::RawDocumentBuf;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::task::JoinSet;

use super::capture::{Capture, Collection};
use super::cursor::{Fault, Freshness, Result, Stride};
use super::offset::Range;
use super::scan::{Page, Scan};
use super::scope::Name;

const CURSOR_VERSION: u64 = 1;
/// InvalidOptions (a capped collection before MongoDB 8.0), SnapshotTooOld, SnapshotUnavailable,
/// StaleChunkHistory and MigrationConflict.
const NO_SNAPSHOT: [i32; 5] = [72, 239, 246, 250, 272];
/// The stream waits for each chunk, so a filter is tried on no more documents than this at a time.
const FILTER_SPAN: i32 = 50_000;

#[derive(Serialize, Deserialize)]
struct Cursor {
    version: u64,
    #[serde(flatten)]
    unread: Range,
}

enum Purpose {
    Backfill {
        id: u64,
        topic: String,
        stored: Range,
        /// The empty first chunk is still to come.
        needs_marker: bool,
        raw: Option<Selection>,
    },
    /// A collection whose raw topic lacks its existing documents.
    Late(Name),
}

struct Job {
    purpose: Purpose,
    unread: Range,
    /// It waits for the stream to reach this cluster time; `None` until the server has told it.
    not_before: Option<u64>,
    stride: Option<Stride>,
    throttle: Throttle,
}

type Read = (Arc<Collection>, Page, Stride);

#[derive(Default)]
pub(super) struct Rereads {
    waiting: VecDeque<Job>,
    /// The job whose chunk comes next. There is no read for a marker, or if the collection is missing.
    turn: Option<(Job, JoinSet<Result<Read>>)>,
}

impl Rereads {
    pub fn request(&mut self, reread: Reread) -> lockgate_connector::Result<()> {
        let (Cursor { unread, .. }, needs_marker) = (reread.read_cursor(CURSOR_VERSION)?, reread.cursor.is_none());
        let Reread { id, topic, rate, raw, .. } = reread;
        let purpose = Purpose::Backfill { id, topic, stored: unread.clone(), needs_marker, raw };
        self.waiting.push_back(Job { purpose, unread, not_before: None, stride: None, throttle: Throttle::new(rate) });
        Ok(())
    }

    pub fn cancel(&mut self, id: u64) {
        self.remove(|purpose| matches!(purpose, Purpose::Backfill { id: own, .. } if *own == id));
    }

    /// Reads `unread` into the collection's raw topic, in place of an earlier such read.
    pub fn add_late(&mut self, name: Name, unread: Range) {
        self.remove(|purpose| matches!(purpose, Purpose::Late(own) if *own == name));
        self.waiting.push_back(Job {
            purpose: Purpose::Late(name),
            unread,
            not_before: Some(0),
            stride: None,
            throttle: Throttle::new(None),
        });
    }

    fn remove(&mut self, is_it: impl Fn(&Purpose) -> bool) {
        self.waiting.retain(|job| !is_it(&job.purpose));
        self.turn.take_if(|(job, _)| is_it(&job.purpose));
    }

    /// Lets new backfills wait for the present. A resumed one must too, as it has forgotten the look-ups.
    pub async fn schedule(&mut self, capture: &Capture) -> Result<()> {
        if self.waiting.iter().any(|job| job.not_before.is_none()) {
            let now = capture.server.now().await?;
            self.waiting.iter_mut().for_each(|job| _ = job.not_before.get_or_insert(now));
        }
        Ok(())
    }

    /// When the next job's rate lets it go on; `None` if there is no job.
    pub fn due(&self) -> Option<Instant> {
        self.waiting.iter().map(|job| job.throttle.rests_until().unwrap_or_else(Instant::now)).min()
    }

    /// Starts the next job's read, if one is ready. Until [`Self::finish`], the stream must not move.
    pub fn start(&mut self, capture: &Capture) -> bool {
        let (server, passed) = (capture.server.clone(), capture.offset.position.commit);
        let is_ready = |job: &Job| {
            job.throttle.rests_until().is_none()
                && job.not_before.is_some_and(|time| time <= passed || !server.scope.streams())
        };
        let Some(job) = self.waiting.iter().position(is_ready).and_then(|place| self.waiting.remove(place)) else {
            return false;
        };
        let mut selection = None;
        let collection = match &job.purpose {
            Purpose::Backfill { raw: Some(raw), needs_marker, .. } => {
                selection = Some(raw.clone());
                capture.get(&Name::parse(&raw.table)).filter(|_| !needs_marker)
            }
            Purpose::Backfill { topic, needs_marker, .. } => capture.of_topic(topic).filter(|_| !needs_marker),
            Purpose::Late(name) => {
                capture.get(name).filter(|_| !capture.offset.ledger.unread(&name.to_string()).is_empty())
            }
        };
        let mut read = JoinSet::new();
        if let Some(collection) = collection.cloned() {
            let time = passed.max(collection.read_floor.load(Ordering::Relaxed));
            let first = match server.scope.streams() {
                true => Freshness::Exactly(time),
                false => Freshness::After(job.not_before.unwrap_or(0)),
            };
            let (unread, stride) = (job.unread.clone(), job.stride.unwrap_or(Stride::new(capture.batch_bytes)));
            let most = job.throttle.chunk_rows();
            read.spawn(async move {
                let name = Name::of(&collection.table);
                if selection.is_some() {
                    server.scope.settings.dialect.admits_rereads(&name.database, &name.collection)?;
                }
                let filter = selection.and_then(|selection| selection.filter).map(|text| query(&text)).transpose()?;
                let scan = |at| {
                    Scan::new(server.clone(), name.clone(), unread.clone(), at, stride).limited(filter.clone(), most)
                };
                let mut used = scan(first);
                let mut page = next_page(&mut used, filter.is_some()).await;
                if page.as_ref().is_err_and(|fault| fault.code.is_some_and(|code| NO_SNAPSHOT.contains(&code))) {
                    used = scan(Freshness::After(time));
                    page = next_page(&mut used, filter.is_some()).await;
                }
                Ok((collection, page?, used.stride))
            });
        }
        self.turn = Some((job, read));
        true
    }

    /// The chunk that was started, if any.
    pub async fn finish(&mut self, capture: &mut Capture) -> Result<Option<Vec<Event>>> {
        let Some((mut job, mut read)) = self.turn.take() else { return Ok(None) };
        let (mut rows, mut next) = (Vec::new(), None);
        let read = match (read.join_next().await.transpose()?.transpose(), &job.purpose) {
            (Err(fault @ Fault { error: Error::Fatal(_), .. }), Purpose::Backfill { id, raw: Some(_), .. }) => {
                let cause = capture.server.explain(fault).to_string();
                return Ok(Some(vec![Event::RereadFailed { id: *id, cause }]));
            }
            (read, _) => read?,
        };
        if let Some((collection, page, stride)) = read {
            job.throttle.count(page.documents.len());
            let (position, now_us) = (capture.offset.position, now_us());
            let row = |document| collection.existing(document, position, now_us, SnapshotMark::Incremental);
            rows = page.documents.into_iter().map(row).collect::<Result<_>>()?;
            (next, job.stride) = (page.next, Some(stride));
        }
        let mut goes_on = next.is_some();
        let events = match &mut job.purpose {
            Purpose::Backfill { id, stored, needs_marker, .. } => {
                goes_on |= std::mem::take(needs_marker);
                next.iter().for_each(|next| stored.record(next));
                let cursor = goes_on.then(|| json!(Cursor { version: CURSOR_VERSION, unread: stored.clone() }));
                vec![Event::Reread(RereadChunk { id: *id, rows, cursor })]
            }
            Purpose::Late(name) => {
                let (ledger, namespace) = (&mut capture.offset.ledger, name.to_string());
                let mut stored = ledger.unread(&namespace).first().cloned();
                stored.iter_mut().zip(&next).for_each(|(stored, next)| stored.record(next));
                ledger.set_unread(&namespace, Vec::from_iter(stored.filter(|_| goes_on)));
                rows.into_iter().map(Event::RawRow).collect()
            }
        };
        if goes_on {
            job.unread.from = next;
            self.waiting.push_back(job);
        }
        Ok(Some(events))
    }
}

/// It becomes the body of one `$match`, which can only read.
fn query(text: &str) -> Result<RawDocumentBuf> {
    let refusal =
        |cause: String| Error::Fatal(format!(r#"the filter must be a query, as in {{"status": "open"}}{cause}"#));
    match read_option_json(text).map_err(|error| refusal(format!(": {error}")))? {
        query if query.kind() == ElementType::EmbeddedDocument => {
            Ok(RawDocumentBuf::from_bytes(query.bytes().to_vec())?)
        }
        _ => Err(refusal(String::new()).into()),
    }
}

async fn next_page(scan: &mut Scan, is_filtered: bool) -> Result<Page> {
    let end = if is_filtered { scan.cut_after(FILTER_SPAN).await? } else { None };
    let page = scan.page().await?;
    Ok(Page { is_last: page.is_last && end.is_none(), next: page.next.or(end), documents: page.documents })
}
