//! The statements. Each is a transaction by itself, so a relay that freezes holds no lock.
//!
//! Events of one status, that the same destinations have and have given up, form a *class*, which is one range of the
//! index. There are few classes, so a statement hops from each to the next, and reads only those that concern it.
//! It hops backwards, since the dead entries of what was sent or deleted lie at the start of a class.

use lockgate_outbox::{KEPT_REASONS, MAX_KEY_BYTES};

use super::table::Table;

const CLASS: &str = "status, processed_brokers, failed_brokers";
const BACKWARDS: &str = "status DESC, processed_brokers DESC, failed_brokers DESC";
const IN_CLASS: &str =
    "e.status = c.status AND e.processed_brokers = c.processed_brokers AND e.failed_brokers = c.failed_brokers";
/// Giving up always makes an event `FAILED`, so any other status means a fresh start.
const GIVEN_UP: &str = "CASE WHEN e.status = 'FAILED' THEN e.failed_brokers ELSE '{}' END";
const COUNTS: &str = "CASE WHEN (e.status = 'FAILED' OR e.failed_brokers = '{}') \
    AND jsonb_typeof(e.attempts_by_broker) = 'object' THEN e.attempts_by_broker ELSE '{}' END";

fn millis(time: &str) -> String {
    format!("CASE WHEN isfinite({time}) THEN floor(extract(epoch FROM {time}) * 1000)::int8 END")
}

fn time_of(millis: &str) -> String {
    format!("to_timestamp({millis}::int8 / 1000.0)")
}

