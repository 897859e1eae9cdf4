//! The connections that read a snapshot's parts.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use lockgate_connector::{Error, Result};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;

use crate::connection::{classify, quote_literal};
use crate::source::catalog::Catalog;
use crate::source::copy::{Copy, Rows};
use crate::source::scope::Scope;
use crate::source::stream::MAX_BATCH_ROWS;

const PIECE_BYTES: usize = 256 << 10;
const MOST_WAITING_BYTES: usize = 9 * PIECE_BYTES;

pub(super) struct Job {
    pub table: usize,
    pub part: usize,
    /// Names the table in errors.
    pub label: String,
    pub preamble: String,
    pub select: String,
}

pub(super) struct Piece {
    pub table: usize,
    pub part: usize,
    pub rows: Rows,
    pub ends_part: bool,
    _room: OwnedSemaphorePermit,
}

pub(super) struct Readers {
    jobs: Mutex<VecDeque<Job>>,
    pieces: UnboundedSender<Result<Piece>>,
    /// Bounds the bytes of the pieces that wait. A larger piece waits alone.
    room: Arc<Semaphore>,
    capacity: usize,
}

/// Starts a transaction that reads under one snapshot: the exported one, or else a new one.
pub(super) async fn begin(scope: &Arc<Scope>, exported: Option<&str>) -> Result<Catalog> {
    let reader = Catalog::connect(scope.clone()).await?;
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
    if let Some(name) = exported {
        reader.execute(&format!("SET TRANSACTION SNAPSHOT {}", quote_literal(name))).await?;
    }
    Ok(reader)
}

impl Readers {
    /// Reads every job, or sends an error. `leader` holds the snapshot and a lock on each table.
    pub async fn run(
        leader: Catalog,
        jobs: VecDeque<Job>,
        pieces: UnboundedSender<Result<Piece>>,
        buffer_bytes: usize,
    ) {
        let helpers = leader.config().snapshot_threads.min(jobs.len()).saturating_sub(1);
        let capacity = buffer_bytes.clamp(PIECE_BYTES, MOST_WAITING_BYTES);
        let readers =
            Arc::new(Self { jobs: Mutex::new(jobs), pieces, room: Semaphore::new(capacity).into(), capacity });
        let outcome = readers.lead(&leader, helpers).await;
        readers.report(outcome);
    }

    async fn lead(self: &Arc<Self>, leader: &Catalog, count: usize) -> Result<()> {
        let exported: String =
            leader.session.query_one("SELECT pg_export_snapshot()", &[]).await.map_err(classify)?.get(0);
        let mut helpers = JoinSet::new();
        for _ in 0..count {
            let (readers, scope, exported) = (self.clone(), leader.scope.clone(), exported.clone());
            helpers.spawn(async move { readers.report(readers.help(&scope, &exported).await) });
        }
        loop {
            while let Some(job) = self.next_job() {
                leader.execute(&job.preamble).await?;
                self.read(leader, &job).await?;
            }
            // A helper may yet give a job back.
            if helpers.join_next().await.is_none() {
                return Ok(());
            }
        }
    }

    /// A helper that cannot connect or lock leaves the work to the others. Its lock would queue
    /// behind DDL that waits for the leader, who waits for the helper: a deadlock that the server
    /// cannot see.
    async fn help(&self, scope: &Arc<Scope>, exported: &str) -> Result<()> {
        let helper = match begin(scope, Some(exported)).await {
            Ok(helper) => helper,
            Err(error) => {
                tracing::warn!("the snapshot goes on with one connection fewer: {error}");
                return Ok(());
            }
        };
        while let Some(job) = self.next_job() {
            let lock = format!("SET lock_timeout = '500ms'; {}", job.preamble);
            if helper.execute(&lock).await.is_err() {
                self.jobs.lock().unwrap_or_else(PoisonError::into_inner).push_front(job);
                break;
            }
            self.read(&helper, &job).await?;
        }
        Ok(())
    }

    fn next_job(&self) -> Option<Job> {
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner).pop_front()
    }

    async fn read(&self, reader: &Catalog, job: &Job) -> Result<()> {
        let context = |error: Error| error.context(format_args!("cannot read {}", job.label));
        let mut copy = Copy::start(&reader.session, &job.select).await.map_err(context)?;
        while !copy.finished {
            let rows = copy.gather(MAX_BATCH_ROWS, PIECE_BYTES).await.map_err(context)?;
            let weight = rows.bytes().clamp(PIECE_BYTES, self.capacity) as u32;
            let room = self.room.clone().acquire_many_owned(weight).await.expect("the semaphore is never closed");
            let piece = Piece { table: job.table, part: job.part, rows, ends_part: copy.finished, _room: room };
            self.pieces.send(Ok(piece)).map_err(|_| Error::Transient("the snapshot was given up".to_owned()))?;
        }
        Ok(())
    }

    fn report(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            // Nobody listens once the snapshot is dropped.
            let _ = self.pieces.send(Err(error));
        }
    }
}
