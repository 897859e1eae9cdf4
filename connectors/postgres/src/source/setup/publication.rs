//! The publication: whether it carries what is used, and the statements that make it do so.
//!
//! What must hold: we never publish a table without a replica identity, since the server would
//! then refuse the application's updates and deletes. We take tables out only of a publication
//! that was made for this very slot, which its comment tells.

use std::collections::{HashMap, HashSet};

use lockgate_connector::Result;
use lockgate_schemas::Op;
use serde::Deserialize;

use super::survey::{Finding, Survey};
use crate::connection::{quote_identifier, quote_literal};
use crate::source::catalog::Catalog;
use crate::source::config::Autocreate;
use crate::source::keyset::join;
use crate::source::table_info::{ColumnInfo, TableInfo};

const MARK: &str = "Kept by Lockgate for replication slot ";

#[derive(Deserialize)]
pub(in crate::source) struct Publication {
    oid: u32,
    comment: Option<String>,
    owned: bool,
    all_tables: bool,
    via_root: bool,
    /// Whether inserts, updates, deletes and truncates are published.
    operations: [bool; 4],
    /// The tables that it names, by oid.
    listed: HashMap<u32, Listing>,
    /// The tables under whose names changes come, by oid.
    published: HashMap<u32, Published>,
}

#[derive(Deserialize)]
struct Listing {
    oid: u32,
    /// As SQL.
    name: String,
}

/// Postgres 14 has neither field.
#[derive(Deserialize)]
struct Published {
    attnames: Option<Vec<String>>,
    rowfilter: Option<String>,
}

impl Publication {
    pub async fn load(catalog: &Catalog) -> Result<Option<Self>> {
        let query = "
            SELECT json_build_object(
                'oid', p.oid::int8,
                'comment', obj_description(p.oid, 'pg_publication'),
                'owned', pg_has_role(p.pubowner, 'USAGE'),
                'all_tables', p.puballtables,
                'via_root', p.pubviaroot,
                'operations', ARRAY[p.pubinsert, p.pubupdate, p.pubdelete, p.pubtruncate],
                'listed', (
                    SELECT coalesce(json_object_agg(
                        r.prrelid, json_build_object('oid', r.oid::int8, 'name', r.prrelid::regclass)), '{}')
                    FROM pg_publication_rel r WHERE r.prpubid = p.oid),
                'published', (
                    SELECT coalesce(json_object_agg(c.oid, to_json(t)), '{}')
                    FROM pg_publication_tables t
                    JOIN pg_namespace n ON n.nspname = t.schemaname
                    JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = t.tablename
                    WHERE t.pubname = p.pubname))::text
            FROM pg_publication p WHERE p.pubname = $1";
        Ok(catalog.documents(query, &[&catalog.config().publication]).await?.pop())
    }

    pub fn carries_updates_or_deletes(&self) -> bool {
        self.operations[1] || self.operations[2]
    }

    /// Whether the stream has this column's values, or will once the table is added.
    pub fn streams(&self, catalog: &Catalog, table: &TableInfo, column: &ColumnInfo) -> bool {
        let names = self.published.get(&table.oid).and_then(|published| published.attnames.as_ref());
        catalog.can_stream(column) && names.is_none_or(|names| names.contains(&column.name))
    }

    /// Adds to `survey` what is wrong with it, and what we can mend ourselves.
    pub fn review(&self, catalog: &Catalog, survey: &mut Survey) {
        let config = catalog.config();
        let name = quote_identifier(&config.publication);
        let kept_for = self.comment.as_deref().and_then(|comment| comment.strip_prefix(MARK));
        let may_change = self.owned && !self.all_tables && config.autocreate != Autocreate::Disabled;
        let is_ours = may_change && kept_for == Some(&config.slot);
        let may_add = is_ours || (may_change && kept_for.is_none() && config.autocreate == Autocreate::Filtered);

        let operations =
            [(Op::Create, "insert"), (Op::Update, "update"), (Op::Delete, "delete"), (Op::Truncate, "truncate")];
        let has_contracts = !catalog.scope.needs.tables.is_empty();
        let is_needed = |op| has_contracts || !config.common.skipped.contains(op);
        let lacking = operations.iter().zip(self.operations).filter(|((op, _), has)| !has && is_needed(op));
        let (words, codes): (Vec<_>, Vec<_>) = lacking.map(|((op, word), _)| (*word, op.code())).unzip();
        if !words.is_empty() {
            let other_way = match has_contracts {
                true => "since contracts need every operation".to_owned(),
                false => format!("or add {} to skipped.operations", codes.join(",")),
            };
            survey.faults.push(format!(
                "publication {name} does not publish {}; run ALTER PUBLICATION {name} SET (publish = 'insert, update, \
                 delete, truncate'), {other_way}",
                join(words),
            ));
        }
        let has_partitions = survey.tables.iter().any(|found| found.table.partitioned || found.table.partition);
        if self.via_root != config.via_root && has_partitions {
            let statement = format!("ALTER PUBLICATION {name} SET (publish_via_partition_root = {})", config.via_root);
            let lacks = |found: &Finding| !self.published.contains_key(&found.table.oid);
            if is_ours {
                survey.repairs.push(statement);
            } else if survey
                .tables
                .iter()
                .any(|found| (found.table.partitioned || found.table.partition) && lacks(found))
            {
                survey.faults.push(format!(
                    "publication {name} and the config disagree on partitions; set publish.via.partition.root={}, or \
                     run {statement}",
                    self.via_root
                ));
            }
        }
        if is_ours {
            let wanted = survey.tables.iter().filter(|found| found.publishable);
            let wanted: HashSet<u32> = wanted.map(|found| found.table.oid).collect();
            let surplus = self.listed.iter().filter(|(oid, _)| !wanted.contains(oid));
            survey
                .repairs
                .extend(surplus.map(|(_, table)| format!("ALTER PUBLICATION {name} DROP TABLE ONLY {}", table.name)));
        }
        for found in &mut survey.tables {
            let (table, add) =
                (&found.table, format!("ALTER PUBLICATION {name} ADD TABLE ONLY {}", found.table.sql_name()));
            let fault = match (self.published.get(&table.oid), kept_for) {
                (Some(published), _) => {
                    found.listing = Some(self.listed.get(&table.oid).map_or(self.oid, |listing| listing.oid));
                    published.fault(&name, table)
                }
                (None, _) if may_add && table.owned => {
                    let is_due = found.is_sound() && !self.listed.contains_key(&table.oid);
                    survey.repairs.extend(is_due.then_some(add));
                    None
                }
                (None, Some(slot)) if slot != config.slot => Some(format!(
                    "publication {name} lacks {table}, and is kept for slot \"{slot}\"; choose another publication.name"
                )),
                (None, _) => Some(format!("publication {name} lacks {table}; as the table's owner, run {add}")),
            };
            found.stream_faults.extend(fault);
        }
    }
}

