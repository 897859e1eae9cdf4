//! Runs `heartbeat.action.query`, on a connection of its own that has the role's search path.

use std::sync::Arc;
use std::time::Duration;

use lockgate_connector::Result;

use super::scope::Scope;
use crate::connection::classify;

/// A failure must not flood the log.
const LEAST_PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

/// A failure does not stop the source, whose position advances without the query.
pub(super) async fn act(scope: Arc<Scope>, query: String, interval: Duration) {
    loop {
        if let Err(error) = repeat(&scope, &query, interval).await {
            tracing::warn!("heartbeat.action.query failed, and will be tried again: {error}");
        }
        tokio::time::sleep(interval.max(LEAST_PAUSE_AFTER_FAILURE)).await;
    }
}

async fn repeat(scope: &Scope, query: &str, interval: Duration) -> Result<()> {
    let session = scope.connection.session().await?;
    loop {
        session.batch_execute(query).await.map_err(classify)?;
        tokio::time::sleep(interval).await;
    }
}
