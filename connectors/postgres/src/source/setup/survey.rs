//! Compares the tables that are wanted with what can be read and streamed. Changes nothing.

use std::collections::HashMap;

use lockgate_connector::Result;
use lockgate_connector::advice::RESET_ADVICE;

use super::publication::{self, Publication};
use super::server::drop_slot_statement;
use crate::connection::quote_identifier;
use crate::source::catalog::Catalog;
use crate::source::keyset::join;
use crate::source::offset::MAX_TABLES;
use crate::source::shape::full_identity_statement;
use crate::source::table_info::{ColumnInfo, Identity, TableInfo, sql_name};

pub(in crate::source) struct Finding {
    pub table: TableInfo,
    /// The oid of what publishes it: its own row, or else the publication. `None` while nothing does.
    pub listing: Option<u32>,
    /// Publishing it would not break the application's writes.
    pub publishable: bool,
    /// Why its changes would be lost or wrong.
    pub stream_faults: Vec<String>,
    /// Why its rows cannot be read.
    pub read_faults: Vec<String>,
    /// Every transaction that wrote to it before it was published has ended.
    pub settled: bool,
}

impl Finding {
    pub fn faults(&self) -> impl Iterator<Item = &String> {
        self.stream_faults.iter().chain(&self.read_faults)
    }

    pub fn is_sound(&self) -> bool {
        self.faults().next().is_none()
    }
}

#[derive(Default)]
pub(in crate::source) struct Survey {
    pub tables: Vec<Finding>,
    /// Faults that concern every table.
    pub faults: Vec<String>,
    /// Things that were asked for and yield nothing.
    pub mistakes: Vec<String>,
    /// Those that do not stand in the way of a start.
    pub doubts: Vec<String>,
    /// Statements that bring the replica identities and the publication up to date.
    pub repairs: Vec<String>,
}

impl Survey {
    /// A publication can be made only while there is no slot: the slot's first changes would be
    /// decoded without it.
    pub(super) async fn take(catalog: &Catalog, has_slot: bool) -> Result<Self> {
        let config = catalog.config();
        let used = catalog.used_tables().await?;
        let publication = if config.streams() { Publication::load(catalog).await? } else { None };
        let mut survey = Self::default();
        survey.mistakes.extend(used.silent_roots.iter().map(|root| {
            format!(
                "table {root} is partitioned, and its changes come under its partitions' names; set \
                 publish.via.partition.root=true, or capture the partitions"
            )
        }));
        if used.tables.is_empty()
            && survey.mistakes.is_empty()
            && catalog.scope.needs.raw
            && config.tables.has_include_list()
        {
            survey.mistakes.push(format!(
                "table.include.list matches no table of database \"{}\"; each pattern must match a whole schema.table",
                config.connection.dbname
            ));
        }
        if let Some(signals) = &config.signals {
            let table = used.tables.iter().find(|table| signals.is(&table.namespace, &table.name));
            let missing = table.is_none_or(|table| table.columns.len() < 3).then(|| {
                format!(
                    "signal.data.collection names no table with the columns id, type and data; run CREATE TABLE {} (id \
                     text PRIMARY KEY, type text NOT NULL, data text)",
                    sql_name(&signals.namespace, &signals.name)
                )
            });
            survey.mistakes.extend(signals.fault(&catalog.scope.needs).or(missing));
        }
        if catalog.scope.needs.raw {
            survey.doubts =
                [config.special_columns.warnings(&used.tables), config.portions.warnings(&used.tables)].concat();
        } else if config.counts_transactions {
            survey.mistakes.push(
                "provide.transaction.metadata is for raw topics, and this source writes none; set contracts.raw=true, or remove it".to_owned(),
            );
        }
        if used.tables.len() > MAX_TABLES {
            survey.faults.push(format!(
                "{} tables are captured, and the limit is {MAX_TABLES}; narrow table.include.list",
                used.tables.len()
            ));
        }
        let mut topics: HashMap<String, Vec<String>> = HashMap::new();
        for table in &used.tables {
            topics.entry(table.topic.clone()).or_default().push(table.to_string());
        }
        let mut identities = Vec::new();
        for mut table in used.tables {
            let planned = if config.streams() { config.identities.plan(&mut table) } else { Ok(Vec::new()) };
            let mut found = examine(catalog, publication.as_ref(), table);
            match planned {
                // An identity under which the application's writes would fail is not set.
                Ok(statements) => identities.extend(statements.into_iter().filter(|_| found.publishable)),
                Err(fault) => found.stream_faults.push(fault),
            }
            if let Some(rivals) = topics.get(&found.table.topic).filter(|rivals| rivals.len() > 1) {
                let (rivals, topic) = (rivals.join(" and "), &found.table.topic);
                found.stream_faults.push(format!("{rivals} would share topic {topic}; exclude or rename one"));
            }
            survey.tables.push(found);
        }
        match publication {
            Some(publication) => publication.review(catalog, &mut survey),
            None if !config.streams() => {}
            None if has_slot => survey.faults.push(format!(
                "publication {} is missing, and slot \"{}\" cannot use one that is made after it; correct \
                 publication.name, or choose another slot.name, or, if nothing else uses the slot, run {}. A connector \
                 that has run before then needs a new snapshot: {RESET_ADVICE}",
                quote_identifier(&config.publication),
                config.slot,
                drop_slot_statement(config),
            )),
            None => publication::plan_creation(catalog, &mut survey).await?,
        }
        if !identities.is_empty() {
            // As one transaction, so that no table is published without its identity.
            survey.repairs = vec![[identities, survey.repairs].concat().join("; ")];
        }
        Ok(survey)
    }

