//! TLS and passwords. A snapshot takes an SQL connection and a stream a replication connection, so
//! a row from each shows that both got in.

use std::process::Command;

use lockgate_tests::{Database, LogKind, PASSWORD, Postgres, PostgresOptions, Worker, amend, run, unique};
use serde_json::{Value, json};

struct Setup {
    shop: Database,
    worker: Worker,
}

impl Setup {
    async fn start(tls: bool, auth: &str) -> Self {
        let server = Postgres::start(PostgresOptions { tls, auth: Some(auth), ..Default::default() }).await;
        let shop = server.database().await;
        shop.execute("create table t (id serial primary key); insert into t default values").await;
        Self { shop, worker: Worker::start(LogKind::Embedded).await }
    }

    fn tls(&self, mode: &str, host: &str, root: Option<&str>) -> Value {
        let root = root.map(|name| self.shop.server().file(name));
        json!({"database.sslmode": mode, "database.hostname": host, "database.sslrootcert": root})
    }

    async fn gets_in(&self, changes: Value) {
        let name = unique("source");
        let config = amend(self.shop.source_config(changes), json!({"slot.name": name, "topic.prefix": name}));
        self.worker.create(&name, config).await;
        let (topic, rows) = (format!("{name}.public.t"), self.shop.count("t").await as usize);
        self.worker.wait_for_records(&topic, rows).await;
        self.shop.execute("insert into t default values").await;
        assert_eq!(self.worker.wait_for_records(&topic, rows + 1).await[rows]["value"]["op"], "c");
        self.worker.stop_connector(&name).await;
    }

    async fn is_refused(&self, changes: Value, cause: &str) {
        let message = self.worker.put_connector("refused", self.shop.source_config(changes)).await.refusal(400);
        assert!(message.contains(cause), "{message}");
        assert!(!message.contains(PASSWORD) && !message.contains("wrong-secret"), "{message}");
    }
}

#[tokio::test]
async fn each_ssl_mode_verifies_what_libpq_does() {
    let setup = Setup::start(true, "scram-sha-256").await;
    let (name, address) = ("localhost", "127.0.0.1");
    setup.gets_in(setup.tls("verify-full", name, Some("ca.crt"))).await;
    setup.gets_in(setup.tls("verify-ca", address, Some("ca.crt"))).await;
    for mode in ["require", "prefer", "allow"] {
        setup.gets_in(setup.tls(mode, address, None)).await;
    }
    for mode in ["verify-full", "verify-ca", "require"] {
        setup.is_refused(setup.tls(mode, name, Some("other-ca.crt")), "certificate does not verify").await;
    }
    setup.is_refused(setup.tls("verify-full", address, Some("ca.crt")), "not valid for name").await;
    setup.is_refused(setup.tls("verify-full", name, None), "certificate does not verify").await;
    setup.is_refused(setup.tls("verify-ca", name, None), "needs a root certificate").await;
    setup.is_refused(setup.tls("verify-ca", name, Some("missing.crt")), "missing.crt").await;
    setup.is_refused(setup.tls("verify-ca", name, Some("server.key")), "no PEM or DER certificate").await;
    setup.is_refused(setup.tls("disable", name, None), "pg_hba.conf").await;
    setup.is_refused(json!({"database.password": "wrong-secret"}), "password authentication failed").await;
    setup.is_refused(json!({"database.password": null}), "none is configured").await;
}

#[tokio::test]
async fn a_self_signed_certificate_is_its_own_root() {
    let setup = Setup::start(true, "scram-sha-256").await;
    let server = setup.shop.server();
    server.stop().await;
    // The command in Postgres's manual. It names the host only in the subject.
    let arguments = "req -new -x509 -days 2 -nodes -text -out server.crt -keyout server.key -subj /CN=localhost";
    let mut openssl = Command::new("openssl");
    openssl.current_dir(server.file("")).args(arguments.split(' '));
    run(openssl).await.success();
    server.start_again().await;

    setup.gets_in(setup.tls("verify-full", "localhost", Some("server.crt"))).await;
    setup.is_refused(setup.tls("verify-full", "127.0.0.1", Some("server.crt")), "not valid for name").await;
    setup.is_refused(setup.tls("verify-ca", "localhost", Some("ca.crt")), "certificate does not verify").await;
}

#[tokio::test]
async fn a_client_certificate_logs_in() {
    let setup = Setup::start(true, "cert").await;
    let server = setup.shop.server();
    let mut openssl = Command::new("openssl");
    openssl
        .current_dir(server.file(""))
        .args("pkcs8 -topk8 -nocrypt -in client.key -outform DER -out client.pk8".split(' '));
    run(openssl).await.success();

    let verified = amend(setup.tls("verify-full", "localhost", Some("ca.crt")), json!({"database.password": ""}));
    let identity = |cert, key| {
        amend(verified.clone(), json!({"database.sslcert": server.file(cert), "database.sslkey": server.file(key)}))
    };
    setup.gets_in(identity("client.crt", "client.key")).await;
    setup.gets_in(identity("client.crt", "client.pk8")).await;
    setup.is_refused(verified.clone(), "requires a valid client certificate").await;
    setup.is_refused(identity("client.crt", "server.key"), "does not belong").await;
}

#[tokio::test]
async fn every_password_method_works_without_tls() {
    for method in ["scram-sha-256", "md5", "password"] {
        let setup = Setup::start(false, method).await;
        setup.gets_in(json!({})).await;
        setup.is_refused(json!({"database.password": "wrong-secret"}), "password authentication failed").await;
        setup.is_refused(json!({"database.sslmode": "require"}), "does not offer TLS").await;
    }
}

#[tokio::test]
async fn a_unix_socket_works_and_time_outs_of_the_database_do_not_apply() {
    let setup = Setup::start(false, "reject").await;
    let socket = json!({"database.hostname": setup.shop.value("show unix_socket_directories").await});
    setup.shop.execute(&format!("alter database {} set idle_session_timeout = '300ms'", setup.shop.name())).await;
    setup.gets_in(socket.clone()).await;
    setup.is_refused(amend(socket, json!({"database.dbname": "missing"})), "does not exist").await;
    assert!(!setup.shop.server().log().contains("idle-session timeout"));
}