impl Published {
    fn fault(&self, publication: &str, table: &TableInfo) -> Option<String> {
        let is_left_out =
            |column: &&ColumnInfo| self.attnames.as_ref().is_some_and(|names| !names.contains(&column.name));
        let left_out = join(
            table.used_columns().filter(|column| !column.generated).filter(is_left_out).map(|column| &column.name),
        );
        let (what, other_way) = match &self.rowfilter {
            Some(filter) => (format!("only the rows where {filter}"), ""),
            None if left_out.is_empty() => return None,
            None => (format!("no values of {left_out}"), ", or put those columns in column.exclude.list"),
        };
        let table_name = table.sql_name();
        Some(format!(
            "publication {publication} sends {what} for {table}; in one transaction run ALTER PUBLICATION \
             {publication} DROP TABLE ONLY {table_name}; ALTER PUBLICATION {publication} ADD TABLE ONLY \
             {table_name}{other_way}"
        ))
    }
}

#[derive(Deserialize)]
struct Rights {
    superuser: bool,
    may_create: bool,
    /// Tables of the whole database that have no replica identity.
    unidentified: Vec<String>,
}

/// Adds to `survey` the statement that makes the publication, or why we may not run it.
pub(super) async fn plan_creation(catalog: &Catalog, survey: &mut Survey) -> Result<()> {
    let query = "
        SELECT json_build_object(
            'superuser', current_setting('is_superuser')::bool OR EXISTS (
                SELECT FROM pg_roles WHERE rolname = 'rds_superuser' AND pg_has_role(oid, 'MEMBER')),
            'may_create', has_database_privilege(current_database(), 'CREATE'),
            'unidentified', ARRAY(
                SELECT c.oid::regclass FROM pg_class c
                WHERE c.relkind = 'r' AND c.relpersistence = 'p' AND c.oid >= 16384 AND c.relreplident <> 'f'
                    AND NOT EXISTS (
                        SELECT FROM pg_index i WHERE i.indrelid = c.oid AND i.indimmediate AND CASE c.relreplident
                            WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END)
                LIMIT 10))::text";
    let rights: Rights = catalog.document(query, &[]).await?;
    let config = catalog.config();
    let name = quote_identifier(&config.publication);
    let all_tables = config.autocreate == Autocreate::AllTables;
    let tables = match join(survey.tables.iter().map(|found| format!("ONLY {}", found.table.sql_name()))) {
        _ if all_tables => " FOR ALL TABLES".to_owned(),
        tables if tables.is_empty() => tables,
        tables => format!(" FOR TABLE {tables}"),
    };
    let generated = if catalog.version >= 18 { ", publish_generated_columns = stored" } else { "" };
    let create =
        format!("CREATE PUBLICATION {name}{tables} WITH (publish_via_partition_root = {}{generated})", config.via_root);
    let obstacle = match survey.tables.iter().find(|found| !found.table.owned) {
        _ if config.autocreate == Autocreate::Disabled => Some("publication.autocreate.mode is disabled".to_owned()),
        _ if all_tables && !rights.superuser => Some("only a superuser may publish all tables".to_owned()),
        Some(found) if !all_tables => Some(format!("the connector's role does not own {}", found.table)),
        _ if !rights.may_create => Some("the connector's role lacks CREATE on the database".to_owned()),
        _ => None,
    };
    if all_tables && !rights.unidentified.is_empty() {
        survey.faults.push(format!(
            "publishing all tables would make updates and deletes fail on {}, for want of a replica identity; remove \
             publication.autocreate.mode, so that only the captured tables are published",
            join(rights.unidentified)
        ));
    } else if let Some(obstacle) = obstacle {
        survey
            .faults
            .push(format!("publication {name} is missing, and {obstacle}; as the tables' owner, run {create}"));
    } else {
        let mark = quote_literal(&format!("{MARK}{}", config.slot));
        survey.repairs.push(format!("{create}; COMMENT ON PUBLICATION {name} IS {mark}"));
    }
    Ok(())
}
