//! Child processes and folders that never outlive this process, however it ends.
//!
//! The kernel signals a child when the *thread* that spawned it ends, so one thread that never ends
//! spawns them all. Folders are removed by a janitor process, which waits for the end of a pipe that
//! this process and every child hold open.

use std::fs::{self, File, Permissions};
use std::io::{self, PipeWriter};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, Mutex, mpsc};
use std::time::Duration;

use tempfile::TempDir;

use crate::eventually;

struct Scratch {
    root: PathBuf,
    in_use: PipeWriter,
    _janitor: Child,
}

static SCRATCH: LazyLock<Scratch> = LazyLock::new(|| {
    let (ended, in_use) = io::pipe().expect("a pipe");
    let root = TempDir::with_prefix("lockgate-").expect("a temporary folder").keep();
    // Under root, Postgres runs as another user, who must reach its own folder in here.
    fs::set_permissions(&root, Permissions::from_mode(0o711)).expect("the folder is ours");
    let janitor = Command::new("sh")
        .args(["-c", r#"trap '' HUP INT TERM; read -r _; rm -rf -- "$0""#])
        .arg(&root)
        .stdin(ended)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .expect("sh starts");
    Scratch { root, in_use, _janitor: janitor }
});

/// A new, empty folder.
pub fn scratch_folder() -> TempDir {
    let private = Permissions::from_mode(0o700);
    tempfile::Builder::new().prefix("").permissions(private).tempdir_in(&SCRATCH.root).expect("a temporary folder")
}

/// A loopback port that stays ours while its server is down, for as long as this process lives.
///
/// It lies below the range that outgoing connections take theirs from. Holding the UDP port of the
/// same number tells other test processes that it is taken.
pub fn free_port() -> u16 {
    static CLAIMS: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    let ports = (20_000..32_000).cycle().skip(std::process::id() as usize * 97 % 12_000).take(12_000);
    for port in ports {
        let address = (Ipv4Addr::LOCALHOST, port);
        if let Ok(claim) = UdpSocket::bind(address)
            && is_unused(port)
        {
            CLAIMS.lock().unwrap().push(claim);
            return port;
        }
    }
    panic!("no free port on loopback");
}

fn is_unused(port: u16) -> bool {
    // Between fork and exec a child holds a copy of every socket, so the probe must not overlap a spawn.
    on_spawning_thread(move || TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
}

fn on_spawning_thread<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> T {
    type Job = Box<dyn FnOnce() + Send>;
    static JOBS: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
        let (sender, jobs) = mpsc::channel::<Job>();
        std::thread::spawn(move || jobs.into_iter().for_each(|job| job()));
        sender
    });
    let (sender, result) = mpsc::channel();
    JOBS.send(Box::new(move || drop(sender.send(job())))).expect("the spawning thread never ends");
    result.recv().expect("the spawning thread never ends")
}

/// A child that is ended when this is dropped. If that is during a panic, the end of its log is printed.
pub struct Process {
    child: Mutex<Child>,
    name: String,
    log: PathBuf,
    last_signal: i32,
}

impl Process {
    /// Appends all that the command prints to `log`. `last_signal` must end it and its own children.
    pub fn spawn(name: &str, command: Command, log: &Path, last_signal: i32) -> Process {
        Process::spawn_with_stdout(name, command, log, log, last_signal)
    }

    pub(crate) fn spawn_with_stdout(
        name: &str,
        mut command: Command,
        stdout: &Path,
        log: &Path,
        last_signal: i32,
    ) -> Process {
        let append = |path| File::options().create(true).append(true).open(path).expect("a log file");
        command.stdin(Stdio::null()).stdout(append(stdout)).stderr(append(log));
        let (parent, in_use) = (std::process::id(), SCRATCH.in_use.as_raw_fd());
        // SAFETY: the closure makes only system calls, which is all that may happen between fork and exec.
        unsafe {
            command.pre_exec(move || {
                let tied = libc::prctl(libc::PR_SET_PDEATHSIG, last_signal) == 0
                    && libc::getppid() as u32 == parent
                    && libc::fcntl(in_use, libc::F_SETFD, 0) == 0;
                if tied { Ok(()) } else { Err(io::Error::last_os_error()) }
            });
        }
        let program = command.get_program().display().to_string();
        let child = on_spawning_thread(move || command.spawn());
        let child = child.unwrap_or_else(|error| panic!("cannot start {program}: {error}"));
        Process { child: Mutex::new(child), name: name.to_owned(), log: log.to_owned(), last_signal }
    }

    pub fn id(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().expect("the process is our child")
    }

    pub fn assert_running(&self) {
        if let Some(status) = self.exit_status() {
            panic!("{} ended with {status}:\n{}", self.name, self.end_of_log());
        }
    }

    pub fn signal(&self, signal: i32) {
        let mut child = self.child.lock().unwrap();
        if let Ok(None) = child.try_wait() {
            // SAFETY: no memory is involved, and until it is reaped the id can only be our child's.
            unsafe { libc::kill(child.id() as i32, signal) };
        }
    }

    /// From now on it cannot write to any file beyond this many bytes, and gets SIGXFSZ if it tries.
    pub fn limit_file_size(&self, bytes: Option<u64>) {
        let mut child = self.child.lock().unwrap();
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        if let Ok(None) = child.try_wait() {
            // SAFETY: both calls use only the variable that they are given, and the id is our child's.
            unsafe {
                libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit);
                limit.rlim_cur = bytes.unwrap_or(limit.rlim_cur);
                libc::prlimit(child.id() as i32, libc::RLIMIT_FSIZE, &limit, std::ptr::null_mut());
            }
        }
    }

    pub async fn wait(&self) -> ExitStatus {
        eventually(&format!("{} to end", self.name), async || self.exit_status()).await
    }

    pub async fn stop(&self, signal: i32) -> ExitStatus {
        self.signal(signal);
        self.wait().await
    }

    /// What this and earlier processes wrote to the log file.
    pub fn log(&self) -> String {
        read_text(&self.log)
    }

    fn end_of_log(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(60)..].join("\n")
    }

    /// User and system time of all its threads so far.
    pub fn cpu_time(&self) -> Duration {
        let mut clock = 0;
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: both calls write only to the variables that they are given.
        let read = unsafe {
            libc::clock_getcpuclockid(self.id() as i32, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
        };
        assert!(read, "{} is not running", self.name);
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }

    /// The most resident memory that it has held, in bytes.
    pub fn peak_memory(&self) -> u64 {
        self.status("VmHWM") * 1024
    }

    /// A number from `/proc/<pid>/status`.
    pub fn status(&self, field: &str) -> u64 {
        let status = read_text(Path::new(&format!("/proc/{}/status", self.id())));
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.and_then(|value| value.split_whitespace().next()?.parse().ok()).expect("a running process")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // A stopped process would sit on any signal but SIGKILL.
        self.signal(libc::SIGCONT);
        self.signal(self.last_signal);
        let _ = self.child.get_mut().unwrap().wait();
        if std::thread::panicking() {
            eprintln!("---- the log of {} ends:\n{}\n----", self.name, self.end_of_log());
        }
    }
}

pub(crate) fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
