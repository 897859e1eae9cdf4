//! A worker with spoilt copies of the file connectors, which the delivery kit must fail.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use lockgate::connector::*;
use lockgate::serde_json::Value as Json;
use lockgate::tokio::sync::mpsc;
use lockgate::tokio::time::{Instant, sleep_until};

const WRITE_BEHIND: Duration = Duration::from_secs(3);

fn main() -> ExitCode {
    let faulty = [
        Plugin { class: "Skipping", configure: |options| spoil(options, Fault::Skips), ..file(Role::Source) },
        Plugin { class: "Forgetful", configure: |options| spoil(options, Fault::Forgets), ..file(Role::Source) },
        Plugin { class: "Hasty", configure: hasten, ..file(Role::Sink) },
    ];
    lockgate::main(lockgate::built_in_plugins().into_iter().chain(faulty.map(AnyPlugin::from)).collect())
}

fn file(role: Role) -> Plugin {
    let found = lockgate::built_in_plugins().into_iter().find_map(|plugin| match plugin {
        AnyPlugin::Connector(plugin) if plugin.role == role && plugin.class.contains("FileStream") => Some(plugin),
        _ => None,
    });
    found.expect("the file connectors are built in")
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    /// It resumes one record after its offset.
    Skips,
    /// It always starts at the beginning.
    Forgets,
}

struct Spoilt(Arc<dyn SourceConnector>, Fault);

fn spoil(options: &Options, fault: Fault) -> Connector {
    let Connector::Source(sound) = (file(Role::Source).configure)(options) else { unreachable!() };
    Connector::Source(Arc::new(Spoilt(sound, fault)))
}

#[async_trait]
impl SourceConnector for Spoilt {
    fn partition(&self) -> Json {
        self.0.partition()
    }

    async fn open(&self, mut context: SourceContext) -> Result<Box<dyn Source>> {
        context.offset.take_if(|_| self.1 == Fault::Forgets);
        let skips = context.offset.is_some();
        Ok(Box::new(Skipping { sound: self.0.open(context).await?, skips }))
    }
}

struct Skipping {
    sound: Box<dyn Source>,
    skips: bool,
}

#[async_trait]
impl Source for Skipping {
    async fn poll(&mut self) -> Result<Option<SourceBatch>> {
        let mut batch = self.sound.poll().await?;
        if let Some(batch) = &mut batch {
            batch.events.retain(|_| !std::mem::take(&mut self.skips));
        }
        Ok(batch)
    }
}

/// It acknowledges a batch at once, and writes it later.
struct Hasty(Arc<dyn SinkConnector>);

fn hasten(options: &Options) -> Connector {
    let Connector::Sink(sound) = (file(Role::Sink).configure)(options) else { unreachable!() };
    Connector::Sink(Arc::new(Hasty(sound)))
}

#[async_trait]
impl SinkConnector for Hasty {
    async fn open(&self, context: SinkContext) -> Result<Box<dyn Sink>> {
        let (mut sound, (queue, mut queued)) = (self.0.open(context).await?, mpsc::unbounded_channel());
        lockgate::tokio::spawn(async move {
            while let Some((due, batch)) = queued.recv().await {
                sleep_until(due).await;
                sound.write(batch).await?.await?;
            }
            Ok::<(), Error>(())
        });
        Ok(Box::new(Queue(queue)))
    }
}

struct Queue(mpsc::UnboundedSender<(Instant, SinkBatch)>);

#[async_trait]
impl Sink for Queue {
    fn minds_replay(&mut self) -> bool {
        true
    }

    async fn write(&mut self, batch: SinkBatch) -> Result<Completion> {
        _ = self.0.send((Instant::now() + WRITE_BEHIND, batch));
        Ok(Box::pin(async { Ok(Vec::new()) }))
    }
}
