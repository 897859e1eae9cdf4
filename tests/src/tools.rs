//! Where `./dev` puts programs, and how to run one to its end.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::Value;

use crate::process::read_text;
use crate::{Process, free_port, scratch_folder};

pub(crate) fn is_root() -> bool {
    // SAFETY: takes no arguments and cannot fail.
    unsafe { libc::geteuid() == 0 }
}

/// The same rule as in `./dev`.
pub(crate) fn cache() -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    variable("LOCKGATE_CACHE").unwrap_or_else(|| {
        let home = || env::home_dir().expect("a home folder").join(".cache");
        if is_root() { "/var/cache".into() } else { variable("XDG_CACHE_HOME").unwrap_or_else(home) }.join("lockgate")
    })
}

pub(crate) fn installed(path: &str) -> PathBuf {
    let path = cache().join(path);
    assert!(path.exists(), "{} is missing: run ./dev setup", path.display());
    path
}

/// A Java class path of folders that `./dev` has filled, such as `kafka`.
pub fn class_path(folders: &[&str]) -> String {
    folders.iter().map(|name| format!("{}/*", installed(name).display())).collect::<Vec<_>>().join(":")
}

/// The top of the source tree.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate lies in the workspace")
}

/// The binary that was built with the same profile as this program.
pub fn lockgate_binary() -> PathBuf {
    let this = env::current_exe().expect("this program's path");
    let found = this.ancestors().skip(1).take(2).map(|folder| folder.join("lockgate")).find(|path| path.is_file());
    found.expect("the lockgate binary is not built: use ./dev, or run cargo build first")
}

/// The `lockgate` command, with none of the caller's settings for it. Pass it to [`run`].
pub fn lockgate() -> Command {
    worker_command(&lockgate_binary())
}

pub(crate) fn worker_command(binary: &Path) -> Command {
    let mut command = Command::new(binary);
    for setting in ["URL", "TOKEN", "USER_INFO", "CA_CERT", "CLIENT_CERT", "ALLOW"] {
        command.env_remove(format!("LOCKGATE_{setting}"));
    }
    keep_from_clouds(&mut command);
    command.env("NO_COLOR", "1");
    command
}

/// No test may find the caller's credentials, or reach a cloud or a metadata service, whatever its config leaves out.
fn keep_from_clouds(command: &mut Command) {
    static NOWHERE: LazyLock<String> = LazyLock::new(|| format!("http://127.0.0.1:{}", free_port()));
    for (name, _) in env::vars_os() {
        if ["AWS_", "AZURE_", "IDENTITY_", "IMDS_", "MSI_"].iter().any(|it| name.to_string_lossy().starts_with(it)) {
            command.env_remove(name);
        }
    }
    command.envs([
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ENDPOINT_URL", &NOWHERE),
        ("AWS_ACCESS_KEY_ID", "ambient"),
        ("AWS_SECRET_ACCESS_KEY", "ambient"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        // Azure's SDK asks there for a managed identity, in place of the metadata service.
        ("IDENTITY_ENDPOINT", &NOWHERE),
        ("IDENTITY_HEADER", "ambient"),
        ("NO_PROXY", "127.0.0.1"),
    ]);
}

/// Python with `tests/confluent/requirements.txt` installed, in the top of the source tree. Pass it to [`run`].
pub fn python() -> Command {
    let mut command = Command::new(installed("venv/bin/python"));
    command.current_dir(repository()).env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

/// The same with Playwright, for the tests in `tests/browser`.
pub fn browser_python() -> Command {
    let mut command = Command::new(installed("playwright/bin/python"));
    command.current_dir(repository()).env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

/// One of the programs in `tests/validators.txt`. Pass it to [`run`].
pub fn validator(name: &str) -> Command {
    Command::new(installed("validators/bin").join(name))
}

/// `stem` and a number that this process gives out once: a valid name for a role, slot, topic or contract.
pub fn unique(stem: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{stem}_{:04}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Reads a connector's option from the command line.
pub fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Standard output, given that the command succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "the command ended with {}:\n{}{}", self.status, self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json_lines(self) -> Vec<Value> {
        let parse = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
        self.success().lines().map(parse).collect()
    }
}

/// Runs a command to its end.
pub async fn run(command: Command) -> Output {
    let folder = scratch_folder();
    let (stdout, stderr) = (folder.path().join("stdout"), folder.path().join("stderr"));
    let name = command.get_program().display().to_string();
    let status = Process::spawn_with_stdout(&name, command, &stdout, &stderr, libc::SIGKILL).wait().await;
    Output { status, stdout: read_text(&stdout), stderr: read_text(&stderr) }
}

/// Runs a long program that has time limits of its own. Gives whether it passed, and all that it printed.
pub fn run_unhurried(command: &mut Command) -> (bool, String) {
    let output = command.output().expect("it starts");
    (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}
