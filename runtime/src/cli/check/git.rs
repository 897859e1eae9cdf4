//! Reads one commit of a git repository. It leaves the work tree and the index alone.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Component, Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, anyhow, bail};

use crate::config::decode_text;

/// No schema or contract is larger, and a worker takes no larger request.
const MAX_FILE_BYTES: u64 = 16 << 20;
const NO_GIT: &str = "cannot run git, which --against needs";

pub struct Commit {
    /// The work tree's real path. All other paths are relative to it.
    root: PathBuf,
    id: String,
    reader: Child,
    replies: BufReader<ChildStdout>,
}

fn git(folder: &Path) -> Command {
    let mut command = Command::new("git");
    // A hook sets GIT_DIR relative to the top, and without a work tree git takes `folder` for that.
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    command.current_dir(folder).stdin(Stdio::null());
    command
}

/// The inner error is what git said.
fn output(folder: &Path, arguments: &[&str]) -> anyhow::Result<Result<String, String>> {
    let output = git(folder).args(arguments).output().context(NO_GIT)?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end_matches('\n').to_owned();
    Ok(if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) })
}

/// Resolves links as far as the path exists.
fn real_path(path: &Path) -> anyhow::Result<PathBuf> {
    let path = std::path::absolute(path).with_context(|| format!("cannot resolve `{}`", path.display()))?;
    let real = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    Ok(without_dots(&path.ancestors().find_map(real).unwrap_or_else(|| path.clone())))
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir if plain.file_name().is_some() => _ = plain.pop(),
            Component::CurDir => {}
            other => plain.push(other),
        }
    }
    plain
}

impl Commit {
    /// In the repository that `path` is in, or was in.
    pub fn find(name: &str, path: &Path) -> anyhow::Result<Self> {
        if name.is_empty() || name.starts_with('-') {
            bail!("--against takes a branch, a tag or a commit, and `{name}` is none");
        }
        let real = real_path(path)?;
        let folder = real.ancestors().find(|folder| folder.is_dir()).unwrap_or(&real);
        let root = output(folder, &["rev-parse", "--show-toplevel"])?
            .map_err(|cause| anyhow!("--against needs {} to be in a git repository: {cause}", path.display()))?;
        let root = real_path(Path::new(&root))?;
        let resolve = |name: &str| output(&root, &["rev-parse", "--verify", "--quiet", "--end-of-options", name]);
        // In two steps, since a suffix would become part of a name such as `:/text`.
        let id = match resolve(name)? {
            Ok(id) if id.bytes().all(|digit| digit.is_ascii_hexdigit()) => resolve(&format!("{id}^{{commit}}"))?.ok(),
            _ => None,
        };
        let Some(id) = id else {
            let is_shallow = output(&root, &["rev-parse", "--is-shallow-repository"])?.is_ok_and(|said| said == "true");
            let advice = match is_shallow {
                true => {
                    "this clone is shallow, so run `git fetch --depth=1 origin BRANCH` and pass --against FETCH_HEAD"
                }
                false => "check its spelling, or fetch it",
            };
            bail!("the repository has no commit `{name}`; {advice}");
        };
        let mut command = git(&root);
        command.args(["cat-file", "--batch", "--follow-symlinks"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut reader = command.spawn().context(NO_GIT)?;
        let replies = BufReader::new(reader.stdout.take().context(NO_GIT)?);
        Ok(Self { root, id, reader, replies })
    }

    /// Where a path of the user's is, or was, in the repository.
    pub fn place_of(&self, path: &Path) -> anyhow::Result<PathBuf> {
        let outside = |_| anyhow!("{} is outside the git repository {}", path.display(), self.root.display());
        Ok(real_path(path)?.strip_prefix(&self.root).map_err(outside)?.to_owned())
    }

    pub fn in_work_tree(&self, file: &Path) -> PathBuf {
        self.root.join(file)
    }

    pub fn files(&self) -> anyhow::Result<Vec<PathBuf>> {
        self.list(&["ls-tree", "-r", "-z", "--name-only", &self.id])
    }

    /// Its files that the work tree lacks, or may have otherwise.
    pub fn changed_files(&self) -> anyhow::Result<Vec<PathBuf>> {
        self.list(&["diff-index", "-z", "--name-only", "--no-renames", "--diff-filter=a", &self.id, "--"])
    }

    fn list(&self, arguments: &[&str]) -> anyhow::Result<Vec<PathBuf>> {
        let names = output(&self.root, arguments)?.map_err(|cause| anyhow!("git {} failed: {cause}", arguments[0]))?;
        Ok(names.split_terminator('\0').map(PathBuf::from).collect())
    }

    /// The outer error is git's, and the inner one the file's.
    pub fn read(&mut self, file: &Path) -> anyhow::Result<Result<String, String>> {
        let file = without_dots(file);
        let is_inside = file.is_relative() && file.iter().all(|part| part != OsStr::new(".."));
        let Some(name) = file.to_str().filter(|name| is_inside && !name.contains(['\n', '\r'])) else {
            return Ok(Err("it is no file of the repository".to_owned()));
        };
        let broken = || format!("git could not read {name}");
        writeln!(self.reader.stdin.as_ref().context(NO_GIT)?, "{}:{name}", self.id).with_context(broken)?;
        let mut header = String::new();
        self.replies.read_line(&mut header).with_context(broken)?;
        if header.ends_with(" missing\n") {
            return Ok(Err("git does not have it".to_owned()));
        }
        // Also what is no file, such as a link that leads outside, has a length and a body.
        let (what, length) = header.trim_end().rsplit_once(' ').with_context(broken)?;
        let length: u64 = length.parse().with_context(broken)?;
        let (mut body, mut bytes) = ((&mut self.replies).take(length + 1), Vec::new());
        if !what.ends_with(" blob") || length > MAX_FILE_BYTES {
            std::io::copy(&mut body, &mut std::io::sink()).with_context(broken)?;
            return Ok(Err(format!("it is no file of the repository, or has more than {MAX_FILE_BYTES} bytes")));
        }
        body.read_to_end(&mut bytes).with_context(broken)?;
        bytes.pop().filter(|_| bytes.len() as u64 == length).with_context(broken)?;
        Ok(decode_text(&bytes).map(|text| text.into_owned()))
    }
}

impl Drop for Commit {
    fn drop(&mut self) {
        _ = self.reader.kill();
        _ = self.reader.wait();
    }
}
