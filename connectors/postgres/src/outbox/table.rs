//! What the catalog says of the outbox, and whether it can serve as one.

use std::collections::HashMap;

use lockgate_connector::{Error, Result};
use lockgate_outbox::LEASES;
use tokio_postgres::Client;

use super::Outbox;
use crate::connection::{classify, quote_identifier, quote_literal};

const DDL: &str = "docs/outbox.md has the statements";
const INDEXED: &str = "(status, processed_brokers, failed_brokers, seq)";
const JSON: &[&str] = &["jsonb", "json"];
const TIME: &[&str] = &["timestamp with time zone"];

/// With the types that each may have, where that matters, and whether a null in it would hide or block an event.
const COLUMNS: &[(&str, &[&str], bool)] = &[
    ("id", &[], true),
    ("topic", &[], false),
    ("body", JSON, false),
    ("metadata", JSON, false),
    ("seq", &["bigint", "integer"], true),
    ("created_at", TIME, true),
    ("status", &["text"], true),
    ("attempts", &["integer", "bigint"], true),
    ("failed_reasons", &["text[]"], true),
    ("processed_brokers", &["text[]"], true),
    ("failed_brokers", &["text[]"], true),
    ("attempts_by_broker", &["jsonb"], true),
    ("sent_at", TIME, false),
];

const DESCRIBE: &str = "
    SELECT c.oid, c.relname::text, c.relnamespace::regnamespace::text,
        has_table_privilege(c.oid, 'SELECT') AND has_any_column_privilege(c.oid, 'UPDATE'),
        to_regclass(c.relnamespace::regnamespace || '.' || $2) IS NOT NULL,
        EXISTS (SELECT FROM pg_index i JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = 'id'
            WHERE i.indrelid = c.oid AND i.indisunique AND a.attnum = i.indkey[0]
                AND (i.indnkeyatts = 1 OR c.relkind = 'p')),
        EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisvalid AND indpred IS NULL
            AND strpos(pg_get_indexdef(indexrelid), $3) > 0),
        EXISTS (SELECT FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid
            WHERE t.tgrelid = c.oid AND t.tgenabled IN ('O', 'A') AND p.proname = 'lockgate_outbox_notify')
    FROM pg_class c WHERE c.oid = to_regclass($1) AND c.relkind IN ('r', 'p')";

const DESCRIBE_COLUMNS: &str = "SELECT attname::text, format_type(atttypid, atttypmod), attnotnull \
    FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped";

/// Its names and expressions are ready for SQL.
pub struct Table {
    pub name: String,
    pub leases: String,
    /// Of its row among the leases.
    pub lease_key: String,
    pub id_type: String,
    /// An event's key as text.
    pub key: String,
    /// What its trigger notifies, if it has one.
    pub channel: Option<String>,
    pub warnings: Vec<String>,
}

impl Table {
    pub(super) async fn find(client: &Client, outbox: &Outbox) -> Result<Self> {
        let wanted = outbox.table.splitn(2, '.').map(quote_identifier).collect::<Vec<_>>().join(".");
        let found = client.query_opt(DESCRIBE, &[&wanted, &LEASES, &INDEXED]).await.map_err(classify)?;
        let found = found.ok_or_else(|| Error::Fatal(format!("there is no such table; {DDL}")))?;
        let (oid, bare_name, schema): (u32, &str, &str) = (found.get(0), found.get(1), found.get(2));
        let [may_use, has_leases, has_unique_id, has_index, has_trigger] = [3, 4, 5, 6, 7].map(|at| found.get(at));
        let rows = client.query(DESCRIBE_COLUMNS, &[&oid]).await.map_err(classify)?;
        let columns: HashMap<&str, (&str, bool)> = rows.iter().map(|it| (it.get(0), (it.get(1), it.get(2)))).collect();

        let fault_of = |&(name, types, needs_value): &(&str, &[&str], bool)| match columns.get(name) {
            None => Some(format!("it lacks the column {name}")),
            Some((kind, _)) if !types.is_empty() && !types.contains(kind) => {
                Some(format!("{name} must be {}", types.join(" or ")))
            }
            Some((_, false)) if needs_value => Some(format!("{name} must be NOT NULL")),
            Some(_) => None,
        };
        let (key, path) = match &outbox.key[..] {
            [column, path @ ..] if !outbox.has_own_key || columns.contains_key(&**column) => (&**column, path),
            path => ("body", path),
        };
        // Looking into `json` fails on some valid texts, and one such row would fail every read.
        let key_types: &[&str] = if path.is_empty() { &[] } else { &["jsonb"] };
        let mut faults: Vec<_> = COLUMNS.iter().filter_map(fault_of).collect();
        faults.extend(fault_of(&(key, key_types, false)).map(|fault| format!("for key.field, {fault}")));
        let needs: [(bool, String); 3] = [
            (has_unique_id, "id must be its primary key".to_owned()),
            (has_leases, format!("its schema lacks the table {LEASES}")),
            (may_use, "the role needs SELECT and UPDATE on it".to_owned()),
        ];
        faults.extend(needs.into_iter().filter_map(|(holds, fault)| (!holds).then_some(fault)));
        if !faults.is_empty() {
            return Err(Error::Fatal(format!("{}; {DDL}", faults.join("; "))));
        }

        let name = format!("{schema}.{}", quote_identifier(bare_name));
        let warnings = [
            (has_index, format!("every read scans the outbox; run CREATE INDEX CONCURRENTLY ON {name} {INDEXED}")),
            (has_trigger, format!("the outbox has no trigger that announces events, so it is polled; {DDL}")),
        ];
        let steps: Vec<_> = path.iter().map(|step| quote_literal(step)).collect();
        Ok(Self {
            name,
            leases: format!("{schema}.{LEASES}"),
            lease_key: quote_literal(bare_name),
            id_type: columns["id"].0.to_owned(),
            key: match path {
                [] => format!("e.{}::text", quote_identifier(key)),
                _ => format!("(e.{} #>> ARRAY[{}])", quote_identifier(key), steps.join(", ")),
            },
            channel: has_trigger.then(|| format!("lockgate_outbox_{oid}")),
            warnings: warnings.into_iter().filter_map(|(holds, warning)| (!holds).then_some(warning)).collect(),
        })
    }
}
