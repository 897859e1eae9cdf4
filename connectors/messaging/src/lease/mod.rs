//! A source for queues that lend their messages: one that is taken stays hidden for a while, and comes back unless it
//! is deleted.
//!
//! What must hold: a message is deleted only after its receipt, and its lease is renewed until then, however long
//! the runtime takes to poll. Whatever else goes wrong, the message comes again.
//!
//! A queue may count each take towards a limit, beyond which it sets the message aside. A take that waits cannot be
//! called back when its source ends, and costs whatever it then finds one such count. So only one at a time waits.

mod keeper;
mod source;
#[cfg(test)]
mod tests;

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use lockgate_connector::{
    Backlog, Error, Kind, Message, OptionSpec, Options, Result, Source, SourceContext, async_trait,
};

use crate::Route;

const LOOK_UPS_AT_ONCE: usize = 16;

/// One queue. Calls overlap, but never for the same message.
#[async_trait]
pub trait LeasedQueue: Send + Sync + 'static {
    /// What proves that a message is ours.
    type Handle: Clone + Send + Sync + 'static;

    /// The most messages that one [`Self::take`] can give.
    const MOST_TAKEN: usize;
    /// The most handles that one [`Self::hide`] or [`Self::delete`] can be given.
    const MOST_HANDLES: usize;
    /// The longest pause after a take that found nothing. Zero, if `take` itself waits for messages.
    const LONGEST_PAUSE: Duration;

    /// What its messages travel under.
    fn topic(&self) -> &str;

    /// Hides up to `count` messages for `lease`, and gives them in their order. Unless it `may_wait`, it answers at
    /// once.
    async fn take(&self, count: usize, lease: Duration, may_wait: bool) -> Result<Vec<Taken<Self::Handle>>>;

    /// Hides them for `lease` from now; zero gives them back. For each, the handle to use from now on, or `None` if
    /// the message is no longer ours. After an error all are tried again.
    async fn hide(&self, handles: &[Self::Handle], lease: Duration) -> Result<Vec<Option<Self::Handle>>>;

    /// A message that is gone, or no longer ours, is no error. After one all are tried again.
    async fn delete(&self, handles: &[Self::Handle]) -> Result<()>;
}

pub struct Taken<H> {
    pub handle: H,
    pub message: Message,
    /// Why it stops the task or becomes a dead letter.
    pub unreadable: Option<String>,
}

#[derive(Debug, Clone, Copy)]
pub struct Leasing {
    pub lease: Duration,
    /// The most messages of one queue that are held at a time.
    pub prefetch: usize,
    /// The most takes that are open on one queue.
    pub polls: usize,
    pub when_consumers: bool,
}

impl Leasing {
    pub const OPTIONS: [OptionSpec; 4] = [
        OptionSpec::new(
            "visibility.timeout.seconds",
            Kind::Int { min: 2, max: 3600 },
            "How long a message stays hidden at a time. That is renewed until the message is delivered, so it only \
             sets how soon it comes back after a crash.",
        )
        .default("30"),
        OptionSpec::new(
            "prefetch.messages",
            Kind::Int { min: 1, max: 10_000 },
            "The most messages that a task holds of each queue.",
        )
        .default("500"),
        OptionSpec::new(
            "max.polls",
            Kind::Int { min: 1, max: 64 },
            "The most requests for messages that a task has open on a busy queue. On an idle one it has one.",
        )
        .default("8"),
        OptionSpec::new("when.consumers", Kind::Bool, "Take messages only while a relay's destination has consumers.")
            .default("false"),
    ];

    pub fn read(options: &Options) -> Self {
        Self {
            lease: Duration::from_secs(options.int("visibility.timeout.seconds") as u64),
            prefetch: options.int("prefetch.messages") as usize,
            polls: options.int("max.polls") as usize,
            when_consumers: options.flag("when.consumers"),
        }
    }

    /// Starts taking from all of `queues`.
    pub fn open(self, queues: Vec<impl LeasedQueue>, context: &SourceContext) -> Result<Box<dyn Source>> {
        let demand = context.demand.clone().filter(|_| self.when_consumers);
        if self.when_consumers && demand.is_none() {
            let cause = "when.consumers needs a relay whose every destination can tell whether it has consumers";
            return Err(Error::Fatal(format!("{cause}; remove that option")));
        }
        Ok(Box::new(self.start(queues, context.buffer_bytes, demand)))
    }
}

/// Asks about each queue, several at a time, and gives the answers in order.
pub async fn for_each_queue<'a, T, F>(routes: &'a [Route], ask: impl Fn(&'a Route) -> F) -> Result<Vec<T>>
where
    F: Future<Output = Result<T>>,
{
    let questions: Vec<F> = routes.iter().map(ask).collect();
    stream::iter(questions).buffered(LOOK_UPS_AT_ONCE).try_collect().await.map_err(crate::fatal)
}

pub fn backlog_of(messages: u64) -> Backlog {
    Backlog { note: format!("about {messages} messages wait in its queues"), bytes: None, messages: Some(messages) }
}
