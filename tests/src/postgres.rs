use std::fs;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use tempfile::TempDir;
use tokio::sync::OnceCell;
use tokio_postgres::{Client, NoTls};

use crate::tools::{installed, is_root};
use crate::{Database, Process, eventually, free_port, make_certificates, run, scratch_folder};

/// The password of the superuser `postgres`, on every server.
pub const PASSWORD: &str = "s3cret-of-postgres";

/// The physical slot through which a standby follows its primary.
pub const STANDBY_SLOT: &str = "standby";

const NOBODY: u32 = 65534;

/// An immediate shutdown. Unlike SIGKILL it takes the backends and the shared memory along.
const IMMEDIATE: i32 = libc::SIGQUIT;
const FAST: i32 = libc::SIGINT;

const DEFAULT_SETTINGS: &str = "
    listen_addresses = '127.0.0.1'
    wal_level = logical
    max_connections = 300
    max_wal_senders = 64
    max_replication_slots = 128
    shared_buffers = 64MB
    fsync = off
    full_page_writes = off
    timezone = UTC
    log_line_prefix = '%m %d '
";

#[derive(Debug, Clone, Copy, Default)]
pub struct PostgresOptions<'a> {
    /// For `postgresql.conf`, over the defaults.
    pub settings: &'a [(&'a str, &'a str)],
    /// Serves TLS as `localhost` (not as `127.0.0.1`), and refuses plain TCP. See [`Postgres::file`].
    pub tls: bool,
    /// The `pg_hba.conf` method over TCP, such as `scram-sha-256`, `md5` or `cert`; otherwise `trust`.
    pub auth: Option<&'a str>,
}

/// A server. The harness itself reaches it through a Unix socket, whatever TCP demands.
#[derive(Clone)]
pub struct Postgres(Arc<Server>);

struct Server {
    process: Mutex<Option<Arc<Process>>>,
    port: u16,
    folder: TempDir,
}

impl Postgres {
    /// The server behind [`Database::new`]. Making a slot waits for every open transaction that has
    /// written, in any database: a test that holds one open for long takes a server of its own.
    pub async fn shared() -> Postgres {
        static SHARED: OnceCell<Postgres> = OnceCell::const_new();
        SHARED.get_or_init(|| Postgres::start(PostgresOptions::default())).await.clone()
    }

    pub async fn start(options: PostgresOptions<'_>) -> Postgres {
        let postgres = Postgres::without_data();
        let mut initdb = postgres.server_program("initdb");
        initdb.args(["--pgdata=data", "--username=postgres", "--auth=trust", "--encoding=UTF8"]);
        initdb.args(["--locale=C.UTF-8", "--no-sync"]);
        run(initdb).await.success();
        postgres.configure(options).await;
        postgres.start_again().await;
        // An MD5 hash would shut out SCRAM, and a SCRAM one would turn `md5` into SCRAM.
        let hash = if options.auth == Some("md5") { "md5" } else { "scram-sha-256" };
        let sql = format!("set password_encryption = '{hash}'; alter role postgres password '{PASSWORD}'");
        postgres.connect("postgres").await.batch_execute(&sql).await.expect("the password is set");
        postgres
    }

    fn without_data() -> Postgres {
        let server = Server { process: Mutex::default(), port: free_port(), folder: scratch_folder() };
        hand_over(server.folder.path());
        Postgres(Arc::new(server))
    }

    /// A new server that follows this one, which has no TLS. See [`Postgres::follow`].
    pub async fn standby(&self) -> Postgres {
        let standby = Postgres::without_data();
        standby.follow(self).await;
        standby
    }

