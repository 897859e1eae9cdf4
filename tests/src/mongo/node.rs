use std::fs::{self, Permissions};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mongodb::Client;
use mongodb::bson::{Document, doc};
use mongodb::options::ClientOptions;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{MongoOptions, RETENTION_HOURS, client_options};
use crate::tools::installed;
use crate::{Process, eventually, free_port, scratch_folder};

/// What members prove themselves to each other with, under access control.
const CLUSTER_KEY: &str = "keyOfTheTestCluster";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Member,
    Config,
    Shard,
    Router,
}

/// One `mongod` or `mongos`. The harness logs in to it as a fellow member, which works before any user exists.
pub(super) struct Node {
    process: Mutex<Option<Arc<Process>>>,
    program: &'static str,
    arguments: Vec<String>,
    port: u16,
    client_options: ClientOptions,
    folder: TempDir,
}

impl Node {
    /// `set` is the name of its replica set, or for a router the address of the config servers.
    pub async fn new(role: Role, set: &str, options: MongoOptions<'_>) -> Node {
        let (port, folder) = (free_port(), scratch_folder());
        let mut settings = settings(role, set, port);
        let mut uri = format!("mongodb://127.0.0.1:{port}/?directConnection=true");
        if options.access_control {
            let key = folder.path().join("key");
            fs::write(&key, CLUSTER_KEY).expect("the key");
            fs::set_permissions(&key, Permissions::from_mode(0o600)).expect("the key is ours");
            settings["security"] = json!({"keyFile": key});
            uri = uri.replacen("://", &format!("://__system:{CLUSTER_KEY}@"), 1);
            uri += if role == Role::Router { "&authSource=admin" } else { "&authSource=local" };
        }
        // In a file, since arguments may override a file's settings but not each other.
        fs::write(folder.path().join("settings.yaml"), settings.to_string()).expect("the settings");
        fs::create_dir(folder.path().join("data")).expect("a folder");

        let (program, arguments) =
            if role == Role::Router { ("mongos", &[][..]) } else { ("mongod", options.arguments) };
        let arguments = arguments.iter().map(|argument| argument.to_string()).collect();
        let mut client_options = client_options(&uri, options).await;
        client_options.server_selection_timeout = Some(Duration::from_secs(10));
        Node { process: Mutex::default(), program, arguments, port, client_options, folder }
    }

    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn process(&self) -> Arc<Process> {
        self.process.lock().unwrap().clone().expect("the server was started")
    }

    pub async fn start(&self) {
        let mut command = Command::new(installed(&format!("mongodb/bin/{}", self.program)));
        command.current_dir(self.folder.path()).args(["--config", "settings.yaml"]).args(&self.arguments);
        let process = Arc::new(Process::spawn(self.program, command, &self.folder.path().join("log"), libc::SIGKILL));
        *self.process.lock().unwrap() = Some(process.clone());
        eventually("MongoDB to start", async || {
            process.assert_running();
            TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).map_err(|error| error.to_string())?;
            self.try_command(doc! {"ping": 1}).await
        })
        .await;
    }

    pub async fn stop(&self) {
        self.process().stop(libc::SIGTERM).await;
    }

    pub fn client(&self) -> Client {
        Client::with_options(self.client_options.clone()).expect("a client")
    }

    pub async fn try_command(&self, command: Document) -> Result<Document, String> {
        if let Some(status) = self.process().exit_status() {
            return Err(format!("{} ended with {status}", self.program));
        }
        self.client().database("admin").run_command(command).await.map_err(|error| error.kind.to_string())
    }

    pub async fn command(&self, command: Document) -> Document {
        let name = command.keys().next().cloned().unwrap_or_default();
        self.try_command(command).await.unwrap_or_else(|error| panic!("{name} failed on {}: {error}", self.host()))
    }

    /// Whether it answers `hello` with this flag set.
    pub async fn is(&self, flag: &str) -> bool {
        self.try_command(doc! {"hello": 1}).await.is_ok_and(|reply| reply.get_bool(flag).unwrap_or(false))
    }
}

fn settings(role: Role, set: &str, port: u16) -> Value {
    let mut settings = json!({
        "net": {"bindIp": "127.0.0.1", "port": port, "unixDomainSocket": {"enabled": false}},
        "systemLog": {"quiet": true},
        "setParameter": {"enableTestCommands": true, "diagnosticDataCollectionEnabled": false},
    });
    if role == Role::Router {
        settings["sharding"] = json!({"configDB": set});
        settings["setParameter"]["mongosShutdownTimeoutMillisForSignaledShutdown"] = 0.into();
        return settings;
    }
    settings["replication"] = json!({"replSetName": set, "oplogSizeMB": 1});
    settings["storage"] = json!({
        "dbPath": "data",
        // The oplog is cut only up to the last periodic checkpoint.
        "syncPeriodSecs": 3,
        "oplogMinRetentionHours": RETENTION_HOURS,
        "wiredTiger": {"engineConfig": {"cacheSizeGB": 0.5}},
    });
    settings["setParameter"]["periodicNoopIntervalSecs"] = 1.into();
    settings["setParameter"]["shutdownTimeoutMillisForSignaledShutdown"] = 100.into();
    if role != Role::Member {
        settings["sharding"] = json!({"clusterRole": if role == Role::Config { "configsvr" } else { "shardsvr" }});
    }
    settings
}
