//! Connectors that block, panic or fail wherever they can, beside one that behaves. The test's one thread
//! stands for the API's, so whatever reached it would hang or fail the test.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use lockgate_connector::{
    Completion, Config, Connector, Error, Kind, OptionSpec, Options, Plugin, Result, Role, Sink, SinkBatch,
    SinkConnector, SinkContext, Source, SourceBatch, SourceConnector, SourceContext, async_trait,
};
use lockgate_log::{RecordBuffer, TopicSpec, WriterOptions};

use super::{Assignment, BUG, Monitor, Share, Task, group_of};
use crate::config::{Configured, Job, Settings};
use crate::worker::Worker;

static BLOCKED: AtomicUsize = AtomicUsize::new(0);
static RELEASED: AtomicBool = AtomicBool::new(false);

#[derive(Clone)]
struct Unruly {
    at: String,
    how: String,
    lock: Arc<Mutex<()>>,
}

impl Unruly {
    fn read(options: &Options) -> Self {
        let unruly = Self { at: options.text("at").into(), how: options.text("how").into(), lock: Arc::default() };
        unruly.pass("configure");
        unruly
    }

    fn pass(&self, place: &str) {
        if place != self.at {
            return;
        }
        let _held = self.lock.lock().unwrap();
        assert!(self.how != "panics", "on purpose");
        BLOCKED.fetch_add(1, Ordering::SeqCst);
        while !RELEASED.load(Ordering::SeqCst) {
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

struct UnrulyConnector(Unruly);
struct UnrulyTask(Unruly);

impl Drop for UnrulyConnector {
    fn drop(&mut self) {
        self.0.pass("the connector's drop");
    }
}

impl Drop for UnrulyTask {
    fn drop(&mut self) {
        self.0.pass("drop");
        // After a panic this is a second one.
        assert!(!self.0.lock.is_poisoned());
    }
}

#[async_trait]
impl SourceConnector for UnrulyConnector {
    fn partition(&self) -> serde_json::Value {
        serde_json::Value::Null
    }

    async fn open(&self, _: SourceContext) -> Result<Box<dyn Source>> {
        self.0.pass("open");
        Ok(Box::new(UnrulyTask(self.0.clone())))
    }
}

#[async_trait]
impl Source for UnrulyTask {
    async fn poll(&mut self) -> Result<Option<SourceBatch>> {
        self.0.pass("work");
        Ok(None)
    }
}

#[async_trait]
impl SinkConnector for UnrulyConnector {
    async fn check(&self) -> Result<()> {
        self.0.pass("check");
        Ok(())
    }

    async fn open(&self, _: SinkContext) -> Result<Box<dyn Sink>> {
        self.0.pass("open");
        Ok(Box::new(UnrulyTask(self.0.clone())))
    }
}

#[async_trait]
impl Sink for UnrulyTask {
    async fn write(&mut self, batch: SinkBatch) -> Result<Completion> {
        self.0.pass("work");
        let unruly = self.0.clone();
        tokio::spawn(async move { unruly.pass("what it spawns") }).await.unwrap();
        if self.0.at == "drop" || (self.0.how == "fails" && batch.records.iter().any(|record| record.offset > 0)) {
            return Err(Error::Fatal("it fails".to_owned()));
        }
        Ok(Box::pin(std::future::ready(Ok(Vec::new()))))
    }
}

struct Stage {
    worker: Arc<Worker>,
    started: AtomicUsize,
    _folder: tempfile::TempDir,
}

impl Stage {
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let options = ["at", "how"].map(|name| OptionSpec::new(name, Kind::Text, "")).to_vec();
        let plugin = |class, role, configure| Plugin { class, role, options: options.clone(), configure };
        let plugins = [
            plugin("Source", Role::Source, |it| Connector::Source(Arc::new(UnrulyConnector(Unruly::read(it))))),
            plugin("Sink", Role::Sink, |it| Connector::Sink(Arc::new(UnrulyConnector(Unruly::read(it))))),
        ];
        let settings = Settings::read([("data.dir".to_owned(), folder.path().to_str().unwrap().to_owned())].into());
        let worker = Worker::open(&settings.unwrap(), String::new(), plugins.map(Into::into).into()).await.unwrap();
        worker.services.log.ensure_topic("t", &TopicSpec::default()).await.unwrap();
        let stage = Self { worker, started: AtomicUsize::new(0), _folder: folder };
        stage.add_record().await;
        stage
    }

    async fn add_record(&self) {
        let (options, mut records) =
            (WriterOptions { buffer_bytes: 1 << 20, producer: [].into() }, RecordBuffer::default());
        records.push(&"t".into(), None, None, None);
        let mut writer = self.worker.services.log.writer("w", options).await.unwrap();
        writer.append(&records).and_then(|()| writer.commit(None)).unwrap();
    }

    fn configure(&self, class: &str, how: &str, at: &str) -> Option<Configured> {
        let name = self.started.fetch_add(1, Ordering::Relaxed).to_string();
        let input = (class == "Sink").then_some(("topics", "t"));
        let pairs = [("name", &*name), ("connector.class", class), ("how", how), ("at", at)].into_iter().chain(input);
        let config: Config = pairs.map(|(option, value)| (option.to_owned(), value.to_owned())).collect();
        self.worker.configurer.configure(&config).ok()
    }

    fn start(&self, class: &str, how: &str, at: &str) -> Started {
        let (configured, monitor) = (Arc::new(self.configure(class, how, at).unwrap()), Arc::<Monitor>::default());
        let (services, name) = (self.worker.services.clone(), configured.name.clone());
        let assignment = Assignment {
            services,
            configured,
            share: Share::WHOLE,
            lease: crate::worker::Lease::placed(&self.worker, &name),
            contracts: Vec::new(),
            monitor: monitor.clone(),
        };
        Started { task: Task::start(assignment), monitor, name }
    }

    async fn check(&self, how: &str) -> Result<()> {
        let Job::Sink(job) = self.configure("Sink", how, "check").unwrap().job else { panic!("not a sink") };
        job.connector.check().await
    }

    async fn committed(&self, sink: &str) -> Vec<i64> {
        let offsets = self.worker.services.log.group_offsets(&group_of(sink), &["t".to_owned()]).await;
        offsets.unwrap().into_values().collect()
    }
}

struct Started {
    task: Task,
    monitor: Arc<Monitor>,
    name: String,
}

impl Started {
    fn trace(&self) -> Option<String> {
        self.monitor.report().condition.trace
    }
}

async fn eventually(what: &str, check: impl AsyncFn() -> bool) {
    let holds = async {
        while !check().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), holds).await.expect(what);
}

#[tokio::test]
async fn connectors_that_block_hold_up_nothing_else() {
    let (stage, mut tasks) = (Stage::new().await, Vec::new());
    let each = std::thread::available_parallelism().unwrap().get().min(16);
    for (class, at) in ["Source", "Sink"].into_iter().flat_map(|class| ["open", "work", "drop"].map(|at| (class, at))) {
        tasks.extend((0..each).map(|_| stage.start(class, "blocks", at)));
    }
    tasks.push(stage.start("Sink", "blocks", "what it spawns"));
    drop(stage.configure("Sink", "blocks", "the connector's drop"));
    let the_rest = async {
        eventually("all to block", async || BLOCKED.load(Ordering::SeqCst) == tasks.len() + 2).await;
        let healthy = stage.start("Sink", "", "");
        stage.add_record().await;
        eventually("the healthy sink", async || stage.committed(&healthy.name).await == [2]).await;
        let waiting = async || tasks[0].monitor.report().condition.waiting.is_some_and(|it| it.contains("blocked"));
        eventually("the status to tell", waiting).await;
        join_all(tasks.into_iter().chain([healthy]).map(|started| started.task.stop())).await;
    };
    tokio::select! {
        _ = stage.check("blocks") => panic!("the check has ended"),
        () = the_rest => RELEASED.store(true, Ordering::SeqCst),
    }
}

#[tokio::test]
async fn a_panic_fails_only_its_own_task_or_request() {
    let stage = Stage::new().await;
    for (class, at) in ["Source", "Sink"].into_iter().flat_map(|class| ["open", "work"].map(|at| (class, at))) {
        let started = stage.start(class, "panics", at);
        eventually(at, async || started.trace().as_deref() == Some(BUG)).await;
        started.task.stop().await;
    }
    let started = stage.start("Sink", "panics", "drop");
    eventually("the first cause", async || started.trace().as_deref() == Some("it fails")).await;
    assert_eq!(stage.check("panics").await, Err(Error::Fatal(BUG.to_owned())));
    assert!(stage.configure("Sink", "panics", "configure").is_none());
    drop(stage.configure("Sink", "panics", "the connector's drop"));
    let healthy = stage.start("Sink", "", "");
    eventually("the healthy sink", async || stage.committed(&healthy.name).await == [1]).await;
}

#[tokio::test]
async fn only_what_a_sink_has_confirmed_is_committed_when_a_write_fails_and_the_task_stops() {
    let stage = Stage::new().await;
    let started = stage.start("Sink", "fails", "");
    eventually("the first record", async || started.monitor.report().records == 1).await;
    stage.add_record().await;
    eventually("the failure", async || started.trace().is_some()).await;
    started.task.stop().await;
    assert_eq!(stage.committed(&started.name).await, [1]);
}