    /// Starts this stopped server as a new copy of `primary`, with its settings. It keeps copies of failover slots.
    pub async fn follow(&self, primary: &Postgres) {
        let _ = fs::remove_dir_all(self.file("data"));
        let source =
            format!("host={} port={} user=postgres dbname=postgres", primary.folder().display(), primary.port());
        let mut backup = self.server_program("pg_basebackup");
        backup.args(["--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]);
        backup.args(["--create-slot", "--slot", STANDBY_SLOT, "--dbname", &source]);
        run(backup).await.success();
        let file = self.file("data/postgresql.conf");
        let settings = format!(
            "{}port = {}\nunix_socket_directories = '{}'\nhot_standby_feedback = on\nsync_replication_slots = on\n\
             wal_retrieve_retry_interval = 200ms\n",
            fs::read_to_string(&file).expect("the primary's settings"),
            self.port(),
            self.folder().display()
        );
        fs::write(file, settings).expect("the settings");
        self.start_again().await;
    }

    /// Waits until this standby has a lasting copy of a failover slot, whose reader must be running.
    pub async fn wait_for_slot(&self, primary: &Postgres, slot: &str) {
        eventually(&format!("the standby to have slot {slot}"), async || self.has_slot(primary, slot).await).await;
    }

    /// One look, which also hurries the copy along.
    pub async fn has_slot(&self, primary: &Postgres, slot: &str) -> bool {
        // A copy lasts only once the slot has passed such a record, and a reload wakes the process that copies.
        let hurry = "select pg_log_standby_snapshot()";
        primary.connect("postgres").await.batch_execute(hurry).await.expect("the primary is running");
        let standby = self.connect("postgres").await;
        standby.batch_execute("select pg_reload_conf()").await.expect("the standby is running");
        let copy = "select from pg_replication_slots
                    where slot_name = $1 and synced and not temporary and invalidation_reason is null";
        standby.query_opt(copy, &[&slot]).await.expect("the standby is running").is_some()
    }

    pub async fn promote(&self) {
        let promoted = self.connect("postgres").await.query_one("select pg_promote()", &[]).await;
        assert!(promoted.expect("it is a standby").get::<_, bool>(0), "the promotion takes too long");
    }

    async fn configure(&self, options: PostgresOptions<'_>) {
        let (port, folder) = (self.port().to_string(), self.folder().display().to_string());
        let mut settings = vec![("port", port.as_str()), ("unix_socket_directories", &folder)];
        if options.tls {
            for name in make_certificates(self.folder(), "postgres").await {
                hand_over(&self.file(&format!("{name}.key")));
                hand_over(&self.file(&format!("{name}.crt")));
            }
            settings.extend([("ssl", "on"), ("ssl_ca_file", "../ca.crt")]);
            settings.extend([("ssl_cert_file", "../server.crt"), ("ssl_key_file", "../server.key")]);
        }
        let lines = settings.iter().chain(options.settings);
        let lines: String = lines.map(|(name, value)| format!("{name} = '{}'\n", value.replace('\'', "''"))).collect();
        fs::write(self.file("data/postgresql.conf"), format!("{DEFAULT_SETTINGS}{lines}")).expect("the settings");

        let (host, method) = (if options.tls { "hostssl" } else { "host" }, options.auth.unwrap_or("trust"));
        let rules = format!("local all all trust\nlocal replication all trust\n{host} all all 127.0.0.1/32 {method}\n");
        fs::write(self.file("data/pg_hba.conf"), rules).expect("the access rules");
    }

    fn server_program(&self, name: &str) -> Command {
        let mut command = Command::new(installed(&format!("postgres/bin/{name}")));
        command.current_dir(self.folder());
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// A new, empty database.
    pub async fn database(&self) -> Database {
        Database::create(self.clone(), "").await
    }

    /// With options of `create database`, such as `encoding 'LATIN1' locale 'C' template template0`.
    pub async fn database_with(&self, options: &str) -> Database {
        Database::create(self.clone(), options).await
    }

    pub fn port(&self) -> u16 {
        self.0.port
    }

    pub(crate) fn folder(&self) -> &Path {
        self.0.folder.path()
    }

    /// With TLS: `ca.crt`, `client.crt` and `client.key` (for the role `postgres`), and `other-ca.crt`,
    /// which signed nothing.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    pub fn log(&self) -> String {
        self.process().log()
    }

    fn process(&self) -> Arc<Process> {
        self.0.process.lock().unwrap().clone().expect("the server was started")
    }

    /// A fast shutdown, as by `pg_ctl stop`. It waits for replication clients to confirm what was sent.
    pub async fn stop(&self) {
        self.process().stop(FAST).await;
    }

    /// An immediate shutdown, from which the next start has to recover.
    pub async fn crash(&self) {
        self.process().stop(IMMEDIATE).await;
    }

    /// On the same port and data.
    pub async fn start_again(&self) {
        let mut command = self.server_program("postgres");
        command.args(["-D", "data"]);
        let process = Arc::new(Process::spawn("Postgres", command, &self.file("log"), IMMEDIATE));
        *self.0.process.lock().unwrap() = Some(process.clone());
        eventually("Postgres to start", async || {
            process.assert_running();
            self.try_connect("postgres").await
        })
        .await;
    }

    pub(crate) async fn connect(&self, database: &str) -> Client {
        self.try_connect(database).await.unwrap_or_else(|error| panic!("cannot connect to {database}: {error:?}"))
    }

    pub(crate) async fn try_connect(&self, database: &str) -> Result<Client, tokio_postgres::Error> {
        let mut config = tokio_postgres::Config::new();
        config.host_path(self.folder()).port(self.port()).user("postgres").dbname(database);
        // Text forms are compared between databases, whatever a test has made their defaults.
        config.options("-c timezone=UTC -c datestyle=ISO,MDY -c intervalstyle=postgres -c extra_float_digits=3 -c bytea_output=hex");
        let (client, connection) = config.connect(NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }
}

fn hand_over(path: &Path) {
    if is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).expect("root may change an owner");
    }
}
