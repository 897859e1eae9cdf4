use std::path::Path;

use lockgate_tests::{LogKind, Worker, WorkerOptions, make_certificates, scratch_folder};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{assert_has, assert_lacks, cli, refusal_to_start, start};

/// With `server.pem` and `client.pem`, which each hold a key and its certificate.
async fn certificates() -> TempDir {
    let folder = scratch_folder();
    make_certificates(folder.path(), "operator").await;
    for name in ["server", "client"] {
        let both = ["key", "crt"].map(|kind| read(folder.path(), &format!("{name}.{kind}"))).concat();
        std::fs::write(folder.path().join(format!("{name}.pem")), both).unwrap();
    }
    folder
}

fn read(folder: &Path, name: &str) -> String {
    std::fs::read_to_string(folder.join(name)).unwrap()
}

/// By the name in its certificate.
async fn status(worker: &Worker, options: &[&str]) -> lockgate_tests::Output {
    let url = worker.url().replace("127.0.0.1", "localhost");
    cli(worker, &[("LOCKGATE_URL", &url)], &[&["status"], options].concat()).await
}

#[tokio::test]
async fn https_serves_those_who_trust_it_while_others_stall() {
    let folder = certificates().await;
    let [store, ca, other] =
        ["server.pem", "ca.crt", "other-ca.crt"].map(|it| format!("{}/{it}", folder.path().display()));
    let worker = start(&[("listeners.https.ssl.keystore.location", &store)], &[]).await;
    assert_has(&read(worker.folder(), "stdout"), "listening on https://");
    assert_has(&status(&worker, &["--ca-cert", &other]).await.stderr, "--ca-cert");
    let plain = worker.url().replace("https", "http");
    assert!(!cli(&worker, &[("LOCKGATE_URL", &plain)], &["status"]).await.status.success());

    let mut stalled = TcpStream::connect(worker.id()).await.unwrap();
    stalled.write_all(b"\x16\x03\x01").await.unwrap();
    status(&worker, &["--ca-cert", &ca]).await.success();
    assert_eq!(stalled.read(&mut [0]).await.unwrap(), 0, "a handshake that never ends is cut off");
}

#[tokio::test]
async fn keys_may_be_inline_and_clients_may_need_their_own() {
    let folder = certificates().await;
    let [key, chain] = ["server.key", "server.crt"].map(|name| read(folder.path(), name).replace('\n', " "));
    let [ca, client] = ["ca.crt", "client.pem"].map(|name| format!("{}/{name}", folder.path().display()));
    let properties = [
        ("listeners.https.ssl.keystore.type", "PEM"),
        ("listeners.https.ssl.keystore.key", &key),
        ("listeners.https.ssl.keystore.certificate.chain", &chain),
        ("listeners.https.ssl.truststore.location", &ca),
        ("listeners.https.ssl.client.auth", "required"),
        ("listeners.https.ssl.enabled.protocols", "TLSv1.3"),
    ];
    let worker = start(&properties, &[]).await;
    assert!(!status(&worker, &["--ca-cert", &ca]).await.status.success());
    status(&worker, &["--ca-cert", &ca, "--client-cert", &client]).await.success();
}

#[tokio::test]
async fn workers_call_one_another_over_https() {
    let folder = certificates().await;
    let [store, ca, client] =
        ["server.pem", "ca.crt", "client.pem"].map(|it| format!("{}/{it}", folder.path().display()));
    let properties = [
        ("listeners.https.ssl.keystore.location", &*store),
        ("listeners.https.ssl.truststore.location", &ca),
        ("listeners.https.ssl.client.auth", "required"),
        ("rest.advertised.host.name", "localhost"),
    ];
    let leader =
        Worker::start_with(LogKind::Kafka, WorkerOptions { properties: &properties, ..Default::default() }).await;
    let follower = leader.another().await;
    follower.write_file("names-value.avsc", r#""string""#);
    let url = follower.url().replace("127.0.0.1", "localhost");
    let arguments = ["apply", "names-value.avsc", "--url", &url, "--ca-cert", &ca, "--client-cert", &client];
    assert_has(&follower.cli(&arguments).await.success(), "created");
    assert_has(&leader.log(), "registered a schema");
}

#[tokio::test]
async fn unusable_keys_are_named_and_never_quoted() {
    let folder = certificates().await;
    let key = read(folder.path(), "client.key");
    std::fs::write(folder.path().join("mixed.pem"), key.clone() + &read(folder.path(), "server.crt")).unwrap();
    let store = |name: &str| format!("listeners.https.ssl.keystore.location={}/{name}\n", folder.path().display());
    let https = |more: &str| format!("listeners=https://127.0.0.1:0\n{more}");
    for (properties, wanted) in [
        (https(""), "keystore.location: is needed"),
        (https(&store("mixed.pem")), "the key's own certificate"),
        (https(&store("server.crt")), "no unencrypted PEM key"),
        (https(&store("client.key")), "no PEM certificate"),
        (https("listeners.https.ssl.keystore.type=JKS"), "export the store as PEM"),
        (https(&store("server.pem")) + "listeners.https.ssl.client.auth=required", "client.auth: needs"),
        (store("server.pem"), "is plain HTTP"),
    ] {
        let said = refusal_to_start(&properties).await;
        assert_has(&said, wanted);
        assert_lacks(&said, key.lines().nth(1).unwrap());
    }
}
