//! Where on the worker's disk a connector may go.
//!
//! What must hold: whoever writes a connector's config reaches only what the worker's own config allows, and no
//! error tells what lies beyond that.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{self, Component, Path, PathBuf};

/// Far above a bundle of every public root certificate.
const MAX_SMALL_FILE_BYTES: u64 = 16 << 20;

#[derive(Debug, Clone, Default)]
pub struct Files {
    pub readable: AllowedPaths,
    pub writable: AllowedPaths,
}

/// Folders and files. Its methods refuse with [`ErrorKind::PermissionDenied`] and a text for the operator.
#[derive(Debug, Clone)]
pub struct AllowedPaths {
    /// Where to add to them, in words.
    setting: String,
    allowed: Vec<PathBuf>,
    reserved: Vec<PathBuf>,
}

impl Default for AllowedPaths {
    fn default() -> Self {
        Self::new("a worker's settings", Vec::new())
    }
}

fn refusal(text: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, text.into())
}

/// Where `path` really is, or would be made. A link that leads nowhere stays as it is.
fn real_path(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize().or_else(|error| match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => Ok(real_path(folder)?.join(name)),
        _ => Err(error),
    })
}

/// Links are followed each time, since a rotation moves them.
fn is_under(roots: &[PathBuf], real: &Path) -> bool {
    roots.iter().any(|root| real_path(root).is_ok_and(|root| real.starts_with(root)))
}

fn is_standard_stream(file: &Metadata) -> bool {
    let is_it = |stream: BorrowedFd| {
        let stream = stream.try_clone_to_owned().and_then(|stream| File::from(stream).metadata());
        stream.is_ok_and(|stream| (stream.dev(), stream.ino()) == (file.dev(), file.ino()))
    };
    is_it(io::stdin().as_fd()) || is_it(io::stdout().as_fd()) || is_it(io::stderr().as_fd())
}

impl AllowedPaths {
    pub fn new(setting: &str, allowed: Vec<PathBuf>) -> Self {
        Self { setting: setting.to_owned(), allowed, reserved: Vec::new() }
    }

    /// Refuses these absolute paths even inside what is allowed.
    pub fn except(self, reserved: Vec<PathBuf>) -> Self {
        Self { reserved, ..self }
    }

    /// Where `path` really is, if that is allowed. It need not exist.
    pub fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        if path.components().any(|part| part == Component::ParentDir) {
            return Err(refusal("its path may not hold `..`"));
        }
        if path.as_os_str().len() > libc::PATH_MAX as usize {
            return Err(refusal(format!("its path has more than {} bytes", libc::PATH_MAX)));
        }
        let real = real_path(&path::absolute(path)?)?;
        if !is_under(&self.allowed, &real) {
            let setting = &self.setting;
            return Err(refusal(format!(
                "that path, or where its links lead, is not allowed by {setting}; add it there"
            )));
        }
        if is_under(&self.reserved, &real) {
            return Err(refusal("that path is the worker's own, or the system's; choose another"));
        }
        Ok(real)
    }

    /// Like [`Self::resolve`], but also refuses what [`Self::open`] would for its kind.
    pub fn resolve_file(&self, path: &Path) -> io::Result<PathBuf> {
        let real = self.resolve(path)?;
        real.symlink_metadata().map_or(Ok(()), |found| vet(&found)).map(|()| real)
    }

    /// Opens an ordinary file that is allowed, even while others change the links on its path.
    pub fn open(&self, path: &Path, options: &OpenOptions) -> io::Result<File> {
        let real = self.resolve_file(path)?;
        // Opening a pipe would wait for its other end.
        let file = options.clone().custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(&real)?;
        if fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).is_ok_and(|opened| opened != real) {
            return Err(io::Error::other("it was moved while it was being opened"));
        }
        vet(&file.metadata()?).map(|()| file)
    }

    /// All of a file such as a key or a certificate.
    pub fn read_small(&self, path: &Path) -> io::Result<Vec<u8>> {
        read_capped(self.open(path, File::options().read(true))?, MAX_SMALL_FILE_BYTES)
    }
}

/// All of `file`, or an error if it has more than `most` bytes.
pub fn read_capped(file: File, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if file.take(most.saturating_add(1)).read_to_end(&mut bytes)? as u64 > most {
        return Err(io::Error::other(format!("it has more than {most} bytes")));
    }
    Ok(bytes)
}

fn vet(file: &Metadata) -> io::Result<()> {
    if !file.is_file() {
        return Err(refusal("it is a folder, a pipe, a device or a broken link; name an ordinary file"));
    }
    if is_standard_stream(file) {
        return Err(refusal("it is the worker's own standard input, output or error; name another file"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_file_is_read_whole_or_not_at_all() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let paths = AllowedPaths::new("a setting", vec![file.path().to_owned()]);
        file.as_file().set_len(MAX_SMALL_FILE_BYTES).unwrap();
        assert_eq!(paths.read_small(file.path()).unwrap().len() as u64, MAX_SMALL_FILE_BYTES);
        file.as_file().set_len(MAX_SMALL_FILE_BYTES + 1).unwrap();
        assert_eq!(paths.read_small(file.path()).unwrap_err().to_string(), "it has more than 16777216 bytes");
    }
}
