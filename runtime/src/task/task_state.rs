//! What a connector's tasks store in the log. Each has a key of its own, so that none overwrites what another has
//! just stored on another worker, and reads those of all, since its partitions may have been another's.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_connector::Result;
use lockgate_log::Log;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::worker::store;

/// The start of the keys, which go on as `<connector>/<task>`.
#[derive(Clone, Copy)]
pub struct TaskState(&'static str);

pub const NOTES: TaskState = TaskState("readers/");
pub const MEMOS: TaskState = TaskState("memos/");
/// Marks each task of a source, beyond the first, that may have stored an offset.
pub const OFFSET_HOLDERS: TaskState = TaskState("offset-holders/");

impl TaskState {
    pub fn key(self, connector: &str, task: usize) -> String {
        format!("{}{connector}/{task}", self.0)
    }

    /// By task. A key with a further slash is of a connector whose name has one.
    pub async fn load<T: DeserializeOwned>(self, log: &dyn Log, connector: &str) -> Result<BTreeMap<usize, T>> {
        let entries = store::load(log, &format!("{}{connector}/", self.0)).await?;
        Ok(entries.into_iter().filter_map(|(task, value)| Some((task.parse().ok()?, value))).collect())
    }

    pub async fn tasks(self, log: &dyn Log, connector: &str) -> Result<Vec<usize>> {
        Ok(self.load::<IgnoredAny>(log, connector).await?.into_keys().collect())
    }

    pub async fn connectors(self, log: &dyn Log) -> Result<BTreeSet<String>> {
        Ok(self.load_all::<IgnoredAny>(log).await?.into_iter().map(|(connector, _)| connector).collect())
    }

    /// That of every task, with its connector's name.
    pub async fn load_all<T: DeserializeOwned>(self, log: &dyn Log) -> Result<Vec<(String, T)>> {
        let entries = store::load::<T>(log, self.0).await?.into_iter();
        Ok(entries.filter_map(|(key, value)| Some((key.rsplit_once('/')?.0.to_owned(), value))).collect())
    }
}
