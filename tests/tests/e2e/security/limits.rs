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
    let schema = worker.request(Method::POST, "/subjects/large/versions").body(" ".repeat((8 << 20) + 1));
    assert_has(&Reply::of(schema).await.refusal(413), "8388608 bytes");
}

#[tokio::test]
async fn one_too_many_is_refused_with_the_limit() {
    let worker = start(&[], &[]).await;
    let headers: Value = (0..101).map(|n| (format!("h{n}"), json!(n))).collect();
    for (path, body, wanted) in [
        ("/topics/t/batch", json!({"messages": vec![json!({"value": "a"}); 10_001]}), "takes 10000 messages"),
        ("/topics/t/batch", json!({"messages": [{"value": "a", "headers": headers}]}), "more than 100 headers"),
        ("/topics/t/consumers/app/pull?max=10001", Value::Null, "from 1 to 10000"),
    ] {
        assert_has(&worker.post(path, body).await.refusal(400), wanted);
    }
    for (broker, addresses, queues, wanted) in [
        ("activemq", 17, 1, "more than 16 addresses"),
        ("activemq", 1, 1001, "names more than 1000"),
        ("rabbitmq", 1, 201, "lets a connector read 200"),
    ] {
        let uri = vec![format!("amqp://{}", worker.id()); addresses].join(",");
        let queue = (0..queues).map(|n| format!("q{n}")).collect::<Vec<_>>().join(",");
        let config = json!({"connector.class": "AmqpSource", "broker": broker, "uri": uri, "queue": queue});
        assert_has(&worker.put_connector("many", config).await.refusal(400), wanted);
    }
}

#[tokio::test]
async fn loggers_are_bounded_in_number_and_in_name() {
    let most = (0..980).map(|n| format!("early.{n}=info")).collect::<Vec<_>>().join(",");
    let worker = start(&[], &[("LOCKGATE_LOG", most.as_str())]).await;
    let set = async |name: &str| worker.put(&format!("/admin/loggers/{name}"), json!({"level": "INFO"})).await;
    assert_has(&set(&"a".repeat(257)).await.refusal(400), "256 bytes");
    set(&"a".repeat(256)).await.expect(200);
    let count = worker.get("/admin/loggers").await.expect(200).as_object().unwrap().len();
    for n in count..1000 {
        set(&format!("late.{n}")).await.expect(200);
    }
    assert_has(&set("another").await.refusal(400), "1000 loggers");
    set("early.0").await.expect(200);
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
