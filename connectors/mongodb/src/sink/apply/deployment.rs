//! What all of a task's commands have in common.
//!
//! A server finishes a command although its client has gone. One that an earlier task of this connector
//! left behind could overwrite newer documents, so commands carry the connector's name and the task's
//! share, and a task starts only when none is running that may be from one of its partitions.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use futures_util::TryStreamExt;
use lockgate_connector::{Error, Result, Share, SinkContext};
use lockgate_schemas::bson::{DocumentWriter, write_document};
use lockgate_schemas::{Bson, ValueError};
use mongodb::Client;
use mongodb::bson::{RawDocumentBuf, doc, serialize_to_raw_document_buf};
use mongodb::options::Acknowledgment;

use crate::connection::classify;
use crate::sink::raw::{self, Checked, Push};

/// Without a limit, a missing majority would look like a task at work.
const CONFIRMATION_TIME: Duration = Duration::from_secs(30);

pub struct Deployment {
    pub(super) client: Client,
    pub(super) write_concern: Bson,
    /// It is reached through mongos.
    pub(super) is_sharded: bool,
    comment: Bson,
    write_number: AtomicI64,
}

pub(super) fn unreadable(error: ValueError) -> Error {
    Error::Fatal(format!("a command or its reply is not valid BSON: {error}"))
}

/// The connection string's, or else a majority, so that a step-down loses nothing.
pub fn write_concern(client: &Client) -> Result<Bson> {
    let mut concern = client.write_concern().cloned().unwrap_or_default();
    if *concern.w.get_or_insert(Acknowledgment::Majority) == Acknowledgment::Nodes(0) {
        return Err(Error::Fatal("with w=0 a lost write would go unnoticed; remove it from connection.uri".to_owned()));
    }
    concern.w_timeout.get_or_insert(CONFIRMATION_TIME);
    let unusable = |error| Error::Fatal(format!("the write concern in connection.uri is not usable: {error}"));
    serialize_to_raw_document_buf(&concern).map(Bson::from).map_err(unusable)
}

impl Deployment {
    pub async fn open(client: Client, context: &SinkContext) -> Result<Self> {
        let family = format!("lockgate sink {} of log {}, task ", context.connector, context.log_id);
        refuse_to_overtake(&client, &family, context.share).await?;
        let hello = client.database("admin").run_command(doc! {"hello": 1}).await.map_err(classify)?;
        Ok(Self {
            write_concern: write_concern(&client)?,
            is_sharded: hello.get_str("msg").is_ok_and(|role| role == "isdbgrid"),
            comment: raw::text(&format!("{family}{}", context.share)),
            write_number: AtomicI64::new(1),
            client,
        })
    }

    pub(super) fn command(
        &self,
        size: usize,
        fill: impl FnOnce(&mut DocumentWriter) -> Checked<()>,
    ) -> Result<RawDocumentBuf> {
        let mut bytes = Vec::with_capacity(size + 1024);
        write_document(&mut bytes, |command| fill(command).and_then(|()| command.value("comment", &self.comment)))
            .map_err(unreadable)?;
        RawDocumentBuf::from_bytes(bytes).map_err(|error| unreadable(ValueError::new(error.to_string())))
    }

    pub(super) fn waits_for_majority(&self) -> bool {
        matches!(self.write_concern.get("w"), Ok(Some(members)) if members.as_str() == Some("majority"))
    }

    /// For a retryable write. It ascends in each of the driver's sessions, as the driver makes no such writes here.
    pub(super) fn next_write_number(&self) -> i64 {
        self.write_number.fetch_add(1, Ordering::Relaxed)
    }
}

/// Any user may list their own operations.
async fn refuse_to_overtake(client: &Client, family: &str, share: Share) -> Result<()> {
    let others = (0..share.count).filter(|index| *index != share.index);
    let siblings: Vec<_> = others.map(|index| format!("{family}{}", Share { index, ..share })).collect();
    // A share starts with a digit, and a colon sorts after all of those.
    let earlier = doc! {"command.comment": {"$gte": family, "$lt": format!("{family}:"), "$nin": siblings}};
    let stages = [doc! {"$currentOp": {"localOps": true}}, doc! {"$match": earlier}, doc! {"$count": "n"}];
    let list = doc! {"aggregate": 1, "pipeline": &stages[..], "cursor": {}};
    let running = async { client.database("admin").run_cursor_command(list).await?.try_next().await };
    match running.await.map_err(classify) {
        Ok(None) => Ok(()),
        Ok(Some(_)) => {
            Err(Error::Transient("MongoDB is still running a write of this connector's last task".to_owned()))
        }
        Err(Error::Fatal(cause)) => {
            tracing::warn!("cannot tell whether an earlier task's writes are still running: {cause}");
            Ok(())
        }
        Err(outage) => Err(outage),
    }
}
