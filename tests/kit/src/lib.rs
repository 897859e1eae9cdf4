//! Delivery tests for any source or sink, through a real worker.
//!
//! Implement [`SourceSystem`] or [`SinkSystem`] for the outside system, and give it to a [`Kit`]. That sends numbered
//! texts through the connector while it pauses it, restarts the worker, kills it, restarts the broker and slips in a bad
//! record. It panics with the step and the first text that was lost, repeated or out of order.

#![expect(async_fn_in_trait, reason = "a check runs on its caller's thread, so no future need be Send")]

mod ends;
mod trial;
mod verdict;

use std::path::{Path, PathBuf};

use lockgate_tests::WorkerOptions;
pub use lockgate_tests::{LogKind, Worker, eventually, scratch_folder, unique};
use serde_json::Value;
pub use tempfile::TempDir;

use ends::{SinkEnds, SourceEnds};
use trial::Trial;
use verdict::Claims;

/// What a source reads. It starts empty.
pub trait SourceSystem {
    /// Whether it keeps a bad item upstream and goes on, as an outbox does. The kit then feeds it none.
    const SETS_BAD_ITEMS_ASIDE: bool = false;

    /// The connector's config.
    fn config(&self) -> Value;

    /// The topic that it writes. The kit has it made with one partition.
    fn topic(&self) -> String;

    /// Adds one item for each text, in order. The text must appear once in its record's value, at any depth. Texts
    /// are ASCII letters, digits, `-` and `.`, and one has [`Self::large_text_bytes`] of them.
    async fn feed(&self, texts: &[String]);

    /// The length of the one text that is too large for the topic. Lower it, to no less than 10,000, for a system
    /// whose messages are smaller.
    fn large_text_bytes(&self) -> usize {
        60_000
    }

    /// Stops the system, and returns once it serves again. The kit calls nothing else meanwhile.
    async fn restart_broker(&self) {}
}

/// What a sink writes. It starts empty.
pub trait SinkSystem {
    /// The connector's config, with a `value.converter` that reads [`Self::value`]. The kit adds `topics`.
    fn config(&self) -> Value;

    /// The value of a record that carries `text`, on one line. Records have no key.
    fn value(&self, text: &str) -> String;

    /// A value that the sink refuses; or that its converter does, if the sink takes everything. `None` if both do.
    fn refused_value(&self) -> Option<String>;

    /// Each item that has arrived, as any text that holds the one it carries, in the order of writing.
    async fn read(&self) -> Vec<String>;

    /// Stops the system, and returns once it serves again. The kit does not read meanwhile.
    async fn restart_broker(&self) {}
}

/// Unless it is told otherwise, it asks for each record at least once and in order, on the embedded log.
pub struct Kit {
    binary: PathBuf,
    log: LogKind,
    claims: Claims,
    round: u64,
    allowed: Vec<String>,
}

impl Kit {
    /// `binary` is a worker with the connector. For a sink it also needs the built-in file source, which feeds it.
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        let claims = Claims { exactly_once: false, in_order: true };
        Self { binary: binary.into(), log: LogKind::Embedded, claims, round: 40, allowed: Vec::new() }
    }

    /// [`LogKind::Kafka`] starts the broker that `./dev setup` installs.
    pub fn on(self, log: LogKind) -> Self {
        Self { log, ..self }
    }

    /// No record may arrive twice, even after a kill.
    pub fn exactly_once(mut self) -> Self {
        self.claims.exactly_once = true;
        self
    }

    /// For a connector that keeps no order between records of different keys.
    pub fn in_any_order(mut self) -> Self {
        self.claims.in_order = false;
        self
    }

    /// For a slow system: feeds this many records at a time, in place of 40. A check has some 45 rounds.
    pub fn in_rounds_of(self, round: u64) -> Self {
        Self { round, ..self }
    }

    /// Lets connectors read and write in `folder`.
    pub fn allowing(mut self, folder: &Path) -> Self {
        self.allowed.push(folder.display().to_string());
        self
    }

    /// A worker as the checks start it, for tests of your own.
    pub async fn worker(&self) -> Worker {
        let allowed = self.allowed.join(",");
        let properties = ["files.readable.paths", "files.writable.paths"].map(|setting| (setting, &*allowed));
        let options = WorkerOptions { properties: &properties, ..WorkerOptions::default() };
        Worker::start_binary(&self.binary, self.log, options).await
    }

    pub async fn check_source(self, system: &impl SourceSystem) {
        Trial::run(self.worker().await, SourceEnds(system), self.claims, self.round).await;
    }

    pub async fn check_sink(self, system: &impl SinkSystem) {
        let (folder, claims, round) = (scratch_folder(), self.claims, self.round);
        let worker = self.allowing(folder.path()).worker().await;
        let ends = SinkEnds::start(system, &worker, folder.path()).await;
        Trial::run(worker, ends, claims, round).await;
    }
}
