//! The worker's say in which files its connectors use.

use std::path::{self, PathBuf};

use lockgate_connector::{AllowedPaths, Files, Kind, OptionSpec, Options};

const READABLE: &str = "files.readable.paths";
const WRITABLE: &str = "files.writable.paths";
/// They show the memory and the environment of processes as ordinary files.
const SYSTEM: [&str; 2] = ["/proc", "/sys"];

pub(super) const OPTIONS: &[OptionSpec] = &[
    OptionSpec::new(READABLE, Kind::List, "The folders and files that connectors such as the file source may read."),
    OptionSpec::new(WRITABLE, Kind::List, "The folders and files that connectors such as the file sink may write."),
];

pub(super) fn read(worker: &Options) -> Files {
    let reserved: Vec<_> =
        SYSTEM.map(PathBuf::from).into_iter().chain(path::absolute(worker.text("data.dir"))).collect();
    let allowed = |setting| {
        let paths: Vec<_> = worker.list(setting).into_iter().map(PathBuf::from).collect();
        if paths.iter().any(|path| path.is_relative()) {
            worker.reject(setting, "must list absolute paths");
        }
        AllowedPaths::new(&format!("the worker's {setting}"), paths).except(reserved.clone())
    };
    Files { readable: allowed(READABLE), writable: allowed(WRITABLE) }
}
