use std::collections::BTreeMap;

use crate::Database;
use crate::database::show_row;

/// Whether `table` (as written in SQL) has the same rows in both, in each of the source's columns.
pub async fn same_table(source: &Database, target: &Database, table: &str) -> Result<(), String> {
    let columns = format!(
        "select string_agg(quote_ident(attname), ', ' order by attnum) from pg_attribute
         where attrelid = '{}'::regclass and attnum > 0 and not attisdropped",
        table.replace('\'', "''")
    );
    let query = format!("select {} from {table}", source.value(&columns).await);
    same_rows(source, &query, target, &query).await.map_err(|difference| format!("{table}: {difference}"))
}

/// Whether two queries give the same text as often, in any order. The error shows the first differences.
pub async fn same_rows(
    source: &Database,
    source_query: &str,
    target: &Database,
    target_query: &str,
) -> Result<(), String> {
    let found = target.try_rows(target_query).await?;
    let expected = source.rows(source_query).await;
    let mut surplus = BTreeMap::new();
    for (rows, weight) in [(&expected, -1), (&found, 1)] {
        for row in rows {
            *surplus.entry(row).or_insert(0) += weight;
        }
    }
    surplus.retain(|_, count| *count != 0);
    if surplus.is_empty() {
        return Ok(());
    }
    let mut report =
        format!("{} rows in the source, {} in the target, {} differ", expected.len(), found.len(), surplus.len());
    for (row, count) in surplus.into_iter().take(6) {
        report += &format!("\n  {} {:.400}", if count < 0 { "missing:" } else { "surplus:" }, show_row(row));
    }
    Err(report)
}
