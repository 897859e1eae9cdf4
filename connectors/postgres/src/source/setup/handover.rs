//! Ends what a connector's earlier tasks still hold: the slot, snapshots and locks.
//!
//! A task's connections carry a name made of its connector's identity and a mark of its own. It
//! opens every connection that will change the slot or the publication, lists the other names of
//! its connector, proves that no successor has fenced it in the log, and only then ends them. So:
//!
//! - what it ends is older, since a successor connects only after it has fenced;
//! - a successor finds those connections and ends them, so whatever this task had decided to do
//!   before it was frozen fails when it wakes.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use lockgate_connector::{Error, Result, Tenure};
use lockgate_failpoints::failpoint;
use sha2::{Digest, Sha256};

use crate::connection::{APPLICATION_NAME, classify};
use crate::source::catalog::Catalog;

const PAUSE: Duration = Duration::from_millis(25);
const PATIENCE: Duration = Duration::from_secs(10);

/// The `application_name` of a new task's connections.
pub(in crate::source) fn task_name(owner: &str) -> String {
    let mark = RandomState::new().hash_one(owner);
    format!("{APPLICATION_NAME} {} {mark:016x}", hex::encode(&Sha256::digest(owner)[..12]))
}

pub(super) async fn end_predecessors(catalog: &Catalog, tenure: &dyn Tenure) -> Result<()> {
    let started = Instant::now();
    loop {
        let earlier = other_tasks(catalog).await?;
        tenure.prove().await?;
        failpoint!("tenure.prove.after");
        if earlier.is_empty() {
            return Ok(());
        }
        // It is repeated, since a process that cannot send its last words heeds only a second signal.
        let end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = ANY ($1)";
        loop {
            match catalog.session.execute(end, &[&earlier]).await.map_err(classify) {
                Ok(0) => break,
                Ok(_) if started.elapsed() < PATIENCE => tokio::time::sleep(PAUSE).await,
                Ok(_) => return Err(still_there(&earlier, "they have been told to end")),
                // As after a change of database.user. They may yet end by themselves.
                Err(Error::Fatal(refusal)) => return Err(still_there(&earlier, &refusal)),
                Err(outage) => return Err(outage),
            }
        }
    }
}

async fn other_tasks(catalog: &Catalog) -> Result<Vec<String>> {
    let own = &catalog.scope.connection.application_name;
    let connector = own.trim_end_matches(|letter| letter != ' ');
    let query = "SELECT DISTINCT to_json(application_name)::text FROM pg_stat_activity
                 WHERE starts_with(application_name, $1) AND application_name <> $2";
    catalog.documents(query, &[&connector, own]).await
}

fn still_there(names: &[String], why: &str) -> Error {
    Error::Transient(format!(
        "an earlier task of this connector is still connected, with application_name '{}': {why}",
        names.join("', '")
    ))
}
