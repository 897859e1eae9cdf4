//! Worker processes, which are started again whenever they end, as by a service manager.

use std::cell::{Cell, RefCell};
use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use lockgate_tests::{Database, Failpoints, Process, Rest, free_port, lockgate, scratch_folder};
use reqwest::Method;
use serde_json::Value;
use tempfile::TempDir;
use tokio::time::sleep;

use crate::journal::Journal;
use crate::proxy::Proxy;
use crate::servers::Servers;

pub const SESSION_TIMEOUT: Duration = Duration::from_secs(6);
const RESTART_DELAY: Duration = Duration::from_millis(500);
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// A cluster, or a worker on its own.
pub struct Site {
    /// Also of its Postgres source's slot.
    pub name: &'static str,
    pub members: Vec<Member>,
    pub failpoints: Failpoints,
    /// Where its Postgres sinks write.
    pub target: Database,
    /// The index of the member that was last named as the leader.
    pub leader: Cell<usize>,
    /// As they were last shown.
    pub statuses: RefCell<Value>,
    /// Members take turns at requests.
    turn: Cell<usize>,
}

pub struct Member {
    pub name: String,
    port: u16,
    /// Through which the other members reach it.
    pub link: Proxy,
    /// It is not to be started again yet.
    pub stays_down: Cell<bool>,
    rest: Rest,
    pub folder: TempDir,
    log: PathBuf,
    process: RefCell<Option<Rc<Process>>>,
}

impl Site {
    pub async fn cluster(servers: &Servers, journal: &Journal) -> Site {
        let session = SESSION_TIMEOUT.as_millis();
        let members = servers.kafka_links.iter().enumerate().map(|(index, link)| {
            let properties = move |advertised| {
                let kafka = link.port;
                format!("bootstrap.servers=127.0.0.1:{kafka}\nsession.timeout.ms={session}\nrest.advertised.port={advertised}")
            };
            Member::new(format!("worker{index}"), properties, journal)
        });
        Site::new("cluster", join_all(members).await, servers).await
    }

    pub async fn edge(servers: &Servers, journal: &Journal) -> Site {
        Site::new("edge", vec![Member::new("edge".to_owned(), |_| "data.dir=data".to_owned(), journal).await], servers)
            .await
    }

    async fn new(name: &'static str, members: Vec<Member>, servers: &Servers) -> Site {
        let (failpoints, target) = (Failpoints::new(), servers.target.database().await);
        Site {
            name,
            members,
            failpoints,
            target,
            leader: Cell::new(0),
            statuses: RefCell::default(),
            turn: Cell::new(0),
        }
    }

    /// Keeps the members running, and watches their tasks. It never returns.
    pub async fn run(&self, journal: &Journal) {
        let members = join_all(self.members.iter().map(|member| member.run(&self.failpoints, journal)));
        tokio::join!(members, self.watch(journal));
    }

    async fn watch(&self, journal: &Journal) {
        loop {
            sleep(WATCH_INTERVAL).await;
            let look = async |path| self.try_send(Method::GET, path, &Value::Null, WATCH_INTERVAL).await;
            let Ok(Ok(connectors)) = look("/connectors?expand=status").await.map(|text| text.parse::<Value>()) else {
                continue;
            };
            for (name, connector) in connectors.as_object().into_iter().flatten() {
                let tasks = connector["status"]["tasks"].as_array().into_iter().flatten();
                for task in tasks.filter(|task| task["state"] == "FAILED") {
                    journal.fail(format!("a task of {name} has failed: {task}"));
                }
            }
            self.statuses.replace(connectors);
            if let Ok(Ok(cluster)) = look("/cluster").await.map(|text| text.parse::<Value>()) {
                let leader = self
                    .members
                    .iter()
                    .position(|member| cluster["leader"] == format!("127.0.0.1:{}", member.link.port));
                self.leader.set(leader.unwrap_or(self.leader.get()));
            }
        }
    }

    /// The body of the next member's answer, if that is a success.
    pub async fn try_send(&self, method: Method, path: &str, body: &Value, limit: Duration) -> Result<String, String> {
        let member = &self.members[self.turn.replace(self.turn.get() + 1) % self.members.len()];
        let request = member.rest.request(method, path).timeout(limit);
        let request = if body.is_null() { request } else { request.json(body) };
        let response = request.send().await.map_err(|error| error.to_string())?;
        let (status, text) = (response.status(), response.text().await.map_err(|error| error.to_string())?);
        if status.is_success() { Ok(text) } else { Err(format!("{status} from {}: {text}", member.name)) }
    }

    /// For what a worker logged and, being killed, never showed.
    pub fn search_logs(&self, journal: &Journal) {
        for member in &self.members {
            let is_bad =
                |line: &&str| line.contains("panicked at") || line.contains(" ERROR ") && line.contains("stopped: ");
            if let Some(line) = member.log().lines().find(is_bad) {
                journal.fail(format!("{} logged: {line}", member.name));
            }
        }
    }
}

impl Member {
    async fn new(name: String, properties: impl FnOnce(u16) -> String, journal: &Journal) -> Member {
        let (port, folder) = (free_port(), scratch_folder());
        let link = Proxy::before(port).await;
        fs::write(folder.path().join("worker.properties"), properties(link.port)).expect("the properties");
        let log = journal.folder.join(format!("{name}.log"));
        fs::write(&log, "").expect("an empty log");
        Member {
            name,
            rest: Rest::new(format!("http://127.0.0.1:{port}")),
            port,
            link,
            stays_down: Cell::new(false),
            folder,
            log,
            process: RefCell::default(),
        }
    }

    pub fn process(&self) -> Option<Rc<Process>> {
        self.process.borrow().clone().filter(|process| process.exit_status().is_none())
    }

    /// Also if it has just ended.
    pub fn had_process(&self, id: u32) -> bool {
        self.process.borrow().as_ref().is_some_and(|process| process.id() == id)
    }

    fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).expect("the log")).into_owned()
    }

    async fn run(&self, failpoints: &Failpoints, journal: &Journal) {
        loop {
            let starts = self.log().matches("listening on").count();
            let mut command = lockgate();
            command.current_dir(self.folder.path()).envs([failpoints.env()]);
            command.args(["run", "worker.properties", "--listen", &format!("127.0.0.1:{}", self.port)]);
            // SAFETY: it is one system call. A write past the limit on file sizes then fails, as on a full disk.
            unsafe {
                command.pre_exec(|| {
                    libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
                    Ok(())
                });
            }
            let process = Rc::new(Process::spawn(&self.name, command, &self.log, libc::SIGKILL));
            self.process.replace(Some(process.clone()));
            let status = loop {
                match process.exit_status() {
                    Some(status) => break status,
                    None => sleep(Duration::from_millis(100)).await,
                }
            };
            journal.note(&format!("{} ended with {status}", self.name));
            // A worker does not start while Kafka is out of reach.
            let gave_up = status.code() == Some(1) && self.log().matches("listening on").count() == starts;
            if !(status.success() || gave_up || matches!(status.signal(), Some(libc::SIGKILL | libc::SIGTERM))) {
                // There is one if `ulimit -c` allows it.
                let _ = fs::copy(self.folder.path().join("core"), journal.folder.join("core"));
                journal.fail(format!("{} ended by itself, with {status}", self.name));
            }
            sleep(RESTART_DELAY).await;
            while self.stays_down.get() {
                sleep(RESTART_DELAY).await;
            }
        }
    }
}
