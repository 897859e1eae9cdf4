//! Appends each record's value to a file, as a line. A batch is on disk before it is acknowledged.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lockgate_connector::{
    Completion, Connector, Error, Kind, OptionSpec, Outcome, Overwrites, Plugin, Result, Role, Sink, SinkBatch,
    SinkConnector, SinkContext, SinkTopic, async_trait,
};
use lockgate_transforms::values::write_java;

use crate::location::{Location, on_disk};

const LOCK_PATIENCE: Duration = Duration::from_secs(10);
const LOCK_INTERVAL: Duration = Duration::from_millis(5);

pub fn plugin() -> Plugin {
    let help = "The file to append to, within the worker's `files.writable.paths`. It is made if it is missing.";
    Plugin {
        class: "org.apache.kafka.connect.file.FileStreamSinkConnector",
        role: Role::Sink,
        options: vec![OptionSpec::new("file", Kind::Text, help).required()],
        configure: |options| {
            Connector::Sink(Arc::new(FileSink(Arc::new(Location::read(options, options.files().writable)))))
        },
    }
}

#[derive(Clone)]
struct FileSink(Arc<Location>);

#[async_trait]
impl SinkConnector for FileSink {
    async fn check(&self) -> Result<()> {
        match self.0.resolve()?.parent() {
            Some(folder) if !folder.is_dir() => {
                Err(Error::Fatal(format!("the folder of {} does not exist; make it", self.0.path.display())))
            }
            _ => Ok(()),
        }
    }

    fn target_of(&self, _topic: &SinkTopic) -> Option<String> {
        Some(format!("file {}", self.0.path.display()))
    }

    fn overwrites(&self, _topic: &SinkTopic) -> Overwrites {
        Overwrites::Nothing
    }

    async fn open(&self, _context: SinkContext) -> Result<Box<dyn Sink>> {
        self.0.open(&appending()).map_err(|error| self.0.fault(error))?;
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Sink for FileSink {
    fn minds_replay(&mut self) -> bool {
        true
    }

    async fn write(&mut self, batch: SinkBatch) -> Result<Completion> {
        let location = self.0.clone();
        Ok(Box::pin(on_disk(move || {
            let (lines, undelivered) = lines_of(&batch);
            if !lines.is_empty() {
                append(&location, &lines).map_err(|error| location.fault(error))?;
            }
            Ok(undelivered)
        })))
    }
}

fn lines_of(batch: &SinkBatch) -> (Vec<u8>, Vec<(usize, Outcome)>) {
    let mut lines = Vec::new();
    for (index, record) in batch.records.iter().enumerate() {
        let start = lines.len();
        match &record.value {
            None => lines.extend_from_slice(b"null"),
            Some(datum) => {
                if let Err(error) = write_java(datum.schema.as_deref(), &datum.value, &mut lines) {
                    lines.truncate(start);
                    return (lines, batch.refuse(index, error.to_string()));
                }
            }
        }
        lines.push(b'\n');
    }
    (lines, Vec::new())
}

fn appending() -> std::fs::OpenOptions {
    File::options().read(true).append(true).create(true).clone()
}

/// The file is opened for each batch, so one that was rotated away gets no more.
fn append(location: &Location, lines: &[u8]) -> io::Result<()> {
    let mut file = location.open(&appending())?;
    lock(&file)?;
    let start = mend_end(&mut file, lines)?;
    if start == 0 {
        // A new file's name is durable only once its folder is.
        let real = location.allowed.resolve(&location.path)?;
        File::open(real.parent().unwrap_or(&real))?.sync_all()?;
    }
    // After a failed sync the pages may never be written, so they must not pass for lines.
    file.write_all(lines).and_then(|()| file.sync_data()).inspect_err(|_| _ = file.set_len(start))
}

/// Keeps other sinks, and this one's predecessor, from writing until the file is closed.
fn lock(file: &File) -> io::Result<()> {
    let deadline = Instant::now() + LOCK_PATIENCE;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => std::thread::sleep(LOCK_INTERVAL),
            Err(TryLockError::WouldBlock) => return Err(io::Error::other("another process holds its lock")),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

/// Makes the file end with a whole line, and gives its length. A crash may have cut a line short, which is then
/// among `lines` again: that piece is removed. Any other may be someone's only copy, so it is kept.
fn mend_end(file: &mut File, lines: &[u8]) -> io::Result<u64> {
    let length = file.metadata()?.len();
    let last = |count: usize| {
        let mut bytes = vec![0; length.min(count as u64) as usize];
        let start = length - bytes.len() as u64;
        file.read_exact_at(&mut bytes, start).map(|()| bytes)
    };
    if last(1)?.first().is_none_or(|byte| *byte == b'\n') {
        return Ok(length);
    }
    let end = last(lines.len())?;
    let piece = end.rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
    if lines.split(|byte| *byte == b'\n').any(|line| line.starts_with(piece)) {
        let start = length - piece.len() as u64;
        return file.set_len(start).map(|()| start);
    }
    tracing::warn!("the file ended in the middle of a line, at byte {length}; a line break was added");
    file.write_all(b"\n").map(|()| length + 1)
}
