//! Writes posts to the log. All that arrive during one commit share the next.
//!
//! A post is answered only after its commit. It is stored whole or not at all, and a bad one fails no other.

use std::sync::Arc;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use lockgate_log::{Error, RecordBuffer, Writer, WriterOptions};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use crate::config::scrub;
use crate::rest::reply::error_reply;
use crate::task::Services;
use crate::worker::{Refusal, Worker, id_of};

/// How much may wait for a commit, which also bounds one.
const QUEUE_BYTES: usize = 64 << 20;
/// What a post and each of its messages are taken to weigh beyond their bytes.
const POST_BYTES: usize = 4096;
const MESSAGE_BYTES: usize = 128;

/// Why a post was not stored, or not for certain.
#[derive(Clone)]
pub struct Unposted(StatusCode, String);

impl From<Refusal> for Unposted {
    fn from(refusal: Refusal) -> Self {
        let message = refusal.to_string();
        Self(refusal.into_response().status(), message)
    }
}

impl From<Error> for Unposted {
    fn from(error: Error) -> Self {
        Refusal::from(error).into()
    }
}

impl IntoResponse for Unposted {
    fn into_response(self) -> Response {
        let mut reply = error_reply(self.0, self.1);
        if matches!(self.0, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
            reply.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(1));
        }
        reply
    }
}

struct Post {
    /// All of one topic, which exists.
    records: RecordBuffer,
    answer: oneshot::Sender<Result<(), Unposted>>,
    _room: OwnedSemaphorePermit,
}

impl Post {
    fn answer(self, outcome: Result<(), Unposted>) {
        _ = self.answer.send(outcome);
    }
}

pub struct Appender {
    posts: mpsc::UnboundedSender<Post>,
    room: Arc<Semaphore>,
}

impl Appender {
    pub fn start(worker: &Worker) -> Self {
        let (posts, inbox) = mpsc::unbounded_channel();
        // Each worker of a cluster has a writer of its own. No task's is named like this.
        tokio::spawn(serve(worker.services.clone(), format!("{}-posts", id_of(&worker.url)), inbox));
        Self { posts, room: Arc::new(Semaphore::new(QUEUE_BYTES)) }
    }

    pub async fn append(&self, records: RecordBuffer) -> Result<(), Unposted> {
        let weight = (POST_BYTES + records.data.len() + records.len() * MESSAGE_BYTES).min(QUEUE_BYTES);
        let busy = |_| Unposted(StatusCode::TOO_MANY_REQUESTS, "Posts come faster than the log takes them".to_owned());
        let _room = self.room.clone().try_acquire_many_owned(weight as u32).map_err(busy)?;
        let (answer, outcome) = oneshot::channel();
        _ = self.posts.send(Post { records, answer, _room });
        outcome.await.unwrap_or_else(|_| Err(in_doubt("the writer ended")))
    }
}

fn in_doubt(cause: &str) -> Unposted {
    Refusal::Unavailable(format!("The messages may or may not have been stored; post them again: {}", scrub(cause)))
        .into()
}

async fn serve(services: Arc<Services>, name: String, mut inbox: mpsc::UnboundedReceiver<Post>) {
    let (mut writer, mut posts) = (None, Vec::new());
    while !posts.is_empty() || inbox.recv_many(&mut posts, usize::MAX).await > 0 {
        let options = WriterOptions { buffer_bytes: services.buffer_bytes / 2, producer: Default::default() };
        let opened = match writer.take() {
            Some(writer) => Ok(writer),
            None => services.log.writer(&name, options).await,
        };
        match opened {
            Ok(open) => (writer, posts) = tokio::task::spawn_blocking(|| commit(open, posts)).await.unwrap_or_default(),
            Err(error) => posts.drain(..).for_each(|post| post.answer(Err(error.clone().into()))),
        }
    }
}

/// Gives back the writer unless it has failed, and the posts that are still to be written.
fn commit(mut writer: Box<dyn Writer>, posts: Vec<Post>) -> (Option<Box<dyn Writer>>, Vec<Post>) {
    let (mut posts, mut appended) = (posts.into_iter(), Vec::new());
    while let Some(post) = posts.next() {
        if let Err(unposted) = admit(&*writer, &post.records) {
            post.answer(Err(unposted));
            continue;
        }
        match writer.append(&post.records) {
            Ok(()) => appended.push(post),
            Err(Error::Fatal(cause)) => {
                post.answer(Err(Refusal::Invalid(scrub(&cause)).into()));
                return (None, appended.into_iter().chain(posts).collect());
            }
            Err(outage) => {
                appended.into_iter().chain([post]).chain(posts).for_each(|it| it.answer(Err(outage.clone().into())));
                return (None, Vec::new());
            }
        }
    }
    if appended.is_empty() {
        return (Some(writer), Vec::new());
    }
    let outcome = writer.commit(None).map_err(|error| in_doubt(&error.to_string()));
    appended.into_iter().for_each(|post| post.answer(outcome.clone()));
    (outcome.is_ok().then_some(writer), Vec::new())
}

fn admit(writer: &dyn Writer, records: &RecordBuffer) -> Result<(), Unposted> {
    if let Some(reason) = writer.held_back(records)? {
        return Err(Unposted(StatusCode::TOO_MANY_REQUESTS, format!("The log is full: {reason}")));
    }
    let topic = &records.topics()[0];
    let limit = writer.max_record_bytes(topic)?;
    match records.iter().map(|record| record.size()).enumerate().find(|(_, size)| *size > limit) {
        Some((index, size)) => Err(Unposted(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("Message {index} has {size} bytes, and topic {topic} takes {limit}; see its max.message.bytes"),
        )),
        None => Ok(()),
    }
}
