//! What the server and the role must allow, and the state of the slot.

use lockgate_connector::advice::{RESET_ADVICE, backfill_advice};
use lockgate_connector::{Error, Needs, Result};
use lockgate_schemas::Position;
use serde::Deserialize;

use super::failover;
use crate::connection::{quote_identifier, quote_literal};
use crate::source::catalog::Catalog;
use crate::source::config::Config;
use crate::source::offset::lsn_text;

#[derive(Deserialize)]
pub(super) struct Server {
    pub standby: bool,
    version: u32,
    wal_level: String,
    senders: u32,
    slots: u32,
    used_slots: u32,
    may_replicate: bool,
    /// The role that Amazon RDS grants in place of the attribute.
    has_rds_role: bool,
    synchronous_standbys: String,
    pub wal_end: u64,
    pub slot: Option<Slot>,
}

#[derive(Deserialize)]
pub(super) struct Slot {
    plugin: Option<String>,
    database: Option<String>,
    pub active_pid: Option<i32>,
    pub lost: bool,
    pub failover: bool,
    /// `None` while it is being made.
    pub confirmed: Option<u64>,
    pub retained: Option<String>,
    pub retained_bytes: Option<u64>,
}

impl Server {
    pub async fn load(catalog: &Catalog) -> Result<Self> {
        let query = "
            SELECT json_build_object(
                'standby', pg_is_in_recovery(),
                'version', current_setting('server_version_num')::int / 10000,
                'wal_level', current_setting('wal_level'),
                'senders', current_setting('max_wal_senders')::int,
                'slots', current_setting('max_replication_slots')::int,
                'used_slots', (SELECT count(*) FROM pg_replication_slots),
                'may_replicate', EXISTS (
                    SELECT FROM pg_roles WHERE rolname = current_user AND (rolsuper OR rolreplication)
                        OR rolname IN ('rds_replication', 'rds_superuser') AND pg_has_role(oid, 'MEMBER')),
                'has_rds_role', to_regrole('rds_replication') IS NOT NULL,
                'synchronous_standbys', current_setting('synchronous_standby_names'),
                'wal_end', (wal_end - '0/0')::int8,
                'slot', (
                    SELECT json_build_object(
                        'plugin', plugin, 'database', database, 'active_pid', active_pid,
                        'lost', wal_status IS NOT DISTINCT FROM 'lost',
                        'failover', (to_jsonb(slot) ->> 'failover')::bool IS TRUE,
                        'confirmed', (confirmed_flush_lsn - '0/0')::int8,
                        'retained', pg_size_pretty(wal_end - restart_lsn),
                        'retained_bytes', CASE WHEN restart_lsn IS NOT NULL THEN greatest(wal_end - restart_lsn, 0) END)
                    FROM pg_replication_slots slot WHERE slot_name = $1))::text
            FROM (SELECT CASE WHEN pg_is_in_recovery() THEN '0/0' ELSE pg_current_wal_insert_lsn() END) now (wal_end)";
        catalog.document(query, &[&catalog.config().slot]).await
    }

