//! Which transactions a read has seen.
//!
//! Postgres streams a commit before other connections can see it: briefly as a rule, and for as
//! long as it takes when the commit waits for a synchronous standby. So WAL positions cannot tell
//! what a read saw, and transaction ids must.

use std::time::{Duration, Instant};

use lockgate_connector::Result;
use serde::{Deserialize, Serialize};
use tokio_postgres::Statement;

use super::catalog::Catalog;
use crate::connection::classify;

/// As JSON text, what the snapshot of the statement or transaction sees.
const QUERY: &str = "
    SELECT json_build_object(
        'next', pg_snapshot_xmax(s)::text::int8 % 4294967296,
        'running', ARRAY(SELECT x::text::int8 % 4294967296 FROM pg_snapshot_xip(s) x ORDER BY 1),
        'until', (pg_current_wal_insert_lsn() - '0/0')::int8)::text
    FROM pg_current_snapshot() s";

/// A database snapshot, in the 32-bit transaction ids that the stream uses.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Seen {
    next: u32,
    running: Vec<u32>,
    /// Whatever it saw was committed before this WAL position.
    pub until: u64,
}

impl Seen {
    pub async fn current(catalog: &Catalog) -> Result<Self> {
        catalog.document(QUERY, &[]).await
    }

    /// For a transaction that committed at `commit`. Ids wrap round, but those before `until` are
    /// within half the circle of `next`, since the slot holds back their removal.
    pub fn saw(&self, transaction: u32, commit: u64) -> bool {
        commit < self.until
            && (transaction.wrapping_sub(self.next) as i32) < 0
            && self.running.binary_search(&transaction).is_err()
    }

    pub fn has_same_transactions(&self, other: &Self) -> bool {
        (self.next, &self.running) == (other.next, &other.running)
    }
}

/// Tells when a streamed transaction has become visible. One answer covers a whole backlog.
pub(super) struct Visibility {
    query: Statement,
    latest: Option<Seen>,
}

impl Visibility {
    pub async fn new(catalog: &Catalog) -> Result<Self> {
        Ok(Self { query: catalog.session.prepare(QUERY).await.map_err(classify)?, latest: None })
    }

    pub fn is_known(&self, transaction: u32, commit: u64) -> bool {
        self.latest.as_ref().is_some_and(|seen| seen.saw(transaction, commit))
    }

    pub async fn ask(&mut self, catalog: &Catalog, transaction: u32, commit: u64) -> Result<bool> {
        self.latest = catalog.documents(&self.query, &[]).await?.pop();
        Ok(self.is_known(transaction, commit))
    }

    pub async fn wait(&mut self, catalog: &Catalog, transaction: u32, commit: u64) -> Result<()> {
        let (mut pause, mut warn_at) = (Duration::from_millis(1), Instant::now() + Duration::from_secs(10));
        while !self.ask(catalog, transaction, commit).await? {
            if Instant::now() >= warn_at {
                tracing::warn!("transaction {transaction} is not visible yet; is a synchronous standby down?");
                warn_at += Duration::from_mins(1);
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(200));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_compared_round_the_wrap() {
        let seen = Seen { next: 5, running: vec![3, u32::MAX - 1], until: 100 };
        let saw = [u32::MAX - 1, u32::MAX, 3, 4, 5, 6].map(|transaction| seen.saw(transaction, 99));
        assert_eq!(saw, [false, true, false, true, false, false]);
        assert!(!seen.saw(4, 100), "an id that has come round again");
    }
}
