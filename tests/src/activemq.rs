use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::tools::installed;
use crate::{LIGHT_JVM, Process, amend, class_path, eventually, free_port, make_certificates, run, scratch_folder};

/// It admits any user who has it.
pub const ACTIVEMQ_PASSWORD: &str = "courier-4Zt";

/// One ActiveMQ Classic broker with a persistent store, as `tests/java/activemq/Broker.java` sets it up.
#[derive(Clone)]
pub struct ActiveMq(Arc<Broker>);

struct Broker {
    process: Mutex<Option<Arc<Process>>>,
    port: u16,
    tls_port: u16,
    openwire_port: u16,
    jms_port: u16,
    folder: TempDir,
}

impl ActiveMq {
    /// For tests that do not stop it.
    pub async fn shared() -> ActiveMq {
        static SHARED: OnceCell<ActiveMq> = OnceCell::const_new();
        SHARED.get_or_init(ActiveMq::start).await.clone()
    }

    pub async fn start() -> ActiveMq {
        let folder = scratch_folder();
        make_certificates(folder.path(), "tester").await;
        let mut openssl = Command::new("openssl");
        let export = "pkcs12 -export -in server.crt -inkey server.key -out server.p12 -passout pass:unused";
        openssl.current_dir(folder.path()).args(export.split(' '));
        run(openssl).await.success();
        let [port, tls_port, openwire_port, jms_port] = [(); 4].map(|()| free_port());
        let broker =
            ActiveMq(Arc::new(Broker { process: Mutex::default(), port, tls_port, openwire_port, jms_port, folder }));
        broker.start_again().await;
        broker
    }

    fn java(&self, main_class: &str) -> Command {
        let classes = format!("{}:{}", installed("activemq-tools").display(), class_path(&["activemq"]));
        let mut command = Command::new("java");
        command.current_dir(self.folder()).args(LIGHT_JVM).arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
        // Otherwise it opens a socket on every interface, only to make its ids unique.
        command.args(["-Dactivemq.idgenerator.hostname=localhost", "-Dactivemq.idgenerator.localport=1"]);
        command.args(["-cp", &classes, main_class]);
        command
    }

    /// On the same ports and data.
    pub async fn start_again(&self) {
        let log = self.folder().join("log");
        fs::write(&log, "").expect("an empty log");
        let mut command = self.java("Broker");
        command
            .arg(ACTIVEMQ_PASSWORD)
            .args([self.0.port, self.0.tls_port, self.0.openwire_port, self.0.jms_port].map(|it| it.to_string()));
        let process = Arc::new(Process::spawn("ActiveMQ", command, &log, libc::SIGKILL));
        *self.0.process.lock().unwrap() = Some(process.clone());
        eventually("ActiveMQ to start", async || {
            process.assert_running();
            process.log().contains("ActiveMQ has started")
        })
        .await;
    }

    /// `kill -9`.
    pub async fn kill(&self) {
        self.process().stop(libc::SIGKILL).await;
    }

    pub async fn restart(&self) {
        self.kill().await;
        self.start_again().await;
    }

    pub fn process(&self) -> Arc<Process> {
        self.0.process.lock().unwrap().clone().expect("the broker was started")
    }

    /// It holds the files of [`make_certificates`].
    pub fn folder(&self) -> &Path {
        self.0.folder.path()
    }

    pub fn uri(&self) -> String {
        format!("amqp://tester:{ACTIVEMQ_PASSWORD}@127.0.0.1:{}", self.0.port)
    }

    /// What is sent there is stored as a JMS message, and not as it came.
    pub fn jms_uri(&self) -> String {
        format!("amqp://tester:{ACTIVEMQ_PASSWORD}@127.0.0.1:{}", self.0.jms_port)
    }

    /// There it demands a client's certificate.
    pub fn tls_uri(&self) -> String {
        format!("amqps://tester:{ACTIVEMQ_PASSWORD}@localhost:{}", self.0.tls_port)
    }

    /// For a connector of this class.
    pub fn config(&self, class: &str, more: Value) -> Value {
        amend(json!({"connector.class": class, "broker": "activemq", "uri": self.uri()}), more)
    }

    /// Runs `tests/java/activemq/Jms.java`, and returns what it prints.
    pub async fn jms(&self, queue: &str, action: &str) -> String {
        let mut command = self.java("Jms");
        command.args([&format!("tcp://127.0.0.1:{}", self.0.openwire_port), ACTIVEMQ_PASSWORD, queue, action]);
        run(command).await.success()
    }
}
