//! The database, and what is mirrored from it in memory.
//!
//! Every change is one synced SQLite transaction under `db`, and reaches the mirrors only after it
//! has committed and before `db` is released. So whoever holds `db` sees mirrors that are exact.
//! That lock is fair and is held for one bounded write, so no source starves another, or the state.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use parking_lot::{FairMutex, Mutex, RwLock};
use rusqlite::{Connection, OptionalExtension, params};

use super::batch::Batch;
use super::claims::{Claim, Claims, stored_offset};
use super::folder::Folder;
use super::policy::Policy;
use super::topic::Topic;
use crate::common::{fenced, no_such_partition, no_such_topic, now_ms};
use crate::{Error, Offsets, Result, StateEntries, Watermarks, check_topic_name};

pub(super) struct Store {
    pub id: String,
    pub db: FairMutex<Connection>,
    pub claims: Mutex<Claims>,
    topics: RwLock<BTreeMap<Arc<str>, Arc<Topic>>>,
    /// How many writers of each name there have been. Only the last may commit.
    epochs: Mutex<HashMap<String, u64>>,
    /// Last, so that the folder stays locked until the database is closed.
    pub folder: Folder,
}

impl Store {
    pub fn open(dir: &Path) -> Result<Self> {
        let folder = Folder::lock(dir)?;
        let db = folder.open_for_writing()?;
        let id = db.query_one("SELECT id FROM identity", [], |row| row.get(0))?;
        let topics = load_topics(&db)?;
        let claims = load_claims(&db, &topics)?;
        Ok(Self { id, db: db.into(), claims: claims.into(), topics: topics.into(), epochs: Mutex::default(), folder })
    }

    pub fn find_topic(&self, name: &str) -> Option<Arc<Topic>> {
        self.topics.read().get(name).cloned()
    }

    pub fn topic(&self, name: &str) -> Result<Arc<Topic>> {
        self.find_topic(name).ok_or_else(|| no_such_topic(name))
    }

    pub fn topics(&self) -> Vec<Arc<Topic>> {
        self.topics.read().values().cloned().collect()
    }

    pub fn ensure_topic(&self, name: &str, config: &BTreeMap<String, String>) -> Result<()> {
        check_topic_name(name).map_err(Error::Fatal)?;
        let db = self.db.lock();
        if self.find_topic(name).is_some() {
            return Ok(());
        }
        let policy =
            Policy::parse(config).map_err(|why| Error::Fatal(format!("cannot create topic `{name}`: {why}")))?;
        db.execute("INSERT INTO topics (name, config) VALUES (?, ?)", [name, &serde_json::json!(config).to_string()])?;
        let topic = Topic::new(db.last_insert_rowid(), name, policy, 0);
        self.claims.lock().topic_created(&topic);
        self.topics.write().insert(topic.name.clone(), Arc::new(topic));
        Ok(())
    }

    /// Its row stays, empty and under a name that no topic can have, so that its id is not used again.
    pub fn delete_topic(&self, name: &str) -> Result<()> {
        let mut db = self.db.lock();
        let Some(topic) = self.find_topic(name) else { return Ok(()) };
        let transaction = db.transaction()?;
        let mut claims = Claims::clone(&self.claims.lock());
        claims.topic_deleted(&transaction, &topic)?;
        for table in ["batches", "reader_offsets", "claim_starts"] {
            transaction.execute(&format!("DELETE FROM {table} WHERE topic = ?"), [topic.id])?;
        }
        transaction.execute(
            "UPDATE topics SET name = 'deleted ' || id, start_offset = end_offset, size = 0 WHERE id = ?",
            [topic.id],
        )?;
        transaction.commit()?;
        *self.claims.lock() = claims;
        self.topics.write().remove(name);
        Ok(())
    }

    /// Whether `topic` has not been deleted.
    pub fn has(&self, topic: &Topic) -> bool {
        self.find_topic(&topic.name).is_some_and(|known| known.id == topic.id)
    }

    pub fn topic_bytes(&self, name: &str) -> Result<Option<u64>> {
        let db = self.db.lock();
        let size = db.query_one("SELECT size FROM topics WHERE name = ?", [name], |row| row.get::<_, i64>(0));
        Ok(size.optional()?.map(|size| size as u64))
    }

    pub fn watermarks(&self, topic: &str) -> Result<Vec<Watermarks>> {
        self.find_topic(topic).iter().map(|topic| topic.watermarks(&self.db.lock())).collect()
    }

