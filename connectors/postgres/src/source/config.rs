//! The source's options, under Debezium's names.

use std::path::PathBuf;
use std::time::Duration;

use lockgate_connector::{Kind, OptionSpec, Options};
use lockgate_debezium::Common;
use lockgate_debezium::masks::Masks;
use lockgate_debezium::options as common;
use lockgate_debezium::patterns::Filter;
use lockgate_debezium::signals::SignalTable;
pub(super) use lockgate_debezium::snapshots::SnapshotMode;

use super::columns::Columns;
use super::partial::Portions;
use super::setup::{Identities, parse_hosts};
use crate::connection::Settings;
use crate::envelope::ViewOptions;

/// Postgres cuts longer names short.
const MAX_NAME_BYTES: usize = 63;

const fn text(name: &'static str, help: &'static str) -> OptionSpec {
    OptionSpec::new(name, Kind::Text, help)
}

const fn list(name: &'static str, help: &'static str) -> OptionSpec {
    OptionSpec::new(name, Kind::List, help)
}

const fn int(name: &'static str, min: i64, max: i64, help: &'static str) -> OptionSpec {
    OptionSpec::new(name, Kind::Int { min, max }, help)
}

const TOPIC_PREFIX: &[OptionSpec] = &[text("topic.prefix", "Starts each topic's name: <prefix>.<schema>.<table>.")
    .aliases(&["database.server.name"])
    .required()];

const DATABASE: &[OptionSpec] = &Settings::specs(
    "The primary server, or the folder of its Unix socket; or, as host[:port],…, every server that may become it.",
    "A role that may replicate and read the tables.",
    "The database to capture.",
);

const HONOURED: &[OptionSpec] = &[
    text("slot.name", "The replication slot; made if it is missing.").default("debezium"),
    OptionSpec::new(
        "slot.failover",
        Kind::Bool,
        "Make it a failover slot, which standbys can keep a copy of. Unset, it is one from Postgres 17 on.",
    ),
    OptionSpec::new(
        "offset.mismatch.strategy",
        Kind::Choice(&["trust_offset", "trust_slot", "trust_greater_lsn", "no_validation"]),
        "When the slot is ahead of the stored offset, \"trust_offset\" stops the task. The others go on from the slot: \
         raw topics miss the changes between, and contracts are backfilled.",
    )
    .default("trust_offset"),
    OptionSpec::new(
        "lsn.flush.mode",
        Kind::Choice(&["connector", "connector_and_driver", "manual"]),
        "With \"manual\" the slot is never confirmed, and retains WAL until you advance it. The other two are alike.",
    ),
    OptionSpec::new("flush.lsn.source", Kind::Bool, "False is the older form of lsn.flush.mode=manual.")
        .default("true"),
    text("publication.name", "The publication to stream.").default("dbz_publication"),
    OptionSpec::new(
        "publication.autocreate.mode",
        Kind::Choice(&["filtered", "all_tables", "disabled"]),
        "Unset, a missing publication is made for the captured tables and kept up to date. \"filtered\" also adds \
         tables to a publication made by others, \"all_tables\" makes it FOR ALL TABLES, \"disabled\" changes nothing.",
    ),
    OptionSpec::new("publish.via.partition.root", Kind::Bool, "Capture a partitioned table as one.").default("false"),
    list("schema.include.list", "Patterns for the schemas to capture.").aliases(&["schema.whitelist"]),
    list("schema.exclude.list", "Patterns for the schemas to leave out.").aliases(&["schema.blacklist"]),
    list("table.include.list", "Patterns for the schema.table names to capture.").aliases(&["table.whitelist"]),
    list("table.exclude.list", "Patterns for the schema.table names to leave out.").aliases(&["table.blacklist"]),
    list("column.include.list", "Patterns for the schema.table.column names to keep.").aliases(&["column.whitelist"]),
    list("column.exclude.list", "Patterns for the schema.table.column names to drop.").aliases(&["column.blacklist"]),
    list("message.prefix.include.list", "Patterns for the prefixes of the logical messages to capture."),
    list("message.prefix.exclude.list", "Patterns for the prefixes of the logical messages to leave out."),
    OptionSpec::new(
        "provide.transaction.metadata",
        Kind::Bool,
        "Whether each transaction's begin and end go to a topic, and each raw record tells its place between them.",
    )
    .default("false"),
    text("heartbeat.action.query", "SQL to run every heartbeat.interval.ms."),
    Columns::KEYS_SPEC,
    Identities::SPEC,
    int("snapshot.max.threads", 1, 64, "Connections that read the snapshot.").default("4"),
    int("snapshot.range.bytes", 8192, 1 << 40, "Larger tables are read in ranges of about this size.")
        .default("33554432"),
    int("incremental.snapshot.chunk.size", 1, 1 << 20, "The most rows in one chunk of a re-read.").default("8192"),
    int(
        "stream.socket.buffer.bytes",
        0,
        1 << 30,
        "The stream's receive buffer; 0 is 64 KiB on loopback, else the system's.",
    )
    .default("0"),
    int("stream.read.pause.ms", 0, 1000, "The longest rest between reads of a busy stream.").default("20"),
];