    /// Everything that stands in the way of a first start.
    pub(super) fn all_faults(&self) -> impl Iterator<Item = &String> {
        self.faults.iter().chain(&self.mistakes).chain(self.tables.iter().flat_map(Finding::faults))
    }
}

/// What is wrong with the table itself. Without a publication, it assumes one such as we would make.
pub(in crate::source) fn examine(catalog: &Catalog, publication: Option<&Publication>, table: TableInfo) -> Finding {
    let streams = catalog.config().streams();
    let is_streamed = |column: &ColumnInfo| match publication {
        Some(publication) => publication.streams(catalog, &table, column),
        None => catalog.can_stream(column),
    };
    let mut stream_faults = Vec::new();
    if streams && !(table.logged && table.leaves.iter().all(|leaf| leaf.logged)) {
        stream_faults.push(format!(
            "{table} is unlogged, or has an unlogged or foreign partition, so the WAL lacks its changes; run ALTER \
             TABLE {} SET LOGGED, or put it in table.exclude.list",
            table.leaves.iter().find(|leaf| !leaf.logged).map_or_else(|| table.sql_name(), |leaf| leaf.name.clone())
        ));
    }
    let needs_identity = streams && publication.is_none_or(Publication::carries_updates_or_deletes);
    if needs_identity {
        stream_faults.extend(identity_fault(catalog, &table, &is_streamed));
    }
    let publishable = stream_faults.is_empty();
    if needs_identity
        && let (Some(primary), Some(identity)) = (table.primary_key(), table.identity_index())
        && !primary.numbers.iter().all(|number| identity.numbers.contains(number))
    {
        stream_faults.push(format!(
            "the replica identity of {table} lacks its primary key, so a delete would have no key; run ALTER TABLE {} \
             REPLICA IDENTITY DEFAULT",
            table.sql_name()
        ));
    }
    for column in table.row_key().iter().flat_map(|key| table.columns_of(key)) {
        if !column.shown {
            stream_faults.push(format!(
                "the column lists leave out {}, which is in the key of {table}; mend column.include.list or \
                 column.exclude.list",
                column.name
            ));
        }
    }
    let is_lost = |column: &&ColumnInfo| {
        column.generated
            && !is_streamed(column)
            && table.row_key().is_none_or(|key| key.numbers.contains(&column.number))
    };
    if let Some(column) = table.used_columns().find(is_lost).filter(|_| streams) {
        stream_faults.push(format!(
            "generated column {} of {table} is not streamed, and there is no other key to read it by; add a primary \
             key of plain columns, put it in column.exclude.list, or on Postgres 18 publish it with \
             publish_generated_columns = stored",
            column.name
        ));
    }
    stream_faults.extend(catalog.config().special_columns.faults(&table));
    if catalog.scope.needs.tables.contains_key(&table.topic) {
        stream_faults.extend(catalog.config().portions.contract_fault(&table));
    }
    let read_faults = read_faults(catalog, &table);
    Finding { table, listing: (!streams).then_some(0), publishable, stream_faults, read_faults, settled: false }
}

/// Why the server would refuse updates and deletes once `table` is published, or send false old rows.
fn identity_fault(catalog: &Catalog, table: &TableInfo, is_streamed: &dyn Fn(&ColumnInfo) -> bool) -> Option<String> {
    let full = full_identity_statement(table);
    if table.identity != Identity::Full && table.identity_index().is_none() {
        let other_way = match table.primary_key() {
            None => "add a primary key, or ",
            Some(_) => "",
        };
        return Some(format!(
            "{table} has no replica identity, so publishing it makes its updates and deletes fail; {other_way}run \
             {full}, or put it in table.exclude.list"
        ));
    }
    // The old row is the partition's, but it is sent as if it were the root's.
    if let Some(leaf) =
        table.leaves.iter().find(|leaf| leaf.identity != table.identity && leaf.identity != Identity::Full)
    {
        return Some(format!("partition {} has another replica identity than {table}; run {full}", leaf.name));
    }
    let unpublished = table.columns.iter().find(|column| column.generated && !is_streamed(column))?;
    (catalog.version >= 18 && table.identity == Identity::Full).then(|| {
        format!(
            "{table} has REPLICA IDENTITY FULL and the unpublished generated column {}, so publishing it makes its \
             updates and deletes fail; give it a primary key and run ALTER TABLE {} REPLICA IDENTITY DEFAULT, or \
             publish a stored column with publish_generated_columns = stored",
            unpublished.name,
            table.sql_name()
        )
    })
}

fn read_faults(catalog: &Catalog, table: &TableInfo) -> Vec<String> {
    let role = quote_identifier(&catalog.config().connection.user);
    let mut faults = Vec::new();
    if !table.reachable {
        let schema = quote_identifier(&table.namespace);
        faults.push(format!("role {role} may not use schema {schema}; run GRANT USAGE ON SCHEMA {schema} TO {role}"));
    }
    let denied = join(table.used_columns().filter(|column| !column.readable).map(|column| &column.name));
    if !denied.is_empty() {
        let what =
            if table.columns.iter().any(|column| column.readable) { format!("{denied} of ") } else { String::new() };
        faults.push(format!(
            "role {role} may not read {what}{table}; run GRANT SELECT ON {} TO {role}",
            table.sql_name()
        ));
    }
    if table.hides_rows {
        faults.push(format!(
            "row-level security may hide rows of {table} from role {role}; run ALTER ROLE {role} BYPASSRLS"
        ));
    }
    faults
}
