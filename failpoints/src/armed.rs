use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::{env, fs, process};

static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| env::var_os("LOCKGATE_FAILPOINTS").map(PathBuf::from));
/// Of each point, since it was armed.
static PASSES: Mutex<BTreeMap<&str, u32>> = Mutex::new(BTreeMap::new());

pub fn pass(name: &'static str) {
    let Some(folder) = &*FOLDER else { return };
    let order = fs::read_to_string(folder.join(name)).unwrap_or_default();
    let mut passes = PASSES.lock().unwrap_or_else(PoisonError::into_inner);
    let mut count = passes.remove(name).unwrap_or(0);
    let Some((action, nth)) = order.trim().split_once(' ') else { return };
    count += 1;
    if count < nth.parse().unwrap_or(1) {
        passes.insert(name, count);
    } else if fs::rename(folder.join(name), folder.join(format!("{name}@{}", process::id()))).is_ok() {
        // SAFETY: no memory is involved. Unlike `kill`, it acts before this thread takes another step.
        unsafe { libc::raise(if action == "freeze" { libc::SIGSTOP } else { libc::SIGKILL }) };
    }
}

/// Whether the folder has a file `no-fencing`, with which a test shows that it would notice a lack of fencing.
pub fn fencing_is_off() -> bool {
    FOLDER.as_ref().is_some_and(|folder| folder.join("no-fencing").exists())
}
