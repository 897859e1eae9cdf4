//! Moves one connector.
//!
//! What must hold: it runs here only after it has stopped there and its last offsets are here, and
//! offsets that it has made here are never replaced by Connect's older ones. So it is first created
//! here, stopped and with a mark in its config. While it has the mark, Connect's offsets count, and
//! Connect may be resumed; once the mark is gone, neither is so. The mark holds the state to end in,
//! which Connect no longer shows after the stop.

use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use lockgate_connector::Config;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::peer::{PATIENCE, PAUSE, Peer, has_status};
use crate::cli::client::{items, text};
use crate::cli::connector_files::verb_for;
use crate::worker::IMPORT_MARK as MARK;

const STOPPED: &str = "STOPPED";
/// Connect may drop a task from the status before it has committed for the last time.
const SETTLING_TIME: Duration = Duration::from_secs(2);

/// Whose offsets count, and the state that the connector has or had on that side.
pub enum Standing {
    There(String),
    Here(String),
}

pub struct Handover<'a> {
    pub there: &'a Peer<'a>,
    pub here: &'a Peer<'a>,
    pub name: &'a str,
    pub is_source: bool,
    pub trusts_slot: bool,
}

fn state_in(status: &Value) -> &str {
    text(&status["connector"]["state"])
}

impl Handover<'_> {
    fn path(&self, last: &'static str) -> [&str; 3] {
        ["connectors", self.name, last]
    }

    async fn set_state(&self, peer: &Peer<'_>, state: &str) -> anyhow::Result<()> {
        peer.call(Method::PUT, &self.path(verb_for(state)), Value::Null).await.map(drop)
    }

    /// `None` if it is not here.
    async fn config_here(&self) -> anyhow::Result<Option<Value>> {
        self.here.find(&self.path("config")).await
    }

    pub async fn standing(&self) -> anyhow::Result<Standing> {
        let there = match state_in(&self.there.get(&self.path("status")).await?) {
            state @ ("PAUSED" | STOPPED) => state.to_owned(),
            _ => "RUNNING".to_owned(),
        };
        let Some(config) = self.config_here().await? else { return Ok(Standing::There(there)) };
        let here = state_in(&self.here.get(&self.path("status")).await?).to_owned();
        Ok(match config[MARK].as_str().filter(|_| here == STOPPED) {
            Some(before) if there == STOPPED => Standing::There(before.to_owned()),
            Some(_) => Standing::There(there),
            None if there == STOPPED && self.lacks_offsets_here().await? => bail!(
                "it has offsets in Kafka Connect, and a connector of this name is {here} here without any. Delete it \
                 here, and run the command again"
            ),
            None if there == STOPPED => Standing::Here(here),
            None => bail!(
                "it is {there} in Kafka Connect, and a connector of this name is {here} here. Stop it there if it has \
                 moved; otherwise delete it here"
            ),
        })
    }

    async fn lacks_offsets_here(&self) -> anyhow::Result<bool> {
        let here = self.here.get(&self.path("offsets")).await?;
        Ok(items(&here["offsets"]).is_empty() && !self.offsets_there().await?.is_empty())
    }

    pub fn note_on(&self, state: &str) -> Option<String> {
        let note = || format!("it is {state} here; PUT /connectors/{}/resume starts it", self.name);
        matches!(state, "PAUSED" | STOPPED).then(note)
    }

    pub async fn unmark(&self) -> anyhow::Result<()> {
        self.here.call(Method::PATCH, &self.path("config"), json!({MARK: null})).await.map(drop)
    }

    /// Gives what the operator should know.
    pub async fn carry_out(&self, mut config: Config, state: &str) -> anyhow::Result<Vec<String>> {
        config.insert(MARK.to_owned(), state.to_owned());
        if self.config_here().await?.is_some() {
            self.here.call(Method::PUT, &self.path("config"), json!(config)).await?;
        } else {
            let connector = json!({"name": self.name, "config": config, "initial_state": STOPPED});
            self.here.call(Method::POST, &["connectors"], connector).await?;
        }
        let unfinished = |error| anyhow!("{error:#}\nIt may be stopped on both sides; run the command again");
        let mut notes = match self.stop_and_carry_offsets().await {
            Ok(notes) => notes,
            Err(error) if self.undo(state).await.is_ok() => bail!("{error:#}\nIt stays {state} in Kafka Connect"),
            Err(error) => return Err(unfinished(error)),
        };
        self.unmark().await.map_err(unfinished)?;
        self.set_state(self.here, state).await.map_err(unfinished)?;
        notes.extend(self.note_on(state));
        Ok(notes)
    }

    async fn undo(&self, state: &str) -> anyhow::Result<()> {
        // Another run may have finished the move meanwhile.
        let is_marked = self.config_here().await?.is_some_and(|config| config[MARK].is_string());
        if !is_marked || state_in(&self.here.get(&self.path("status")).await?) != STOPPED {
            bail!("it was changed here meanwhile");
        }
        self.set_state(self.there, state).await?;
        // A sink's offsets are those of the consumer group that both sides share.
        if self.is_source {
            self.reset_offsets().await?;
        }
        self.here.call(Method::DELETE, &["connectors", self.name], Value::Null).await.map(drop)
    }

    async fn stop_and_carry_offsets(&self) -> anyhow::Result<Vec<String>> {
        let is_busy = |error: &anyhow::Error| has_status(error, StatusCode::SERVICE_UNAVAILABLE);
        // A source that runs on past a position that is lost could not be resumed after a stop.
        if self.is_source
            && let Err(error) = self.set_offsets(self.offsets_there().await?).await
            && !is_busy(&error)
        {
            return Err(error);
        }
        self.set_state(self.there, STOPPED).await?;
        let deadline = Instant::now() + PATIENCE;
        loop {
            let mut obstacle = anyhow!("it has not come to rest in Kafka Connect; does an operator resume it?");
            if let Some(offsets) = self.offsets_to_set().await? {
                let settled = tokio::time::sleep(SETTLING_TIME);
                match self.set_offsets(offsets.clone()).await {
                    Err(error) if is_busy(&error) => obstacle = error,
                    // Even a refusal counts only for the last offsets.
                    outcome => {
                        settled.await;
                        if self.offsets_at_rest().await? == Some(offsets) {
                            return outcome;
                        }
                    }
                }
            }
            if Instant::now() > deadline {
                return Err(obstacle);
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// A sink's must have settled before they are set, since that overwrites a late commit to the shared group.
    async fn offsets_to_set(&self) -> anyhow::Result<Option<Vec<Value>>> {
        let offsets = self.offsets_at_rest().await?;
        if self.is_source || offsets.is_none() {
            return Ok(offsets);
        }
        tokio::time::sleep(SETTLING_TIME).await;
        Ok(if self.offsets_at_rest().await? == offsets { offsets } else { None })
    }

    async fn offsets_at_rest(&self) -> anyhow::Result<Option<Vec<Value>>> {
        let status = self.there.get(&self.path("status")).await?;
        let is_at_rest = state_in(&status) == STOPPED && items(&status["tasks"]).is_empty();
        Ok(if is_at_rest { Some(self.offsets_there().await?) } else { None })
    }

    async fn offsets_there(&self) -> anyhow::Result<Vec<Value>> {
        let reply = self.there.get(&self.path("offsets")).await?;
        let Some(mut offsets) = reply["offsets"].as_array().cloned() else { bail!("Kafka Connect shows no offsets") };
        offsets.retain(|entry| entry["offset"].is_object());
        offsets.sort_by_cached_key(|entry| entry["partition"].to_string());
        Ok(offsets)
    }

    async fn reset_offsets(&self) -> anyhow::Result<()> {
        self.here.call(Method::DELETE, &self.path("offsets"), Value::Null).await.map(drop)
    }

    async fn set_offsets(&self, mut offsets: Vec<Value>) -> anyhow::Result<Vec<String>> {
        // An earlier connector of this name may have left some.
        if self.is_source || offsets.is_empty() {
            self.reset_offsets().await?;
        }
        if offsets.is_empty() {
            return Ok(vec!["it has stored no offsets, so it starts as a new one, as it would have there".to_owned()]);
        }
        if self.is_source && self.trusts_slot {
            offsets.iter_mut().for_each(|entry| entry["offset"]["trust_slot"] = json!(true));
        }
        let reply = self.here.call(Method::PATCH, &self.path("offsets"), json!({"offsets": offsets})).await?;
        Ok(items(&reply["notes"]).iter().map(|note| text(note).to_owned()).collect())
    }
}
