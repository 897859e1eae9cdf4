//! Writes rows that should be new with `COPY`, which costs the server about half of what an upsert does.
//!
//! It is only ever a first try. If the server objects to anything, the same rows go the ordinary way, which
//! alone decides what is refused. The ordinary statement runs before it, even for no rows: that proves the
//! unique index without which a stored key would go unnoticed.

use std::pin::pin;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use bytes::{BufMut, Bytes, BytesMut};
use futures_util::SinkExt;
use tokio_postgres::{Client, Error, Statement};

use super::cells::Cells;
use super::fold::Step;
use super::plan::Plan;
use super::sql;

/// Fewer do not pay for the further round trips.
const FEWEST_ROWS: usize = 64;
const CHUNK_BYTES: usize = 32 << 10;
/// A failed try costs its batch, and leaves an error in the server's log.
const REST: Duration = Duration::from_secs(600);

/// Whether a plan's rows may be copied.
#[derive(Default)]
pub struct Copying {
    is_possible: bool,
    failed_at: Mutex<Option<Instant>>,
}

impl Copying {
    pub fn of(plan: &Plan) -> Self {
        let is_possible = plan.table.is_plain && plan.guards.is_empty() && sql::reads_texts_directly(plan);
        Self { is_possible, ..Self::default() }
    }

    pub fn takes(&self, rows: usize) -> bool {
        let has_rested =
            || self.failed_at.lock().unwrap_or_else(PoisonError::into_inner).is_none_or(|at| at.elapsed() > REST);
        self.is_possible && rows >= FEWEST_ROWS && has_rested()
    }

    pub fn rest(&self) {
        *self.failed_at.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
    }
}

/// Nothing may be under way on `client`: it loses its connection if a `COPY` meets a failed transaction.
pub async fn run(client: &Client, statement: &Statement, step: &Step<'_>, cells: &Cells) -> Result<(), Error> {
    let slots: Vec<usize> = sql::insertable(step.plan).map(|(slot, _)| slot).collect();
    let mut sink = pin!(client.copy_in::<_, Bytes>(statement).await?);
    let mut chunk = BytesMut::new();
    for row in &step.rows {
        if chunk.len() >= CHUNK_BYTES {
            sink.send(chunk.split().freeze()).await?;
        }
        for slot in &slots {
            write_cell(cells.get(row + slot), &mut chunk);
            chunk.put_u8(b'\t');
        }
        *chunk.last_mut().expect("a row has a cell") = b'\n';
    }
    sink.send(chunk.freeze()).await?;
    sink.finish().await.map(drop)
}

fn write_cell(text: Option<&[u8]>, out: &mut BytesMut) {
    let Some(mut text) = text else { return out.put_slice(b"\\N") };
    let is_special = |byte: u8| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r');
    // Unlike a search that stops early, this is vectorised.
    if text.iter().fold(false, |any, byte| any | is_special(*byte)) {
        while let Some(at) = text.iter().position(|byte| is_special(*byte)) {
            out.put_slice(&text[..at]);
            out.put_slice(match text[at] {
                b'\t' => b"\\t",
                b'\n' => b"\\n",
                b'\r' => b"\\r",
                _ => b"\\\\",
            });
            text = &text[at + 1..];
        }
    }
    out.put_slice(text);
}