    pub fn faults(&self, config: &Config) -> Vec<String> {
        let mut faults = Vec::new();
        if self.standby {
            faults.push("the server is a standby; point database.hostname at the primary".to_owned());
        }
        if !config.streams() {
            return faults;
        }
        let (role, slot) = (quote_identifier(&config.connection.user), &config.slot);
        if self.wal_level != "logical" {
            faults.push(format!(
                "wal_level is \"{}\"; run ALTER SYSTEM SET wal_level = logical (on RDS, set rds.logical_replication \
                 = 1) and restart the server",
                self.wal_level
            ));
        }
        if self.senders == 0 {
            faults.push(
                "max_wal_senders is 0; run ALTER SYSTEM SET max_wal_senders = 10 and restart the server".to_owned(),
            );
        }
        if !self.may_replicate {
            faults.push(match self.has_rds_role {
                true => format!("role {role} may not replicate; run GRANT rds_replication TO {role}"),
                false => format!("role {role} may not replicate; run ALTER ROLE {role} REPLICATION"),
            });
        }
        if config.failover == Some(true) && self.version < failover::FIRST_VERSION {
            faults.push(format!(
                "slot.failover needs Postgres {}, and the server is Postgres {}; remove the option",
                failover::FIRST_VERSION,
                self.version
            ));
        }
        if could_wait_for_us(&self.synchronous_standbys) {
            faults.push(format!(
                "synchronous_standby_names is '{}', so commits could wait for this connector; name the real standbys \
                 there, or use the form ANY 1 (*)",
                self.synchronous_standbys
            ));
        }
        match &self.slot {
            None if self.used_slots >= self.slots => faults.push(format!(
                "all {} replication slots are taken; drop an unused one, or run ALTER SYSTEM SET \
                 max_replication_slots = {} and restart the server",
                self.slots,
                self.slots + 10
            )),
            Some(Slot { plugin, .. }) if plugin.as_deref() != Some("pgoutput") => faults.push(format!(
                "replication slot \"{slot}\" is not a pgoutput slot ({}); choose another slot.name",
                plugin.as_deref().unwrap_or("it is physical")
            )),
            Some(Slot { database: Some(database), .. }) if *database != config.connection.dbname => faults.push(
                format!("replication slot \"{slot}\" belongs to database \"{database}\"; choose another slot.name"),
            ),
            _ => {}
        }
        faults
    }

    /// Why the slot cannot go on from `position`, if it cannot.
    pub fn gap(&self, config: &Config, position: Position) -> Option<String> {
        let (name, stored) = (&config.slot, lsn_text(position.commit));
        match &self.slot {
            None => Some(format!("replication slot \"{name}\" is missing")),
            Some(slot) if slot.lost => Some(lost_slot(config)),
            Some(Slot { confirmed: Some(confirmed), .. }) if *confirmed > position.commit => Some(format!(
                "replication slot \"{name}\" is at {}, ahead of the stored offset {stored}",
                lsn_text(*confirmed)
            )),
            Some(_) if self.wal_end < position.commit => {
                Some(format!("the server's WAL ends before the stored offset {stored}, as after a restore"))
            }
            Some(_) => None,
        }
    }
}

/// A commit that waits for our confirmation never becomes visible, so we would never confirm it.
/// In a quorum the real standbys answer without us.
fn could_wait_for_us(standbys: &str) -> bool {
    let mut words = standbys.split([' ', ',', '(', ')', '"']).filter(|word| !word.is_empty()).peekable();
    !words.peek().is_some_and(|word| word.eq_ignore_ascii_case("any")) && words.any(|word| word == "*")
}

pub(super) fn drop_slot_statement(config: &Config) -> String {
    format!("SELECT pg_drop_replication_slot({})", quote_literal(&config.slot))
}

pub(super) fn lost_slot(config: &Config) -> String {
    format!(
        "replication slot \"{}\" is lost: the server has invalidated it (see max_slot_wal_keep_size), and {} removes it",
        config.slot,
        drop_slot_statement(config)
    )
}

/// Added to the cause of a gap that a promotion left.
pub(super) const PROMOTION_ADVICE: &str = "a slot outlives a promotion only from Postgres 17 on, as a failover slot \
    of which the standby has kept a copy (sync_replication_slots)";

pub(super) fn gap_error(cause: &str, needs: &Needs) -> Error {
    Error::Fatal(format!(
        "{cause}. Changes may have been missed.{} To take a new snapshot, set snapshot.mode=when_needed, or {RESET_ADVICE}",
        backfill_advice(needs)
    ))
}

#[cfg(test)]
mod tests {
    use super::could_wait_for_us;

    #[test]
    fn only_a_priority_list_that_matches_us_is_a_danger() {
        for standbys in ["*", "FIRST 1 (a, \"*\")", "2 (a,*)"] {
            assert!(could_wait_for_us(standbys), "{standbys}");
        }
        for standbys in ["", "a, lockgate", "ANY 1 (*)", "anything"] {
            assert!(!could_wait_for_us(standbys), "{standbys}");
        }
    }
}
