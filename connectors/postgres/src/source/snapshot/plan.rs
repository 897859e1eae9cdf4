//! Splits tables into parts that connections can read side by side.

use std::collections::HashMap;

use lockgate_connector::{Error, Result};
use serde::Deserialize;

use crate::connection::{classify, quote_identifier};
use crate::source::catalog::Catalog;
use crate::source::copy::Copy;
use crate::source::keyset::{Cursor, Keyset, join, select_list};
use crate::source::partial::{self, Portion};
use crate::source::table_info::TableInfo;

const MAX_PARTS: u64 = 1024;
/// When rows lie in no key order, each range visits most of the table's pages.
const MAX_SCATTERED_PARTS: u64 = 8;
const SAMPLED_PAGES_A_PART: u64 = 8;

pub(super) struct Part {
    /// Runs first, and locks the table.
    pub preamble: String,
    pub select: String,
    /// Where the read stands once this part and those before it are done.
    pub end: Option<Cursor>,
}

#[derive(Deserialize, Default)]
pub(super) struct Size {
    oid: u32,
    bytes: u64,
    pages: u64,
    /// Of its largest partition.
    longest: u64,
    rewritten: bool,
}

/// Measures locked tables. One that was rewritten after the snapshot was taken would look empty.
pub(super) async fn measure(leader: &Catalog, tables: &[TableInfo]) -> Result<HashMap<u32, Size>> {
    let pairs = tables.iter().flat_map(|table| table.storage().into_iter().map(|leaf| (table.oid, leaf)));
    let (oids, leaves): (Vec<u32>, Vec<u32>) = pairs.unzip();
    // pg_class shows the file as of the snapshot, and the function shows it as of now.
    let query = "
        SELECT json_build_object(
            'oid', t.oid::int8, 'bytes', sum(bytes), 'pages', sum(pages), 'longest', max(pages),
            'rewritten', bool_or(c.relfilenode <> pg_relation_filenode(t.leaf)) IS TRUE)::text
        FROM unnest($1::oid[], $2::oid[]) t (oid, leaf) LEFT JOIN pg_class c ON c.oid = t.leaf,
            pg_relation_size(t.leaf) bytes, int8div(bytes, current_setting('block_size')::int8) pages
        GROUP BY t.oid";
    let sizes: Vec<Size> = leader.documents(query, &[&oids, &leaves]).await?;
    let sizes: HashMap<u32, Size> = sizes.into_iter().map(|size| (size.oid, size)).collect();
    match tables.iter().find(|table| sizes.get(&table.oid).is_some_and(|size| size.rewritten)) {
        Some(table) => Err(Error::Transient(format!("{table} was rewritten as the snapshot began"))),
        None => Ok(sizes),
    }
}

/// The parts that cover `table` after `cursor`, in key order if it has a key.
pub(super) async fn split(
    leader: &Catalog,
    table: &TableInfo,
    size: &Size,
    cursor: Option<Cursor>,
) -> Result<Vec<Part>> {
    let wanted = size.bytes.div_ceil(leader.config().range_bytes).clamp(1, MAX_PARTS);
    let select = |condition: &str| format!("SELECT {} FROM {} WHERE {condition}", select_list(table), table.rows());
    match leader.config().portions.of(table) {
        Portion::All => {}
        Portion::Nothing => {
            return Ok(vec![Part { preamble: table.lock_statement(), select: select("false"), end: None }]);
        }
        Portion::Chosen(query) => {
            let context = |error: Error| error.context(format_args!("the snapshot's query for {table} is of no use"));
            return Ok(vec![chosen_part(leader, table, query).await.map_err(context)?]);
        }
    }
    let Some(key) = Keyset::of(table).filter(|_| !table.is_keyless(&leader.scope)) else {
        // Reading a row's address takes the right to read the whole table.
        let count = if table.readable { wanted } else { 1 };
        let address = |part: u64| format!("'({},0)'", size.longest * part / count);
        let part = |part| {
            let from = if part > 0 { format!("ctid >= {}", address(part)) } else { "true".to_owned() };
            let to = if part + 1 < count { format!("ctid < {}", address(part + 1)) } else { "true".to_owned() };
            Part { preamble: table.lock_statement(), select: select(&format!("{from} AND {to}")), end: None }
        };
        return Ok((0..count).map(part).collect());
    };
    let mut from = cursor.filter(|cursor| key.fits(cursor));
    let mut ends = Vec::new();
    if wanted > 1 {
        let count =
            if lies_in_key_order(leader, table, &key).await? { wanted } else { wanted.min(MAX_SCATTERED_PARTS) };
        ends = sample_bounds(leader, table, &key, from.as_ref(), count, size).await?;
    }
    let preamble = format!("{}; {}", table.lock_statement(), key.search_path_statement());
    let part = |end: Option<Cursor>| {
        let select = select(&key.range(from.as_ref(), end.as_ref()));
        from.clone_from(&end);
        Part { preamble: preamble.clone(), select, end }
    };
    Ok(ends.into_iter().map(Some).chain([None]).map(part).collect())
}

async fn chosen_part(leader: &Catalog, table: &TableInfo, query: &str) -> Result<Part> {
    let search_path = format!("SET LOCAL search_path = pg_catalog, {}, public", quote_identifier(&table.namespace));
    leader.execute(&search_path).await?;
    let select = format!("SELECT {} FROM {}", select_list(table), partial::as_table(leader, query).await?);
    leader
        .session
        .prepare(&select)
        .await
        .map_err(|error| classify(error).context("it must yield each captured column"))?;
    leader.execute("SET LOCAL search_path = pg_catalog").await?;
    Ok(Part { preamble: format!("{}; {search_path}", table.lock_statement()), select, end: None })
}

/// By the planner's statistics; without them, whole numbers are taken for counters.
async fn lies_in_key_order(leader: &Catalog, table: &TableInfo, key: &Keyset<'_>) -> Result<bool> {
    let query = "
        SELECT json_build_array(min(abs(correlation)))::text FROM pg_stats
        WHERE schemaname = $1 AND tablename = $2 AND attname = $3";
    let first = key.columns[0];
    let (correlation,): (Option<f64>,) = leader.document(query, &[&table.namespace, &table.name, &first.name]).await?;
    Ok(correlation.map_or(matches!(first.base_type.as_str(), "integer" | "bigint"), |correlation| correlation > 0.8))
}

async fn sample_bounds(
    leader: &Catalog,
    table: &TableInfo,
    key: &Keyset<'_>,
    from: Option<&Cursor>,
    count: u64,
    size: &Size,
) -> Result<Vec<Cursor>> {
    let percent = (100.0 * (count * SAMPLED_PAGES_A_PART) as f64 / size.pages as f64).min(100.0);
    let (list, names) = (key.list(), join((0..key.columns.len()).map(|place| format!("k{place}"))));
    let select = format!(
        "SELECT DISTINCT ON (part) {names} FROM (
            SELECT ntile({count}) OVER (ORDER BY {list}), {list} FROM {} TABLESAMPLE SYSTEM ({percent}) WHERE {}
        ) sample (part, {names}) WHERE part > 1 ORDER BY part, {names}",
        table.rows(),
        key.range(from, None),
    );
    leader.execute(&key.search_path_statement()).await?;
    let mut rows = Copy::start(&leader.session, &select).await?.gather(count as usize, 16 << 20).await?;
    leader.execute("SET LOCAL search_path = pg_catalog").await?;
    Ok((0..rows.count).map(|_| key.cursor(rows.key(key.columns.len()))).collect())
}
