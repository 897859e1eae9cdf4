//! A connection to the target: how it is set up, and how it ends those of earlier tasks.

use lockgate_connector::{Error, Result, SinkContext};
use sha2::{Digest, Sha256};
use tokio::time::timeout;

use super::jdbc_url::Target;
use crate::connection::{APPLICATION_NAME, CONNECT_TIMEOUT, Session, SilenceWatch, classify};

/// A task that is cut off inside a transaction, and has no successor to end it, must not hold its locks
/// for ever; each statement must see what other tasks have committed; compiling costs more than any of
/// our statements; money has the database's own scale; and a commit has to be durable.
const SETUP: &str = "SET idle_in_transaction_session_timeout = '2min'; \
    SET default_transaction_isolation = 'read committed'; SET jit = off; SET lc_monetary TO DEFAULT; \
    SELECT set_config('synchronous_commit', 'local', false) WHERE current_setting('synchronous_commit') = 'off'";

/// With `task`, it first ends the sessions that could hold that task's partitions.
pub async fn open(target: &Target, task: Option<&SinkContext>) -> Result<(Session, SilenceWatch)> {
    let session = target.settings.session().await?;
    let set_up = async {
        session.batch_execute(SETUP).await.map_err(classify)?;
        // Before the URL's `role`, which may not signal the sessions of the user.
        if let Some(task) = task.filter(|_| !lockgate_failpoints::fencing_is_off()) {
            end_predecessors(&session, task).await?;
        }
        for (name, value) in &target.session_settings {
            let set = session.execute("SELECT set_config($1, $2, false)", &[name, value]).await;
            set.map_err(|error| classify(error).context(format_args!("cannot set {name} as connection.url asks")))?;
        }
        session.query_one("SELECT pg_backend_pid()", &[]).await.map_err(classify)
    };
    let backend = timeout(CONNECT_TIMEOUT, set_up).await.map_err(|_| target.settings.silent())??.get(0);
    Ok((session, SilenceWatch::new(&target.settings, Some(backend))))
}

/// It is the epoch that fences them. But one that is frozen inside a transaction would keep its locks.
async fn end_predecessors(session: &Session, task: &SinkContext) -> Result<()> {
    let digest = Sha256::new().chain_update(&task.log_id).chain_update("\0").chain_update(&task.connector).finalize();
    let family = format!("{APPLICATION_NAME} sink {} ", hex::encode(&digest[..12]));
    let (own, siblings) = (format!("{family}{}", task.share), format!("%/{}", task.share.count));
    session.execute("SELECT set_config('application_name', $1, false)", &[&own]).await.map_err(classify)?;
    let end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
        WHERE datname = current_database() AND usename = session_user AND pid <> pg_backend_pid() \
            AND starts_with(application_name, $1) AND (application_name = $2 OR application_name NOT LIKE $3)";
    match session.execute(end, &[&family, &own, &siblings]).await.map_err(classify) {
        Err(Error::Fatal(cause)) => {
            tracing::warn!("cannot end the sessions of earlier tasks, so this one may have to wait for them: {cause}");
            Ok(())
        }
        other => other.map(drop),
    }
}
