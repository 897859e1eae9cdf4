//! Every way of logging in, on one broker with a listener for each.

use std::fs;
use std::process::Command;
use std::sync::atomic::Ordering;

use lockgate_log::ClientOverrides;
use lockgate_tests::{KafkaOptions as BrokerOptions, free_port, make_certificates, run};
use tokio::sync::OnceCell;

use super::token_endpoint::{TokenEndpoint, token};
use super::*;

const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";
const SCRAM: &str = "org.apache.kafka.common.security.scram.ScramLoginModule required";
const OAUTH: &str = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required";
const ENDPOINT: &str = "sasl.oauthbearer.token.endpoint.url";

struct Secured {
    kafka: Kafka,
    folder: TempDir,
    tls_port: u16,
    mtls_port: u16,
    sasl_port: u16,
}

async fn secured() -> &'static Secured {
    static SHARED: OnceCell<Secured> = OnceCell::const_new();
    SHARED.get_or_init(Secured::start).await
}

impl Secured {
    async fn start() -> Self {
        let folder = scratch_folder();
        make_certificates(folder.path(), "app").await;
        let script = "cat server.key server.crt > server.pem; cat client.key client.crt > client.pem
            openssl pkcs12 -export -in client.crt -inkey client.key -out client.p12 -passout pass:changeit
            for kind in jks pkcs12; do
                keytool -importcert -noprompt -file ca.crt -keystore ca.$kind -storetype $kind -storepass changeit
            done";
        let mut shell = Command::new("sh");
        shell.current_dir(folder.path()).args(["-ec", script]);
        run(shell).await.success();

        let [server, ca] = ["server.pem", "ca.crt"].map(|file| folder.path().join(file).display().to_string());
        let (tls_port, mtls_port, sasl_port) = (free_port(), free_port(), free_port());
        let listeners = format!("TLS://localhost:{tls_port},MTLS://localhost:{mtls_port},SASL://localhost:{sasl_port}");
        let settings = [
            ("listener.security.protocol.map", "CLIENTS:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,MTLS:SSL,SASL:SASL_SSL"),
            ("ssl.keystore.type", "PEM"),
            ("ssl.keystore.location", &server),
            ("ssl.truststore.type", "PEM"),
            ("ssl.truststore.location", &ca),
            ("listener.name.mtls.ssl.client.auth", "required"),
            ("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER"),
            ("listener.name.sasl.plain.sasl.jaas.config", &format!(r#"{PLAIN} user_app="right" user_own="right";"#)),
            ("listener.name.sasl.scram-sha-256.sasl.jaas.config", &format!("{SCRAM};")),
            ("listener.name.sasl.scram-sha-512.sasl.jaas.config", &format!("{SCRAM};")),
            ("listener.name.sasl.oauthbearer.sasl.jaas.config", &format!("{OAUTH} unsecuredLoginStringClaim_sub=b;")),
            // With any limit, a session ends when its token expires.
            ("connections.max.reauth.ms", "3600000"),
        ];
        let users = ["256", "512"].map(|bits| format!("--add-scram=SCRAM-SHA-{bits}=[name=app,password=right]"));
        let format = users.each_ref().map(String::as_str);
        let options = BrokerOptions { settings: &settings, listeners: &[&listeners], format: &format, jvm: None };
        Self { kafka: Kafka::start(options).await, folder, tls_port, mtls_port, sasl_port }
    }

    fn file(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    /// Over TLS that trusts the broker.
    async fn open(&self, port: u16, settings: &[(&str, &str)]) -> Result<Arc<dyn Log>> {
        let ca = self.file("ca.crt");
        let protocol = if port == self.sasl_port { "SASL_SSL" } else { "SSL" };
        let tls = [("security.protocol", protocol), ("ssl.truststore.type", "PEM"), ("ssl.truststore.location", &ca)];
        let settings = map(&[&tls[..], settings].concat());
        open_kafka(KafkaOptions { bootstrap_servers: format!("localhost:{port}"), group_id: unique("group"), settings })
            .await
    }

    async fn log_in(&self, mechanism: &str, jaas: &str, more: &[(&str, &str)]) -> Result<Arc<dyn Log>> {
        self.open(self.sasl_port, &[&[("sasl.mechanism", mechanism), ("sasl.jaas.config", jaas)][..], more].concat())
            .await
    }
}

/// Uses each kind of client.
async fn assert_works(log: Result<Arc<dyn Log>>) {
    let log = &*log.unwrap();
    let topic = new_topic(log, 1, &[]).await;
    write(&mut *writer(log, "w").await, &records(&topic, "a=1"), "1").unwrap();
    log.commit_group_offsets(&unique("sink"), &[((topic.clone(), 0), 1)].into()).await.unwrap();
    assert_eq!(words(&read_all(log, &topic).await), "a=1");
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, part: &str) {
    let error = result.err().expect("a refusal").to_string();
    assert!(error.contains(part) && !error.contains("hunter2"), "{error}");
}

#[tokio::test]
async fn both_ends_of_tls_are_checked_with_every_kind_of_store() {
    let broker = secured().await;
    let [jks, pkcs12, other, pem, p12] =
        ["ca.jks", "ca.pkcs12", "other-ca.crt", "client.pem", "client.p12"].map(|name| broker.file(name));
    let trusting = |store, password| {
        [("ssl.truststore.type", "JKS"), ("ssl.truststore.location", store), ("ssl.truststore.password", password)]
    };
    assert_works(broker.open(broker.tls_port, &trusting(&jks, "changeit")).await).await;
    assert_works(broker.open(broker.tls_port, &trusting(&pkcs12, "changeit")).await).await;
    assert_refused(broker.open(broker.tls_port, &trusting(&pkcs12, "hunter2")).await, "ssl.truststore.password");

    let holding = |password| [("ssl.keystore.location", &*p12), ("ssl.keystore.password", password)];
    assert_works(broker.open(broker.mtls_port, &holding("changeit")).await).await;
    assert_refused(broker.open(broker.mtls_port, &holding("hunter2")).await, "PKCS#12");
    let in_pem = [("ssl.keystore.type", "PEM"), ("ssl.keystore.location", &pem)];
    assert_works(broker.open(broker.mtls_port, &in_pem).await).await;

    let distrustful = [("ssl.truststore.location", &*other)];
    let (stranger, nameless) =
        tokio::join!(broker.open(broker.tls_port, &distrustful), broker.open(broker.mtls_port, &[]));
    assert_refused(stranger, "certificate verify failed");
    assert_refused(nameless, "security settings");
}

#[tokio::test]
async fn passwords_are_checked_also_those_of_a_connector() {
    let broker = secured().await;
    let jaas = |module, user, password| format!(r#"{module} username="{user}" password="{password}";"#);
    for (mechanism, module) in [("PLAIN", PLAIN), ("SCRAM-SHA-256", SCRAM), ("SCRAM-SHA-512", SCRAM)] {
        assert_works(broker.log_in(mechanism, &jaas(module, "app", "right"), &[]).await).await;
        assert_refused(broker.log_in(mechanism, &jaas(module, "app", "hunter2"), &[]).await, "Authentication failed");
    }

    let log = broker.log_in("PLAIN", &jaas(PLAIN, "app", "right"), &[]).await.unwrap();
    let [none, own, wrong] = [None, Some("right"), Some("hunter2")].map(|password| {
        password.map_or(map(&[]), |password| map(&[("sasl.jaas.config", &jaas(PLAIN, "own", password))]))
    });
    let view = |consumer, admin| log.with_clients(ClientOverrides { producer: &none, consumer, admin }).unwrap();
    assert_works(Ok(view(&own, &own))).await;
    assert_fatal(view(&wrong, &none).topics().await, "Authentication failed");
    assert_fatal(
        view(&own, &wrong).ensure_topic(&unique("topic"), &TopicSpec::default()).await,
        "Authentication failed",
    );
    let options = WriterOptions { buffer_bytes: BUFFER_BYTES, producer: wrong.clone() };
    assert_fatal(log.writer("w", options).await, "Authentication failed");
}

#[tokio::test]
async fn tokens_come_from_an_endpoint_or_a_file() {
    let (broker, endpoint) = (secured().await, TokenEndpoint::start().await);
    let with_secret = |secret| {
        [
            (ENDPOINT, &*endpoint.url),
            ("sasl.oauthbearer.client.credentials.client.id", "app"),
            ("sasl.oauthbearer.client.credentials.client.secret", secret),
            ("sasl.oauthbearer.scope", "kafka"),
        ]
    };
    let bare = format!("{OAUTH};");
    assert_refused(broker.log_in("OAUTHBEARER", &bare, &with_secret("hunter2")).await, "(invalid_client)");
    broker.log_in("OAUTHBEARER", &bare, &with_secret("right")).await.unwrap().topics().await.unwrap();

    let file = broker.file("token");
    let url = format!("file:{file}");
    fs::write(&file, token(3600) + "\r\n").unwrap();
    assert_works(broker.log_in("OAUTHBEARER", &bare, &[(ENDPOINT, &url)]).await).await;
    fs::write(broker.file("token-2"), "hunter2").unwrap();
    assert_refused(broker.log_in("OAUTHBEARER", &bare, &[(ENDPOINT, &format!("{url}-2"))]).await, "invalid_token");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn idle_clients_outlive_their_tokens_and_the_endpoints_outage() {
    let (broker, endpoint) = (secured().await, TokenEndpoint::start().await);
    let jaas = format!(r#"{OAUTH} clientId="app" clientSecret="right" scope="kafka" extension_logicalCluster="c 1";"#);
    let handler = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler";
    let settings = [(ENDPOINT, &*endpoint.url), ("sasl.login.callback.handler.class", handler)];
    let log = &*broker.log_in("OAUTHBEARER", &jaas, &settings).await.unwrap();
    let topic = new_topic(log, 1, &[]).await;
    let mut idle = writer(log, "w").await;
    let mut reader = log.reader(&[((topic.clone(), 0), ReadFrom::Start)].into(), BUFFER_BYTES).await.unwrap();
    let issued = endpoint.issued.load(Ordering::SeqCst);
    eventually("the token to expire", async || endpoint.issued.load(Ordering::SeqCst) >= issued + 2).await;
    write(&mut *idle, &records(&topic, "a=1"), "1").unwrap();
    assert_eq!(words(&reader.poll(Duration::from_secs(60)).await.unwrap()), "a=1");

    endpoint.is_down.store(true, Ordering::SeqCst);
    let lapse =
        eventually("the last token to expire", async || log.reader(&BTreeMap::new(), BUFFER_BYTES).await.err()).await;
    assert!(matches!(&lapse, Error::Transient(text) if text.contains("503")), "{lapse:?}");
    endpoint.is_down.store(false, Ordering::SeqCst);
    eventually("a new token", async || log.reader(&BTreeMap::new(), BUFFER_BYTES).await.is_ok()).await;
    assert_eq!(source_offset(log).await.as_deref(), Some("1"));
}

#[tokio::test]
async fn a_bridge_logs_in_with_its_own_stores_and_masks_its_secrets() {
    use lockgate_tests::{Worker, WorkerOptions};

    let (broker, topic) = (secured().await, unique("bridged"));
    broker.kafka.create_topic(&topic, 1, &[]).await;
    broker.kafka.produce(&topic, [(Some("a"), Some("1"))]).await;
    let properties = [("files.readable.paths", &*broker.file(""))];
    let options = WorkerOptions { properties: &properties, ..WorkerOptions::default() };
    let worker = Worker::start_with(LogKind::Embedded, options).await;
    let config = serde_json::json!({
        "connector.class": "KafkaSource",
        "topics": format!("{topic} -> {topic}.copy"),
        "bootstrap.servers": format!("localhost:{}", broker.mtls_port),
        "security.protocol": "SSL",
        "ssl.truststore.location": broker.file("ca.jks"),
        "ssl.keystore.location": broker.file("client.p12"),
        "consumer.ssl.keystore.password": "changeit",
        "ssl.keystore.password": "changeit",
        "relay": "to",
        "relay.to.connector.class": "KafkaSink",
        "relay.to.declare": true,
        "relay.to.bootstrap.servers": format!("localhost:{}", broker.sasl_port),
        "relay.to.security.protocol": "SASL_SSL",
        "relay.to.ssl.truststore.type": "PEM",
        "relay.to.ssl.truststore.location": broker.file("ca.crt"),
        "relay.to.sasl.mechanism": "SCRAM-SHA-512",
        "relay.to.sasl.jaas.config": format!(r#"{SCRAM} username="app" password="right";"#),
    });
    worker.create("bridge", config).await;
    let copy = format!("{topic}.copy");
    worker.eventually("the copy", async || broker.kafka.read_committed(&copy).await.len() == 1).await;
    let shown = worker.get("/connectors/bridge/config").await.success().to_string();
    assert!(!shown.contains("changeit") && !shown.contains("right"), "{shown}");
}