    /// Ends the earlier writers of this name, after any commit of theirs that is under way.
    pub fn fence(&self, writer: &str) -> u64 {
        let _db = self.db.lock();
        *self.epochs.lock().entry(writer.to_owned()).and_modify(|epoch| *epoch += 1).or_default()
    }

    pub fn commit(
        &self,
        (writer, epoch): (&str, u64),
        appends: Vec<(Arc<Topic>, Vec<Batch>)>,
        offset: Option<(&str, Option<&str>)>,
    ) -> Result<()> {
        let mut db = self.db.lock();
        if self.epochs.lock().get(writer) != Some(&epoch) {
            return Err(fenced(writer));
        }
        let transaction = db.transaction()?;
        let mut appended = Vec::with_capacity(appends.len());
        for (topic, batches) in appends {
            if !self.has(&topic) {
                return Err(no_such_topic(&topic.name));
            }
            appended.push((topic.append(&transaction, batches)?, topic));
        }
        if let Some((key, value)) = offset {
            put(&transaction, "source_offsets", key, value)?;
        }
        transaction.commit()?;
        for (batches, topic) in appended {
            self.claims.lock().appended(&topic, &batches);
            if let Some((last_offset, _)) = batches.last() {
                topic.announce(last_offset + 1);
            }
        }
        self.folder.bound_wal(&db);
        Ok(())
    }

    pub fn source_offset(&self, key: &str) -> Result<Option<String>> {
        let db = self.db.lock();
        Ok(db.query_one("SELECT value FROM source_offsets WHERE key = ?", [key], |row| row.get(0)).optional()?)
    }

    pub fn group_offsets(&self, group: &str, topics: &[String]) -> Result<Offsets> {
        let db = self.db.lock();
        let mut offsets = Offsets::new();
        for topic in topics.iter().filter_map(|name| self.find_topic(name)) {
            offsets.extend(stored_offset(&db, group, &topic)?.map(|offset| ((topic.name.clone(), 0), offset)));
        }
        Ok(offsets)
    }

    pub fn commit_group_offsets(&self, group: &str, offsets: &Offsets) -> Result<()> {
        let mut db = self.db.lock();
        let transaction = db.transaction()?;
        let mut moves = Vec::new();
        for ((name, partition), &offset) in offsets {
            let topic = self.find_topic(name).filter(|_| *partition == 0);
            // As on Kafka: a sink whose topic was just deleted starts again without it.
            let topic = topic.ok_or_else(|| Error::Transient(no_such_partition(name, *partition).to_string()))?;
            transaction
                .prepare_cached("INSERT OR REPLACE INTO reader_offsets VALUES (?, ?, ?)")?
                .execute(params![group, topic.id, offset])?;
            let Some(old) = self.claims.lock().offset(group, &topic) else { continue };
            let passed = topic.size_between(&transaction, old.min(offset), old.max(offset))?;
            moves.push((topic, offset, if offset < old { -passed } else { passed }));
        }
        transaction.commit()?;
        let mut claims = self.claims.lock();
        for (topic, offset, read_bytes) in moves {
            claims.moved(group, &topic, offset, read_bytes);
        }
        Ok(())
    }

    pub fn delete_group_offsets(&self, group: &str) -> Result<()> {
        let db = self.db.lock();
        let mut moves = Vec::new();
        for topic in self.topics().iter() {
            let Some(old) = self.claims.lock().offset(group, topic) else { continue };
            moves.push((topic.clone(), topic.size_between(&db, 0, old)?));
        }
        db.execute("DELETE FROM reader_offsets WHERE reader = ?", [group])?;
        let mut claims = self.claims.lock();
        moves.into_iter().for_each(|(topic, passed)| claims.moved(group, &topic, 0, -passed));
        Ok(())
    }

    pub fn delete_partition_offsets(&self, group: &str, partitions: &[(Arc<str>, i32)]) -> Result<()> {
        let db = self.db.lock();
        for (name, partition) in partitions {
            let Some(topic) = self.find_topic(name).filter(|_| *partition == 0) else { continue };
            let old = self.claims.lock().offset(group, &topic);
            let passed = old.map(|old| topic.size_between(&db, 0, old)).transpose()?;
            db.execute("DELETE FROM reader_offsets WHERE reader = ? AND topic = ?", params![group, topic.id])?;
            if let Some(passed) = passed {
                self.claims.lock().moved(group, &topic, 0, -passed);
            }
        }
        Ok(())
    }

