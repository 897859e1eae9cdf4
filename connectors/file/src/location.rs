//! The option `file`, and the worker's leave to use it.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use lockgate_connector::{AllowedPaths, Error, Options, Result};

#[derive(Clone)]
pub struct Location {
    pub path: PathBuf,
    pub allowed: AllowedPaths,
}

impl Location {
    pub fn read(options: &Options, allowed: AllowedPaths) -> Self {
        Self { path: options.text("file").into(), allowed }
    }

    /// Where it really is. It need not exist.
    pub fn resolve(&self) -> Result<PathBuf> {
        self.allowed.resolve_file(&self.path).map_err(|error| self.fault(error))
    }

    pub fn open(&self, options: &OpenOptions) -> io::Result<File> {
        self.allowed.open(&self.path, options)
    }

    /// A full disk, a missing folder or a lost mount may all pass.
    pub fn fault(&self, error: io::Error) -> Error {
        let text = format!("cannot use the file {}: {error}", self.path.display());
        match error.kind() {
            ErrorKind::PermissionDenied
            | ErrorKind::InvalidInput
            | ErrorKind::InvalidFilename
            | ErrorKind::NotADirectory => Error::Fatal(text),
            _ => Error::Transient(text),
        }
    }
}

/// Runs `work` where a slow disk holds up nothing else.
pub async fn on_disk<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let span = tracing::Span::current();
    let outcome = tokio::task::spawn_blocking(move || span.in_scope(work)).await;
    outcome.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
