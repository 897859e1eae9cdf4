//! Which topics write to which table. Each table has a row for that in the offsets table, so that
//! neither a restart nor another task hides a collision.
//!
//! What must hold: a topic's claim is committed before its first row. So whoever has seen such a row,
//! as a truncate has, sees the claim afterwards. A claim's commit need not wait for the disk: the WAL is
//! flushed in order, so the commit of that first row makes both durable.

use std::collections::{BTreeMap, HashMap};

use lockgate_connector::{Error, Result, SinkRecord, SinkTopic};
use lockgate_debezium::truncates::{routed_from, shared_with};
use tokio_postgres::{Client, Statement};

use super::naming::{Naming, TableName};
use super::offsets::{Tenure, WHOLE_CONNECTOR};
use super::table::Table;

/// The topics that are read into one table, each with its spelling: the table's name before dots were
/// replaced, capitals folded and its end cut.
type Claimants = BTreeMap<String, String>;

pub struct Claims {
    tenure: Tenure,
    read: Statement,
    swap: Statement,
    /// The spellings that this task has claimed, by table and topic. Stored ones may be from another format.
    confirmed: HashMap<(String, String), String>,
    /// The tables that the batch truncates, each with its topic.
    truncated: Vec<(TableName, String)>,
}

/// A topic and its spelling, if that is another than `spelling` and so a collision.
fn rival<'a>(claimants: &'a Claimants, spelling: &str, replaces: Option<&str>) -> Option<(&'a String, &'a String)> {
    claimants.iter().find(|(topic, spelt)| *spelt != spelling && Some(topic.as_str()) != replaces)
}

impl Claims {
    pub async fn new(client: &Client, tenure: Tenure) -> Result<Self> {
        let (rows, own_row) = (&tenure.rows, tenure.own_row());
        let table = &rows.table;
        let read = format!(
            "SELECT coalesce((SELECT topics::text FROM {table} \
                WHERE connector = $1 AND task = {WHOLE_CONNECTOR} AND target = $2), '{{}}') \
             FROM {table} WHERE {own_row}"
        );
        let swap = format!(
            "INSERT INTO {table} AS o (connector, task, target, format, log_id, epoch, offsets, topics) \
             SELECT connector, {WHOLE_CONNECTOR}, $2::text, format, log_id, 0, '{{}}', $4::text::jsonb FROM {table} \
             WHERE {own_row} AND set_config('synchronous_commit', 'off', true) IS NOT NULL \
             ON CONFLICT (connector, task, target) DO UPDATE SET topics = excluded.topics \
             WHERE o.topics = $3::text::jsonb"
        );
        let read = client.prepare(&read).await.map_err(|error| rows.unusable(error))?;
        let swap = client.prepare(&swap).await.map_err(|error| rows.unusable(error))?;
        Ok(Self { tenure, read, swap, confirmed: HashMap::new(), truncated: Vec::new() })
    }

    fn forgetting(&self) -> String {
        format!("UPDATE {} SET topics = '{{}}' {};", self.tenure.rows.table, self.tenure.rows.condition())
    }

    async fn claimants(&self, client: &Client, table: &str) -> Result<Claimants> {
        let rows = &self.tenure.rows;
        let row = client.query_opt(&self.read, &[&rows.connector, &table]).await;
        let row = row.map_err(|error| rows.unusable(error))?;
        serde_json::from_str(row.ok_or_else(|| self.tenure.lost())?.get(0)).map_err(|error| rows.damaged(&error))
    }

    /// False if others than `known` are stored, or the task is fenced. Never call it in a transaction, whose
    /// commit would then not wait for the disk either.
    async fn swap(&self, client: &Client, table: &str, known: &Claimants, new: &Claimants) -> Result<bool> {
        let rows = &self.tenure.rows;
        let [known, new] = [known, new].map(|claimants| serde_json::json!(claimants).to_string());
        let swapped = client.execute(&self.swap, &[&rows.connector, &table, &known, &new]).await;
        Ok(swapped.map_err(|error| rows.unusable(error))? == 1)
    }

