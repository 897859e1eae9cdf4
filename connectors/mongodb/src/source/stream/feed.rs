//! One change stream, through however many cursors it takes.
//!
//! What must hold: each event after the first token is passed on once, whole and in order, and no
//! token that is passed on lies inside a split event. A cursor may start early, since whatever
//! `done` covers is dropped. Outages are left to the runtime.

use std::time::{Duration, Instant};

use bytes::Bytes;
use lockgate_connector::Error;
use mongodb::bson::RawDocumentBuf;

use super::event::{self, Fragments, token_of};
use super::query::Query;
use crate::source::cursor::{Cursor, Fault, Reply, Result, Stride};
use crate::source::server::Server;
use crate::source::token::Token;

const CURSOR_NOT_FOUND: i32 = 43;
const NO_IMAGE: i32 = 47;
const CAPPED_POSITION_LOST: i32 = 136;
const INVALID_RESUME_TOKEN: i32 = 260;
/// Among other things: the token's event is not in this stream.
const CHANGE_STREAM_FATAL: i32 = 280;
const HISTORY_LOST: i32 = 286;
const TOO_LARGE: i32 = 10334;
/// A new cursor reads the transaction that it starts in from its beginning.
const REGROWTH_INTERVAL: Duration = Duration::from_secs(2);

pub(in crate::source) fn is_history_lost(fault: &Fault) -> bool {
    fault.code == Some(HISTORY_LOST)
}

pub(in crate::source) struct Events {
    pub events: Vec<Bytes>,
    /// Where the stream stands after them.
    pub token: Token,
    /// The server has more at hand.
    pub is_full: bool,
}

impl Events {
    pub fn first_time(&self) -> Result<Option<u64>> {
        self.events.first().map(|event| Ok(event::read_token(token_of(event)?)?.time())).transpose()
    }
}

pub(in crate::source) struct Feed {
    query: Query,
    cursor: Option<Cursor>,
    done: Token,
    /// What the next cursor starts after; without it, that starts at the time of `done`.
    after: Option<RawDocumentBuf>,
    /// The server has refused a token, and the stream has not moved since.
    was_refused: bool,
    /// Splitting costs the server a tenth more for every event, so it is asked for once it is needed.
    splits: bool,
    fragments: Fragments,
    stride: Stride,
    shrunk_at: Option<Instant>,
}

impl Feed {
    pub fn new(query: Query, done: Token, reply_bytes: usize) -> Self {
        Self {
            query,
            cursor: None,
            after: done.for_server(),
            done: done.widened(),
            was_refused: false,
            splits: false,
            fragments: Fragments::default(),
            stride: Stride::new(reply_bytes),
            shrunk_at: None,
        }
    }

    /// The server reads on through the oplog until a reply is full.
    pub fn one_by_one(self) -> Self {
        Self { stride: Stride::SINGLE, ..self }
    }

    /// Comes back without events after a short wait.
    pub async fn next(&mut self, server: &Server) -> Result<Events> {
        loop {
            let was_open = self.cursor.is_some();
            let fault = match self.fetch(server).await {
                Ok(reply) => return self.accept(reply),
                Err(fault) => fault,
            };
            self.cursor = None;
            match fault.code {
                // The runtime took so long that the server gave the cursor up.
                Some(CURSOR_NOT_FOUND | CAPPED_POSITION_LOST) if was_open => {}
                Some(TOO_LARGE) if !self.splits => self.splits = true,
                Some(INVALID_RESUME_TOKEN | CHANGE_STREAM_FATAL) if self.after.is_some() && !self.was_refused => {
                    (self.after, self.was_refused) = (None, true);
                }
                _ => return Err(self.explain(fault)),
            }
        }
    }

    async fn fetch(&mut self, server: &Server) -> Result<Reply> {
        if let Some(cursor) = &mut self.cursor {
            return cursor.next().await;
        }
        self.fragments = Fragments::default();
        let pipeline = self.query.resumed(self.after.as_ref(), self.done.time(), self.splits);
        self.cursor.insert(server.watch(&pipeline, self.stride.documents()).await?).next().await
    }

    fn accept(&mut self, reply: Reply) -> Result<Events> {
        let Reply { documents: mut events, bytes, resume_token, is_last, .. } = reply;
        let count = events.len();
        if self.splits {
            events = self.fragments.join(events)?;
        }
        let mut seen = 0;
        while seen < events.len() && self.done.covers(event::token_data(token_of(&events[seen])?)?) {
            seen += 1;
        }
        events.drain(..seen);

        // Within a split event the reply's own token is a fragment's.
        let place = resume_token.as_deref().filter(|_| self.fragments.is_empty());
        if let Some(place) = place.map(Ok).or_else(|| events.last().map(|event| token_of(event))).transpose()? {
            let token = event::read_token(place)?;
            let has_moved = token > self.done;
            // A drop or rename of what is watched ends the cursor, and only its last token leads past that.
            if has_moved || is_last {
                self.after = Some(RawDocumentBuf::from_bytes(place.to_vec())?);
            }
            if has_moved {
                (self.done, self.was_refused) = (token, false);
            }
        }
        let is_full = count >= self.stride.documents() || !self.fragments.is_empty();
        if is_last || (seen == 0 && self.fragments.is_empty() && self.resize(count, bytes)) {
            self.cursor = None;
        }
        Ok(Events { events, token: self.done.clone(), is_full })
    }

    /// Says whether it takes a new cursor.
    fn resize(&mut self, count: usize, bytes: usize) -> bool {
        let Some(better) = self.stride.after(count, bytes) else { return false };
        if better.documents() < self.stride.documents() {
            self.shrunk_at = Some(Instant::now());
        } else if self.shrunk_at.is_some_and(|shrunk_at| shrunk_at.elapsed() < REGROWTH_INTERVAL) {
            return false;
        }
        self.stride = better;
        true
    }

    fn explain(&self, fault: Fault) -> Fault {
        let error = match fault.code {
            Some(NO_IMAGE) => Error::Fatal(
                "a change has no pre- or post-image, which the settings require: its collection kept none at the \
                 time, or the image has expired. Ask for images only when available until the stream is past it"
                    .to_owned(),
            ),
            Some(TOO_LARGE) => Error::Fatal(
                "one field of a change event is over 16 MiB, which the server cannot send; leave that field out with \
                 a pipeline until the stream is past it"
                    .to_owned(),
            ),
            None => fault.error,
            Some(_) if self.splits => fault.error.context("the change stream, with events over 16 MiB split, failed"),
            Some(_) => fault.error.context("the change stream failed"),
        };
        Fault { error, ..fault }
    }
}
