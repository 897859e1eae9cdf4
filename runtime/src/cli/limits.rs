//! Lifts the limits that a worker with hundreds of tasks would meet.

use tokio::runtime::{Builder, Runtime};

/// In an outage each waiting call to the log holds one, and the leader takes such calls from every task.
const BLOCKING_THREADS: usize = 8192;

pub fn runtime() -> std::io::Result<Runtime> {
    allow_more_open_files();
    Builder::new_multi_thread().enable_all().max_blocking_threads(BLOCKING_THREADS).build()
}

/// A Kafka client takes about three for each broker, and the usual soft limit is 1,024.
fn allow_more_open_files() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls touch only the value that they are given. If they fail, the limit stays.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}
