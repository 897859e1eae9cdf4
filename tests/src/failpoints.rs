//! Arms the failpoints of running workers.

use std::fs;

use tempfile::TempDir;

use crate::{eventually, scratch_folder};

/// Every failpoint in the worker.
pub const POINTS: &[&str] = &[
    "offset.read.after",
    "tenure.prove.after",
    "slot.drop.before",
    "slot.create.before",
    "slot.create.after",
    "snapshot.begin.after",
    "snapshot.finish.before",
    "stream.start.before",
    "log.append.before",
    "log.commit.before",
    "log.commit.after",
    "slot.confirm.before",
    "slot.confirm.after",
    "sink.write.before",
    "sink.send.before",
    "sink.commit.before",
    "sink.write.after",
    "group.commit.before",
    "group.commit.after",
    "term.begin.before",
    "term.begin.after",
    "placement.write.before",
    "placement.write.after",
    "config.write.before",
    "config.write.after",
    "state.write.before",
    "state.write.after",
    "schema.register.before",
    "schema.register.after",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trip {
    Kill,
    /// Until the process gets SIGCONT.
    Freeze,
}

/// Of the workers that were started with its [`Failpoints::env`], the first to reach an armed point trips it.
pub struct Failpoints(TempDir);

impl Default for Failpoints {
    fn default() -> Self {
        Self::new()
    }
}

impl Failpoints {
    pub fn new() -> Failpoints {
        Failpoints(scratch_folder())
    }

    pub fn env(&self) -> (&'static str, &str) {
        ("LOCKGATE_FAILPOINTS", self.0.path().to_str().expect("a path in UTF-8"))
    }

    /// It trips once, at a worker's `nth` pass from now.
    pub fn arm(&self, point: &str, trip: Trip, nth: u32) {
        assert!(POINTS.contains(&point), "there is no failpoint {point}");
        let (draft, action) = (self.0.path().join("draft"), if trip == Trip::Kill { "kill" } else { "freeze" });
        fs::write(&draft, format!("{action} {nth}")).expect("a file");
        fs::rename(draft, self.0.path().join(point)).expect("the file is ours");
    }

    /// False if it has tripped already.
    pub fn disarm(&self, point: &str) -> bool {
        fs::remove_file(self.0.path().join(point)).is_ok()
    }

    /// The id of a process that has tripped `point`; each is told once.
    pub fn take_tripped(&self, point: &str) -> Option<u32> {
        fs::read_dir(self.0.path()).expect("the folder").flatten().find_map(|file| {
            let process = file.file_name().to_str()?.strip_prefix(point)?.strip_prefix('@')?.parse().ok()?;
            fs::remove_file(file.path()).expect("the file is ours");
            Some(process)
        })
    }

    pub async fn wait_for(&self, point: &str) -> u32 {
        eventually(&format!("a worker to reach {point}"), async || self.take_tripped(point)).await
    }

    /// Tasks that start from now on do not fence their predecessors' writes.
    pub fn turn_fencing_off(&self) {
        fs::write(self.0.path().join("no-fencing"), "").expect("a file");
    }
}