    pub fn register_reader(&self, group: &str, patterns: &[String]) -> Result<()> {
        let mut db = self.db.lock();
        let (transaction, topics) = (db.transaction()?, self.topics());
        let claim = Claim::load(&transaction, group, patterns, topics.iter())?;
        for topic in topics.iter().filter(|topic| claim.covers(topic) && !self.is_claimed(group, topic)) {
            transaction.prepare_cached("INSERT OR REPLACE INTO claim_starts VALUES (?, ?, ?)")?.execute(params![
                group,
                topic.id,
                now_ms()
            ])?;
        }
        if patterns.is_empty() {
            transaction.execute("DELETE FROM readers WHERE name = ?", [group])?;
        } else {
            transaction.execute(
                "INSERT OR REPLACE INTO readers VALUES (?, ?)",
                [group, &serde_json::json!(patterns).to_string()],
            )?;
        }
        transaction.commit()?;
        self.claims.lock().set(group, claim);
        Ok(())
    }

    fn is_claimed(&self, group: &str, topic: &Topic) -> bool {
        self.claims.lock().offset(group, topic).is_some()
    }

    pub fn kept_since_ms(&self, group: &str, topic: &str) -> Result<Option<i64>> {
        let db = self.db.lock();
        let Some(topic) = self.find_topic(topic).filter(|topic| self.is_claimed(group, topic)) else { return Ok(None) };
        let mut query = db.prepare_cached("SELECT since_ms FROM claim_starts WHERE reader = ? AND topic = ?")?;
        // A claim with no start is older than its topic.
        Ok(Some(query.query_one(params![group, topic.id], |row| row.get(0)).optional()?.unwrap_or(0)))
    }

    pub fn load_state(&self, prefix: &str) -> Result<BTreeMap<String, String>> {
        let db = self.db.lock();
        let mut query = db.prepare_cached("SELECT key, value FROM state WHERE key >= ? ORDER BY key")?;
        let entries = query.query_map([prefix], |row| Ok((row.get::<_, String>(0)?, row.get(1)?)))?;
        let entries = entries.take_while(|entry| entry.as_ref().map_or(true, |(key, _)| key.starts_with(prefix)));
        Ok(entries.collect::<Result<_, _>>()?)
    }

    pub fn put_states(&self, entries: &StateEntries) -> Result<()> {
        let mut db = self.db.lock();
        let transaction = db.transaction()?;
        entries.iter().try_for_each(|(key, value)| put(&transaction, "state", key, value.as_deref()))?;
        Ok(transaction.commit()?)
    }
}

fn put(db: &Connection, table: &'static str, key: &str, value: Option<&str>) -> Result<()> {
    match value {
        Some(value) => db
            .prepare_cached(&format!("INSERT INTO {table} VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2"))?
            .execute([key, value])?,
        None => db.execute(&format!("DELETE FROM {table} WHERE key = ?"), [key])?,
    };
    Ok(())
}

fn load_topics(db: &Connection) -> Result<BTreeMap<Arc<str>, Arc<Topic>>> {
    let mut query = db.prepare("SELECT id, name, config, end_offset FROM topics WHERE name NOT LIKE 'deleted %'")?;
    let topics = query.query_and_then([], |row| {
        let name: String = row.get(1)?;
        let config = serde_json::from_str(&row.get::<_, String>(2)?).map_err(|error| unreadable(&name, error))?;
        let policy = Policy::parse(&config).map_err(|why| unreadable(&name, why))?;
        let topic = Topic::new(row.get(0)?, &name, policy, row.get(3)?);
        Ok((topic.name.clone(), Arc::new(topic)))
    })?;
    topics.collect()
}

fn load_claims(db: &Connection, topics: &BTreeMap<Arc<str>, Arc<Topic>>) -> Result<Claims> {
    let mut claims = Claims::default();
    let mut query = db.prepare("SELECT name, patterns FROM readers")?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let (group, patterns): (String, String) = (row.get(0)?, row.get(1)?);
        let patterns: Vec<String> = serde_json::from_str(&patterns).map_err(|error| unreadable(&group, error))?;
        claims.set(&group, Claim::load(db, &group, &patterns, topics.values())?);
    }
    Ok(claims)
}

fn unreadable(name: &str, why: impl std::fmt::Display) -> Error {
    Error::Fatal(format!("the embedded log's settings for `{name}` are damaged ({why}): restore the data folder"))
}
