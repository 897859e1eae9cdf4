use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use lockgate_connector::Error;
use lockgate_schemas::avro::Compatibility;
use lockgate_schemas::{Schema, Type};
use tokio::net::TcpListener;

use super::{configure, decode, empty_record, open, register, serve};
use crate::subjects::Verdict;

async fn always(status: u16, body: &'static str) -> String {
    serve(Router::new().fallback(async move || (StatusCode::from_u16(status).unwrap(), body))).await
}

async fn hangs_up() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    format!("http://{address}")
}

#[tokio::test]
async fn only_a_missing_or_unusable_schema_is_the_records_fault() {
    let cases = [
        (always(404, r#"{"error_code": 40403, "message": "no"}"#).await, "record", "schema 7 is not in"),
        (always(200, r#"{"schemaType": "PROTOBUF", "schema": ""}"#).await, "record", "only Avro"),
        (always(404, "<html>").await, "fatal", "404"),
        (always(200, "<html>").await, "fatal", "does not answer as a schema registry"),
        (always(401, r#"{"error_code": 401, "message": "hunter2"}"#).await, "fatal", "basic.auth.user.info"),
        (always(429, "").await, "transient", "429"),
        (always(500, r#"{"error_code": 50001, "message": "no leader"}"#).await, "transient", "no leader"),
        (hangs_up().await, "transient", "cannot reach"),
    ];
    for (url, expected, words) in cases {
        let url = url.replace("//", "//me:hunter2@");
        let (converter, _) = configure(&[], &[("schema.registry.url", &url)]).await;
        let (kind, text) =
            match decode(&mut converter.decoder("sink"), &Bytes::from_static(&[0, 0, 0, 0, 7])).await.unwrap_err() {
                Error::Record(text) => ("record", text),
                Error::Fatal(text) => ("fatal", text),
                Error::Transient(text) => ("transient", text),
            };
        assert!(kind == expected && text.contains(words) && !text.contains("hunter2"), "{kind}: {text}");
    }
}

#[tokio::test]
async fn an_outage_moves_on_to_the_next_address_and_a_refusal_does_not() {
    let real = serve(open(&Arc::default(), &[]).await.routes(|_| None)).await;
    let urls = format!("{}, {real}/, {}", always(503, "").await, hangs_up().await);
    let registry = open(&Arc::default(), &[("schema.registry.url", &urls)]).await;
    let subject = "a/b c?#%é";
    assert_eq!(registry.history(subject).await.unwrap(), []);
    assert_eq!(register(&registry, subject, "A").await, Ok(1));
    let Err(Error::Fatal(refusal)) = register(&registry, subject, "B").await else { panic!("B does not follow A") };
    assert!(refusal.contains("409") && refusal.contains("renamed to B"), "{refusal}");

    registry.set_compatibility(subject, Compatibility::None).await.unwrap();
    assert_eq!(register(&registry, subject, "B").await, Ok(2));
    assert_eq!(registry.history(subject).await.unwrap(), ["A", "B"].map(|name| Arc::new(empty_record(name))));
}

#[tokio::test]
async fn both_registries_know_which_version_is_the_latest() {
    let url = serve(open(&Arc::default(), &[]).await.routes(|_| None)).await;
    let outside = open(&Arc::default(), &[("schema.registry.url", &url)]).await;
    let built_in = open(&Arc::default(), &[]).await;
    for registry in [outside, built_in] {
        registry.set_compatibility("s", Compatibility::None).await.unwrap();
        for name in ["A", "B", "C"] {
            register(&registry, "s", name).await.unwrap();
        }
        assert_eq!(registry.latest("s", 2).await.unwrap(), ["B", "C"].map(|name| Arc::new(empty_record(name))));
        assert!(matches!(registry.check("s", &empty_record("B")).await, Ok(Verdict::Known { is_latest: false })));
        assert!(matches!(registry.check("s", &empty_record("C")).await, Ok(Verdict::Known { is_latest: true })));
        assert!(matches!(registry.check("s", &empty_record("D")).await, Ok(Verdict::Compatible)));
    }
}

#[tokio::test]
async fn credentials_go_only_where_they_were_meant_to() {
    let guarded = || {
        serve(Router::new().fallback(async |headers: HeaderMap| match headers.get("authorization") {
            // me:p@ss:
            Some(header) if header == "Basic bWU6cEBzczo=" => (StatusCode::OK, r#"{"id": 1}"#),
            _ => (StatusCode::UNAUTHORIZED, ""),
        }))
    };
    let (workers, other) = (guarded().await, guarded().await);
    const URL: &str = "value.converter.schema.registry.url";
    let worker = [(URL, workers.as_str()), ("value.converter.basic.auth.user.info", "me:p@ss:")];
    let in_url = other.replace("//", "//me:p%40ss%3A@");
    for (url, is_let_in) in [("", true), (&workers, true), (&other, false), (&in_url, true)] {
        let (converter, problems) = configure(&[(URL, url)], &worker).await;
        assert_eq!(problems, []);
        assert_eq!(converter.encoder("t", &Arc::new(Schema::new(Type::Int32))).await.is_ok(), is_let_in, "{url}");
    }
}

#[tokio::test]
async fn an_id_that_the_built_in_registry_gave_out_keeps_its_meaning() {
    let log = Arc::default();
    let before = open(&log, &[]).await;
    assert_eq!((register(&before, "a", "A").await, register(&before, "b", "B").await), (Ok(1), Ok(2)));
    let url = serve(open(&Arc::default(), &[]).await.routes(|_| None)).await;
    let after = open(&log, &[("schema.registry.url", &url)]).await;
    assert_eq!(register(&after, "a", "A").await, Ok(1));
    assert!(matches!(register(&after, "c", "C").await, Err(Error::Fatal(text)) if text.contains("schema id 2")));
    assert!(matches!(after.schema_of_record(crate::wire::SchemaId::Number(2)).await, Err(Error::Fatal(_))));
}