impl Table {
    fn classes(&self) -> String {
        let name = &self.name;
        format!(
            "c AS ((SELECT {CLASS} FROM {name} ORDER BY {BACKWARDS} LIMIT 1) UNION ALL SELECT next.* FROM c, LATERAL (
                SELECT {CLASS} FROM {name} WHERE ({CLASS}) < (c.status, c.processed_brokers, c.failed_brokers)
                ORDER BY {BACKWARDS} LIMIT 1) next)"
        )
    }

    /// For a holder `$1` and an epoch `$2`. The lock keeps a successor out until the write has committed.
    fn fence(&self) -> String {
        let Self { leases, lease_key, .. } = self;
        format!("fence AS (SELECT FROM {leases} WHERE outbox = {lease_key} AND holder = $1 AND epoch = $2 FOR SHARE)")
    }

    /// Of the ids `$4`, those that the destination `$3` lacks. All lock in one order, so none deadlocks.
    fn locked(&self) -> String {
        let Self { name, id_type, .. } = self;
        format!(
            "{}, locked AS (SELECT id FROM {name} WHERE id = ANY ($4::text[]::{id_type}[])
                AND NOT processed_brokers @> ARRAY[$3::text] AND EXISTS (SELECT FROM fence)
                ORDER BY id FOR NO KEY UPDATE)",
            self.fence()
        )
    }

    pub fn lease(&self) -> String {
        let (Self { leases, lease_key, .. }, until) = (self, millis("until"));
        format!(
            "SELECT format, owner, holder, epoch, destinations, coalesce({until}, 0)
            FROM {leases} WHERE outbox = {lease_key}"
        )
    }

    pub fn take_lease(&self) -> String {
        let Self { leases, lease_key, .. } = self;
        format!(
            "INSERT INTO {leases} AS l (outbox, format, owner, holder, epoch, destinations, until)
            VALUES ({lease_key}, $1, $2, $3, $4, $5, now() + make_interval(secs => $6))
            ON CONFLICT (outbox) DO UPDATE
            SET format = $1, owner = $2, holder = $3, epoch = $4, destinations = $5, until = excluded.until
            WHERE l.epoch = $4 - 1 AND ($7 OR l.until < now())"
        )
    }

    pub fn renew_lease(&self) -> String {
        let (Self { leases, lease_key, .. }, until) = (self, millis("until"));
        format!(
            "UPDATE {leases} SET until = clock_timestamp() + make_interval(secs => $3)
            WHERE outbox = {lease_key} AND holder = $1 AND epoch = $2 RETURNING {until}"
        )
    }

    /// The first `seq` of the `SENT` events since `$2` that the destination `$1` lacks.
    pub fn first_since(&self) -> String {
        let (name, classes, since) = (&self.name, self.classes(), time_of("$2"));
        format!(
            "WITH RECURSIVE {classes} SELECT min(first.seq)::int8 FROM c, LATERAL (
                SELECT seq FROM {name} e WHERE {IN_CLASS} AND created_at >= {since} ORDER BY seq LIMIT 1) first
            WHERE c.status = 'SENT' AND NOT c.processed_brokers @> ARRAY[$1::text]"
        )
    }

    /// For the destination `$1`, but for the ids `$2` and the keys `$3`, at most `$4`. `SENT` events count from the
    /// `seq` `$5` and the time `$6` on, unless those are null.
    pub fn heads(&self) -> String {
        let (Self { name, key, .. }, classes, since) = (self, self.classes(), time_of("$6"));
        let key = format!("left({key}, {MAX_KEY_BYTES})");
        format!(
            "WITH RECURSIVE {classes}
            SELECT id, key, coalesce(substring(counts ->> $1 FROM '^[0-9]{{1,9}}$')::int4, 0), bytes FROM c, LATERAL (
                SELECT seq, id::text, {key} AS key, {COUNTS} AS counts,
                    coalesce(octet_length(body::text), 0)::int8 + coalesce(octet_length(metadata::text), 0) AS bytes
                FROM {name} e
                WHERE {IN_CLASS}
                    AND seq >= CASE WHEN c.status = 'SENT' THEN $5::int8 ELSE {} END
                    AND (c.status <> 'SENT' OR created_at >= {since})
                    AND id::text NOT IN (SELECT unnest($2::text[]))
                    AND ({key} IS NULL OR {key} NOT IN (SELECT unnest($3::text[])))
                ORDER BY seq LIMIT $4) owed
            WHERE NOT c.processed_brokers @> ARRAY[$1::text] AND (c.status IN ('PENDING', 'SENT')
                OR c.status = 'FAILED' AND c.failed_brokers <> '{{}}' AND NOT c.failed_brokers @> ARRAY[$1::text])
            ORDER BY seq LIMIT $4",
            i64::MIN
        )
    }

    pub fn load(&self) -> String {
        let (Self { name, key, id_type, .. }, created) = (self, millis("created_at"));
        format!(
            "SELECT id::text, topic::text, body::text, metadata::text, {created}, octet_length({key})
            FROM {name} e WHERE id = ANY ($1::text[]::{id_type}[])"
        )
    }

    /// `$5` is all destinations. A row that another has just changed is judged as that one left it.
    pub fn delivered(&self) -> String {
        let is_complete = "e.processed_brokers || $3::text @> $5::text[]";
        format!(
            "WITH {} UPDATE {} e SET processed_brokers = e.processed_brokers || $3::text,
                status = CASE WHEN {is_complete} THEN 'SENT' ELSE e.status END,
                sent_at = CASE WHEN {is_complete} THEN now() ELSE e.sent_at END,
                failed_brokers = CASE WHEN {is_complete} THEN '{{}}' ELSE {GIVEN_UP} END,
                attempts_by_broker = CASE WHEN {is_complete} THEN '{{}}' ELSE {COUNTS} END
            WHERE id = ANY (ARRAY(SELECT id FROM locked))",
            self.locked(),
            self.name
        )
    }

    /// Beside the ids are the attempts `$5`, whether each is the last `$6`, and the reasons `$7`.
    pub fn refused(&self) -> String {
        let Self { name, id_type, .. } = self;
        format!(
            "WITH {} UPDATE {name} e SET attempts = least(e.attempts, {}) + 1,
                failed_reasons = (e.failed_reasons || r.reason)[cardinality(e.failed_reasons) + 2 - {KEPT_REASONS}:],
                attempts_by_broker = {COUNTS} || jsonb_build_object($3::text, r.attempts),
                status = CASE WHEN r.is_last THEN 'FAILED' ELSE e.status END,
                failed_brokers = {GIVEN_UP} || CASE WHEN r.is_last THEN ARRAY[$3::text] END
            FROM unnest($4::text[], $5::int4[], $6::bool[], $7::text[]) r (id, attempts, is_last, reason)
            WHERE e.id = r.id::{id_type} AND e.id = ANY (ARRAY(SELECT id FROM locked))",
            self.locked(),
            i32::MAX - 1
        )
    }

    /// `$3` is all destinations, and `$4` the most rows of a class.
    pub fn settle(&self) -> String {
        let (name, classes, fence) = (&self.name, self.classes(), self.fence());
        format!(
            "WITH RECURSIVE {classes}, {fence}
            UPDATE {name} SET status = 'SENT', sent_at = now(), failed_brokers = '{{}}', attempts_by_broker = '{{}}'
            WHERE id = ANY (ARRAY(
                SELECT id FROM c, LATERAL (
                    SELECT id FROM {name} e WHERE {IN_CLASS} ORDER BY seq LIMIT $4 FOR NO KEY UPDATE SKIP LOCKED) done
                WHERE c.status IN ('PENDING', 'FAILED') AND c.processed_brokers @> $3::text[]
                    AND EXISTS (SELECT FROM fence)))"
        )
    }

    /// After the id `$1`, unless it `is_first` page. In the key's own order, so that paging through many is one pass.
    pub fn failed(&self, is_first: bool, limit: usize) -> String {
        let Self { name, id_type, .. } = self;
        let is_later = if is_first { "$1::text IS NULL".to_owned() } else { format!("e.id > $1::text::{id_type}") };
        format!(
            "SELECT id::text, topic::text, array_remove(processed_brokers, NULL), array_remove(failed_reasons, NULL)
            FROM {name} e WHERE status = 'FAILED' AND {is_later} ORDER BY e.id LIMIT {limit}"
        )
    }

    pub fn resend(&self) -> String {
        let name = &self.name;
        format!(
            "UPDATE {name} SET status = 'PENDING' WHERE id = ANY (ARRAY(SELECT id FROM {name}
                WHERE status = 'FAILED' AND ($1::text[] IS NULL OR id::text IN (SELECT unnest($1::text[])))
                ORDER BY id FOR NO KEY UPDATE))"
        )
    }

    pub fn count(&self) -> String {
        format!("SELECT count(*) FROM (SELECT FROM {} WHERE status = $1 LIMIT $2) counted", self.name)
    }
}
