//! `when.consumers`: opens a queue's lane while the far side has consumers, and the queue has none of its own.

use std::time::Duration;

use lockgate_connector::{Demand, Error, Result};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::settings::Feed;
use crate::connection::Session;

const INTERVAL: Duration = Duration::from_millis(500);
const DEMAND_PATIENCE: Duration = Duration::from_secs(10);

/// Runs until it fails. A gate moves only when two looks in a row agree, since one can catch a link coming or going.
pub async fn keep(session: &Session, demand: &dyn Demand, gates: &[(Feed, watch::Sender<bool>)]) -> Result<()> {
    let mut seen = vec![false; gates.len()];
    loop {
        for ((feed, gate), seen) in gates.iter().zip(&mut seen) {
            let is_wanted = match timeout(DEMAND_PATIENCE, demand.has_consumers(&feed.topic)).await {
                // While the far side is down, the messages are best left where they are.
                Err(_) | Ok(Err(Error::Transient(_))) => false,
                Ok(answer) => answer?,
            };
            let open = is_wanted && !session.has_own_consumers(&feed.queue).await?;
            if std::mem::replace(seen, open) == open && *gate.borrow() != open {
                tracing::info!("queue {}: {} taking messages", feed.queue, if open { "now" } else { "no longer" });
                gate.send_replace(open);
            }
        }
        sleep(INTERVAL).await;
    }
}
