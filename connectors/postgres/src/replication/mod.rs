//! A replication connection. It is our own, since tokio-postgres has no such mode, and since
//! reading the socket in large, paced gulps more than halves the server's cost for each row.
//!
//! What must hold: the server is never told that a position is flushed unless
//! [`Feedback::confirm`] was called with it, and frames come out whole and in order.

mod frames;
mod link;
mod login;
mod pump;
mod rests;
mod stream;
mod wire;

use std::time::Duration;

use lockgate_connector::Result;
use postgres_protocol::message::backend::{DATA_ROW_TAG, READY_FOR_QUERY_TAG};
use postgres_protocol::message::frontend;
use tokio_postgres::config::SslMode as Encryption;

pub(crate) use frames::{Frame, Gulp};
use link::Link;
pub(crate) use stream::{Feedback, Pacing, WalStream};

use crate::connection::{Fault, SESSION_SETUP, Settings};

const COPY_BOTH_RESPONSE_TAG: u8 = b'W';

/// Takes replication commands and plain SQL.
pub(crate) struct Connection {
    link: Link,
    settings: Settings,
    encryption: Encryption,
}

impl Connection {
    pub async fn open(settings: &Settings) -> Result<Self> {
        let attempt = |encryption| async move {
            let mut link = Link::open(settings, encryption).await?;
            login::log_in(&mut link, settings).await?;
            let mut connection = Self { link, settings: settings.clone(), encryption };
            connection.run(SESSION_SETUP).await?;
            Ok(connection)
        };
        settings.establish(attempt).await
    }

    /// The rows of every statement in `sql`, as text.
    pub async fn query(&mut self, sql: &str) -> Result<Vec<Vec<Option<String>>>> {
        Ok(self.run(sql).await?)
    }

    async fn run(&mut self, sql: &str) -> Result<Vec<Vec<Option<String>>>, Fault> {
        self.link.send(|out| frontend::query(sql, out)).await?;
        let (mut rows, mut refusal) = (Vec::new(), None);
        loop {
            match self.link.receive().await {
                Ok((DATA_ROW_TAG, body)) => rows.push(frames::data_row(body)?),
                Ok((READY_FOR_QUERY_TAG, _)) => return refusal.map_or(Ok(rows), Err),
                Ok((COPY_BOTH_RESPONSE_TAG, _)) => return Err(frames::garbled("a stream in answer to a query")),
                Ok(_) => {}
                // The connection is ready again only after the message that follows.
                Err(fault @ Fault::Server { .. }) => refusal = Some(fault),
                Err(fault) => return Err(refusal.unwrap_or(fault)),
            }
        }
    }

    pub async fn stream(mut self, start_replication_sql: &str, pacing: Pacing) -> Result<WalStream> {
        let silence_limit = self.silence_limit().await?;
        self.link.send(|out| frontend::query(start_replication_sql, out)).await?;
        if self.link.receive().await?.0 != COPY_BOTH_RESPONSE_TAG {
            return Err(frames::garbled("no stream in answer to START_REPLICATION").into());
        }
        Ok(WalStream::start(self, pacing, silence_limit).map_err(Fault::from)?)
    }

    /// A sender that is busy decoding looks at our messages only after half its own time-out.
    async fn silence_limit(&mut self) -> Result<Duration> {
        let rows = self.query("SELECT setting FROM pg_catalog.pg_settings WHERE name = 'wal_sender_timeout'").await?;
        Ok(match rows.iter().flatten().flatten().find_map(|millis| millis.parse().ok()) {
            None | Some(0) => Duration::from_mins(30),
            Some(millis) => (2 * Duration::from_millis(millis)).max(Duration::from_secs(15)),
        })
    }
}

#[cfg(test)]
mod tests;