const REFUSED: &[&str] = &["database.initial.statements", "database.sslfactory", "slot.stream.params"];

const TOPIC_NAMING: &[&str] = &[
    "io.debezium.schema.SchemaTopicNamingStrategy",
    "io.debezium.schema.SchemaUnicodeTopicNamingStrategy",
    "io.debezium.schema.DefaultTopicNamingStrategy",
    "io.debezium.schema.DefaultUnicodeTopicNamingStrategy",
];

const ONLY_THE_DEFAULT: &[(&str, &str)] = &[("slot.drop.on.stop", "false"), ("xmin.fetch.interval.ms", "0")];

const TUNING: &[&str] = &[
    "database.query.timeout.ms",
    "database.tcpKeepAlive",
    "include.schema.changes",
    "internal.create.slot.command.timeout",
    "lsn.flush.timeout.*",
    "plugin.name",
    "read.only",
    "schema.history.internal*",
    "schema.refresh.mode",
    "slot.max.retries",
    "slot.retry.delay.ms",
    "snapshot.isolation.mode",
    "snapshot.lock.timeout.ms",
    "snapshot.tables.order.by.row.count",
    "status.update.interval.ms",
    "table.ignore.builtin",
];

pub(super) fn specs() -> Vec<OptionSpec> {
    let mut specs = [TOPIC_PREFIX, DATABASE, HONOURED, &Masks::SPECS, &Portions::SPECS].concat();
    specs.extend(ViewOptions::specs());
    specs.push(OptionSpec { kind: Kind::Secret, ..OptionSpec::refused("database.sslpassword") });
    specs.extend(common::unhonoured(REFUSED, ONLY_THE_DEFAULT, TUNING));
    specs.extend(common::specs(TOPIC_NAMING));
    specs
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Autocreate {
    /// Makes a publication of the used tables, and changes no other.
    Own,
    Filtered,
    AllTables,
    Disabled,
}

pub(super) struct Config {
    pub common: Common,
    /// To the first host. A [`super::scope::Scope`] has the one to the primary.
    pub connection: Settings,
    pub hosts: Vec<(String, u16)>,
    pub slot: String,
    pub failover: Option<bool>,
    pub trusts_slot: bool,
    pub confirms_slot: bool,
    pub publication: String,
    pub autocreate: Autocreate,
    pub via_root: bool,
    pub schemas: Filter,
    pub tables: Filter,
    pub columns: Filter,
    pub special_columns: Columns,
    pub portions: Portions,
    pub identities: Identities,
    /// Over the prefixes of logical messages.
    pub messages: Filter,
    pub counts_transactions: bool,
    pub heartbeat_query: Option<String>,
    pub signals: Option<SignalTable>,
    pub snapshot_mode: SnapshotMode,
    pub snapshot_threads: usize,
    pub range_bytes: u64,
    pub chunk_rows: usize,
    pub socket_bytes: usize,
    pub read_pause: Duration,
    pub view: ViewOptions,
}

impl Config {
    pub fn read(options: &Options) -> Self {
        let (list, port) = (options.text("database.hostname"), options.int("database.port") as u16);
        let hosts = parse_hosts(list, port).unwrap_or_default();
        if hosts.is_empty() && !list.is_empty() {
            options.reject("database.hostname", "must be a host, or a list of them such as db1,db2:5433");
        }
        let (host, port) = hosts.first().cloned().unwrap_or_default();
        let config = Self {
            common: Common::read(options, "postgresql"),
            connection: Settings::at(host, port, options, |name| options.get(name).map(PathBuf::from)),
            hosts,
            slot: options.text("slot.name").to_owned(),
            failover: options.get("slot.failover").map(|_| options.flag("slot.failover")),
            trusts_slot: options.text("offset.mismatch.strategy") != "trust_offset",
            confirms_slot: options
                .get("lsn.flush.mode")
                .map_or(options.flag("flush.lsn.source"), |mode| mode != "manual"),
            publication: options.text("publication.name").to_owned(),
            autocreate: match options.get("publication.autocreate.mode") {
                Some("filtered") => Autocreate::Filtered,
                Some("all_tables") => Autocreate::AllTables,
                Some("disabled") => Autocreate::Disabled,
                _ => Autocreate::Own,
            },
            via_root: options.flag("publish.via.partition.root"),
            schemas: Filter::read(options, "schema.include.list", "schema.exclude.list"),
            tables: Filter::read(options, "table.include.list", "table.exclude.list"),
            columns: Filter::read(options, "column.include.list", "column.exclude.list"),
            special_columns: Columns::read(options),
            portions: Portions::read(options),
            identities: Identities::read(options),
            messages: Filter::read(options, "message.prefix.include.list", "message.prefix.exclude.list"),
            counts_transactions: options.flag("provide.transaction.metadata"),
            heartbeat_query: options.get("heartbeat.action.query").map(str::to_owned),
            signals: SignalTable::read(options, "schema.table"),
            snapshot_mode: SnapshotMode::read(options),
            snapshot_threads: options.int("snapshot.max.threads") as usize,
            range_bytes: options.int("snapshot.range.bytes") as u64,
            chunk_rows: options.int("incremental.snapshot.chunk.size") as usize,
            socket_bytes: options.int("stream.socket.buffer.bytes") as usize,
            read_pause: Duration::from_millis(options.int("stream.read.pause.ms") as u64),
            view: ViewOptions::read(options),
        };
        let fits_slot = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
        if config.slot.len() > MAX_NAME_BYTES || !config.slot.bytes().all(fits_slot) {
            options.reject("slot.name", "may hold only lower-case letters, digits and '_', and at most 63 of them");
        }
        if config.publication.len() > MAX_NAME_BYTES || config.publication.contains('\0') {
            options.reject("publication.name", "must be a Postgres name of at most 63 bytes");
        }
        config
    }

    /// Whether there is a slot and a publication at all.
    pub fn streams(&self) -> bool {
        self.snapshot_mode != SnapshotMode::InitialOnly
    }
}

#[cfg(test)]
pub(super) mod tests {
    use lockgate_connector::Problem;
    use lockgate_schemas::Op;

    use super::*;

    pub fn read(extra: &[(&str, &str)]) -> (Config, Vec<Problem>) {
        let base =
            [("topic.prefix", "shop"), ("database.hostname", "db"), ("database.user", "u"), ("database.dbname", "d")];
        let given = base.iter().chain(extra).map(|(key, value)| (key.to_string(), value.to_string())).collect();
        let specs = specs();
        let options = Options::new(&specs, &given);
        (Config::read(&options), options.into_problems())
    }

    #[test]
    fn each_option_is_declared_once() {
        let mut names: Vec<_> = specs().iter().map(|spec| spec.name).collect();
        names.sort_unstable();
        assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None);
    }

    #[test]
    fn an_ordinary_debezium_config_is_accepted() {
        let (config, problems) = read(&[
            ("plugin.name", "pgoutput"),
            ("heartbeat.interval.ms", "10000"),
            ("schema.name.adjustment.mode", "avro"),
            ("snapshot.mode", "never"),
            ("skipped.operations", "t, D"),
            ("slot.drop.on.stop", "false"),
        ]);
        assert_eq!(problems, []);
        assert_eq!(
            (config.snapshot_mode, config.common.skipped),
            (SnapshotMode::NoData, vec![Op::Truncate, Op::Delete])
        );
    }

    #[test]
    fn what_cannot_be_followed_is_refused_by_name() {
        for (option, value) in [
            ("column.mask.hash.CRC32.with.salt.x", "public.a.b"),
            ("column.mask.with.5.char", "public.a.b"),
            ("column.truncate.to.many.chars", "public.a.b"),
            ("replica.identity.autoset.values", "public.a:ALL"),
            ("signal.enabled.channels", "source,jmx"),
            ("snapshot.select.statement.overrides.public.a", "SELECT 1"),
            ("message.key.columns", "public.a.b"),
            ("snapshot.mode", "configuration_based"),
            ("skipped.operations", "x"),
            ("slot.name", "Shop"),
            ("topic.prefix", "a b"),
            ("table.include.list", "public.(a"),
        ] {
            let named: Vec<_> = read(&[(option, value)]).1.into_iter().map(|problem| problem.option).collect();
            assert_eq!(named, [option]);
        }
    }
}