    /// The table for a topic's records, given the values of [`Naming::source_fields`].
    pub async fn table(
        &mut self,
        client: &Client,
        naming: &Naming,
        topic: &SinkTopic,
        source: &[&str],
    ) -> Result<TableName> {
        let (table, spelling) = naming.table(topic, source)?;
        let claim = (table.to_string(), topic.original.to_string());
        let (confirmed, (name, topic)) = (self.confirmed.get(&claim), &claim);
        if confirmed == Some(&spelling) {
            return Ok(table);
        }
        // Guessing that there are none saves a new table a round trip.
        let mut known = Claimants::new();
        loop {
            if let Some((other, spelt)) = rival(&known, &spelling, confirmed.is_none().then_some(topic)) {
                return Err(Error::Fatal(format!(
                    "{spelt} (topic {other}) and {spelling} (topic {topic}) would both go to table {table}, since {}; \
                     read one of them with another connector and another {}. If the first is no longer in the \
                     table, run: {}",
                    naming.losses(),
                    naming.class.table_format,
                    self.forgetting()
                )));
            }
            let mut new = known.clone();
            new.insert(topic.clone(), spelling.clone());
            if new == known || self.swap(client, name, &known, &new).await? {
                break;
            }
            known = self.claimants(client, name).await?;
        }
        self.confirmed.insert(claim, spelling);
        Ok(table)
    }

    /// Fails if a topic's truncate must not empty the table.
    pub async fn admit_truncate(
        &mut self,
        client: &Client,
        table: TableName,
        record: &SinkRecord,
        may_be_routed: bool,
    ) -> Result<()> {
        if let Some(reason) = shared_with(record).or_else(|| routed_from(record).filter(|_| !may_be_routed)) {
            return Err(cannot_truncate(&table, &reason));
        }
        let topic = &record.topic;
        if topic.partitions > 1 {
            let count = topic.partitions;
            let reason =
                format!("the topic has {count} partitions, and a truncate has no order against the other ones");
            return Err(cannot_truncate(&table, &reason));
        }
        self.check_alone(client, &table, &topic.original).await?;
        if self.tenure.share.count > 1 {
            self.truncated.push((table, topic.original.to_string()));
        }
        Ok(())
    }

    pub fn begin_batch(&mut self) {
        self.truncated.clear();
    }

    /// For the end of a transaction: another task may have begun to fill a table that it has emptied.
    pub async fn check_truncates(&self, client: &Client) -> Result<()> {
        for (table, topic) in &self.truncated {
            self.check_alone(client, table, topic).await?;
        }
        Ok(())
    }

    async fn check_alone(&self, client: &Client, table: &TableName, topic: &str) -> Result<()> {
        let claimants = self.claimants(client, &table.to_string()).await?;
        let Some(other) = claimants.keys().find(|other| *other != topic) else { return Ok(()) };
        let reason =
            format!("it also holds the rows of topic {other} (if it no longer does, run: {})", self.forgetting());
        Err(cannot_truncate(table, &reason))
    }

    /// Fails if a foreign key ties `table` to rows that another task may write. They would come in no
    /// order at all, and a cascade could then remove a row without a word.
    pub async fn check_foreign_keys(&self, client: &Client, table: &Table, topic: &SinkTopic) -> Result<()> {
        let Tenure { rows, share, .. } = &self.tenure;
        if share.count == 1 || !table.is_linked() {
            return Ok(());
        }
        let linked = format!(
            "SELECT target FROM {} o, pg_constraint c \
             WHERE connector = $1 AND task = {WHOLE_CONNECTOR} AND topics <> '{{}}' AND c.contype = 'f' \
                AND current_setting('session_replication_role') <> 'replica' \
                AND ($2::oid, to_regclass(nullif(target, ''))::oid) \
                    IN ((c.conrelid, c.confrelid), (c.confrelid, c.conrelid)) \
                AND (c.conrelid <> c.confrelid OR $3 OR (SELECT count(*) FROM jsonb_object_keys(topics)) > 1) LIMIT 1",
            rows.table
        );
        let found = client.query_opt(&linked, &[&rows.connector, &table.oid, &(topic.partitions > 1)]).await;
        let Some(other) = found.map_err(|error| rows.unusable(error))? else { return Ok(()) };
        Err(Error::Fatal(format!(
            "a foreign key ties table {} to {}, which this connector writes too, and its {} tasks keep no order among \
             each other; set tasks.max=1, or leave foreign keys unchecked by adding \
             options=-c%20session_replication_role=replica to connection.url",
            table.name,
            other.get::<_, &str>(0),
            share.count
        )))
    }
}

fn cannot_truncate(table: &TableName, reason: &str) -> Error {
    Error::Fatal(format!(
        "cannot truncate table {table}: {reason}. Read a contract or a one-partition topic with a table of its own, \
         or set truncate.enabled=false and remove the old rows yourself"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_another_spelling_is_a_rival_and_a_topic_may_replace_its_own() {
        let claimants = Claimants::from([("a.b_c".to_owned(), "a.b_c".to_owned())]);
        assert!(rival(&claimants, "a_b.c", Some("a_b.c")).is_some());
        assert!(rival(&claimants, "a.b_c", Some("routed")).is_none());
        assert!(rival(&claimants, "A.b_c", Some("a.b_c")).is_none());
        assert!(rival(&claimants, "A.b_c", None).is_some());
    }
}
