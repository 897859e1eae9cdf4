//! Finds what became of a file that was rotated.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

use super::offset::Offset;
use crate::location::Location;

/// `None` between a rotation and the making of the next file.
pub fn present(location: &Location) -> io::Result<Option<File>> {
    match location.open(File::options().read(true)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}

/// The files beside it, with their real paths, as far as the worker may read them.
fn neighbours(location: &Location, is_wanted: impl Fn(&Path) -> bool) -> io::Result<Vec<(PathBuf, Metadata)>> {
    let paths = [path::absolute(&location.path)?, location.allowed.resolve(&location.path)?];
    let mut folders: Vec<_> = paths.iter().filter_map(|path| path.parent()).collect();
    folders.dedup();
    let entries = folders.into_iter().filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
    let allowed = |path: PathBuf| {
        let real = location.allowed.resolve_file(&path).ok()?;
        real.metadata().ok().map(|metadata| (real, metadata))
    };
    Ok(entries.map(|entry| entry.path()).filter(|path| is_wanted(path)).filter_map(allowed).collect())
}

/// Whether `other` is named like a rotation of `app.log`: `app.log.1`, `app.log-20270102.gz` or `app-1.log`.
fn is_rotation(file: &Path, other: &Path) -> bool {
    let is_numbered = |start: Option<&std::ffi::OsStr>| {
        let rest = other.file_name()?.as_encoded_bytes().strip_prefix(start?.as_encoded_bytes())?;
        Some(matches!(rest, [b'.' | b'-' | b'_', b'0'..=b'9', ..]))
    };
    let has_extension = |extension| [other, &other.with_extension("")].iter().any(|it| it.extension() == extension);
    is_numbered(file.file_name()) == Some(true)
        || (is_numbered(file.file_stem()) == Some(true) && has_extension(file.extension()))
}

/// The file that holds `offset`: the very one that was read, under any name in its folder, or else a copy.
pub fn holder_of(location: &Location, offset: &Offset) -> io::Result<Option<File>> {
    let holds = |file: &File| offset.window(file, 0).map(|window| window.is_some());
    let mut under_its_name = None;
    if let Some(file) = present(location)?
        && holds(&file)?
    {
        if file.metadata()?.ino() == offset.inode {
            return Ok(Some(file));
        }
        under_its_name = Some(file);
    }
    let is_renamed = |path: &Path| path.metadata().is_ok_and(|found| found.ino() == offset.inode);
    let is_copy = |path: &Path| under_its_name.is_none() && is_rotation(&location.path, path);
    let mut candidates = neighbours(location, |path| is_renamed(path) || is_copy(path))?;
    candidates.sort_by_key(|(_, found)| (found.ino() != offset.inode, std::cmp::Reverse(found.modified().ok())));
    for (path, _) in candidates {
        let file = location.allowed.open(&path, File::options().read(true))?;
        if holds(&file)? {
            return Ok(Some(file));
        }
    }
    Ok(under_its_name)
}

/// A rotation that was written after `finished` and is not `next`, so that going on would pass over it.
pub fn passed_over(location: &Location, finished: &Metadata, next: &Metadata) -> io::Result<Option<PathBuf>> {
    let written = |file: &Metadata| (file.mtime(), file.mtime_nsec());
    let is_between = |other: &Metadata| {
        ![finished.ino(), next.ino()].contains(&other.ino()) && other.len() > 0 && written(other) > written(finished)
    };
    let rotations = neighbours(location, |path| is_rotation(&location.path, path))?;
    Ok(rotations.into_iter().find(|(_, other)| is_between(other)).map(|(path, _)| path))
}
