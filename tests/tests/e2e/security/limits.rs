use lockgate_tests::Reply;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{assert_has, start};

async fn status_of(connection: &mut TcpStream, request: &str) -> String {
    connection.write_all(request.as_bytes()).await.unwrap();
    let mut start = [0; "HTTP/1.1 200".len()];
    connection.read_exact(&mut start).await.unwrap();
    String::from_utf8_lossy(&start[9..]).into_owned()
}

#[tokio::test]
async fn what_is_too_large_or_too_deep_is_refused() {
    let worker = start(&[], &[]).await;
    for (header, status) in
        [("content-length: 16777217".to_owned(), "413"), (format!("x: {}", "a".repeat(70_000)), "431")]
    {
        let request = format!("POST /connectors HTTP/1.1\r\nhost: localhost\r\n{header}\r\n\r\n");
        assert_eq!(status_of(&mut TcpStream::connect(worker.id()).await.unwrap(), &request).await, status);
    }
    for path in ["/connectors", "/apply"] {
        let nested = Reply::of(worker.request(Method::POST, path).body("[".repeat(100_000))).await;
        assert_has(&nested.refusal(400), "recursion limit");
    }
    for (config, wanted) in [
        ((0..=5_000).map(|n| (format!("option.{n}"), json!(n))).collect::<Value>(), "5000 options"),
        (json!({"a".repeat(513): "1"}), "512 bytes"),
        (json!({"note": "a".repeat(1 << 20)}), "1048576 bytes"),
        (json!({"note": "${env:A}".repeat(257)}), "256 placeholders"),
    ] {
        assert_has(&worker.put_connector("large", config).await.refusal(400), wanted);
    }
    assert_has(&worker.post("/check", json!({"schemas": vec![0; 5_001]})).await.refusal(400), "takes 5000");
}

#[tokio::test]
async fn strangers_with_slow_headers_make_way_and_a_known_caller_does_not() {
    const HEAD: &str = "GET /connectors HTTP/1.1\r\nhost: localhost\r\n";
    let worker = start(&[("api.token", "sesame")], &[]).await;
    let (mut known, whole) =
        (TcpStream::connect(worker.id()).await.unwrap(), format!("{HEAD}authorization: Bearer sesame\r\n\r\n"));
    assert_eq!(status_of(&mut known, &whole).await, "200");
    let mut strangers = Vec::new();
    for _ in 0..260 {
        strangers.push(TcpStream::connect(worker.id()).await.unwrap());
        strangers.last_mut().unwrap().write_all(HEAD.as_bytes()).await.unwrap();
    }
    worker.get("/health").await.expect(200);
    assert_eq!(strangers[0].read(&mut [0]).await.unwrap_or(0), 0, "the oldest is closed");
    assert_eq!(status_of(&mut strangers[259], "\r\n").await, "401");

    known.write_all(format!("{HEAD}connection: close\r\n\r\n").as_bytes()).await.unwrap();
    let mut rest = String::new();
    known.read_to_string(&mut rest).await.unwrap();
    assert_has(&rest, "HTTP/1.1 401");
}
