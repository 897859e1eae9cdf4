use std::sync::Arc;

use futures_util::future::join_all;
use lockgate_connector::{Config, Error};

use super::flaky_log::{Fault, FlakyLog};
use super::{empty_record, open, register};
use crate::Registry;
use crate::wire::SchemaId;

#[tokio::test]
async fn a_failed_write_spends_its_id_and_counts_if_it_landed() {
    for fault in [Fault::BeforeWriting, Fault::AfterWriting] {
        let log = Arc::<FlakyLog>::default();
        let registry = open(&log, &[]).await;
        *log.next_fault.lock().unwrap() = Some(fault);
        assert!(matches!(register(&registry, "a", "A").await, Err(Error::Transient(_))));
        assert_eq!(register(&registry, "b", "B").await, Ok(2));

        let landed = fault == Fault::AfterWriting;
        assert_eq!(registry.history("a").await.unwrap().len(), usize::from(landed));
        let id = if landed { 1 } else { 3 };
        assert_eq!(register(&registry, "a", "A").await, Ok(id));

        let reopened = open(&log, &[]).await;
        assert_eq!(*reopened.schema_of_record(SchemaId::Number(id)).await.unwrap(), empty_record("A"));
        assert_eq!(reopened.history("a").await.unwrap().len(), 1);
    }
}

#[tokio::test]
async fn a_write_outlives_its_caller() {
    let log = Arc::<FlakyLog>::default();
    let registry = open(&log, &[]).await;
    tokio::select! {
        biased;
        () = async { while log.state.lock().unwrap().is_empty() { tokio::task::yield_now().await } } => {}
        _ = register(&registry, "a", "A") => panic!("the write should have been cut short"),
    }
    let Err(Error::Fatal(refusal)) = register(&registry, "a", "B").await else { panic!("B does not follow A") };
    assert!(refusal.contains("the type A was renamed to B"), "{refusal}");
}

#[tokio::test]
async fn a_newer_stored_format_is_refused() {
    let log = Arc::<FlakyLog>::default();
    log.state.lock().unwrap().insert("schemas/x".to_owned(), r#"{"format": 2, "other": 1}"#.to_owned());
    let Err(Error::Fatal(refusal)) = Registry::open(log, &Config::new()).await else { panic!("it opened") };
    assert!(refusal.contains("format 2") && refusal.contains("upgrade"), "{refusal}");
}

#[tokio::test]
async fn registrations_share_a_write_unless_one_bears_on_another() {
    let log = Arc::<FlakyLog>::default();
    let registry = open(&log, &[]).await;
    let names: Vec<_> = (0..100).map(|number| format!("R{number}")).collect();
    let ids = join_all(names.iter().map(|name| register(&registry, name, name))).await;
    assert_eq!(ids, Vec::from_iter((1..=100).map(Ok)));
    assert_eq!(*log.writes.lock().unwrap(), 1);

    let rivals = [("a", "A"), ("b", "A"), ("a", "B"), ("a", "A"), ("c", "C")];
    let ids = join_all(rivals.map(|(subject, name)| register(&registry, subject, name))).await;
    assert_eq!(Vec::from_iter(ids.into_iter().map(Result::ok)), [Some(101), Some(101), None, Some(101), Some(102)]);
    assert_eq!(open(&log, &[]).await.history("a").await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_shared_write_that_fails_is_reported_to_all_and_spends_every_id() {
    for fault in [Fault::BeforeWriting, Fault::AfterWriting] {
        let log = Arc::<FlakyLog>::default();
        let registry = open(&log, &[]).await;
        *log.next_fault.lock().unwrap() = Some(fault);
        let ids = join_all(["A", "B"].map(|name| register(&registry, name, name))).await;
        assert!(ids.iter().all(|id| matches!(id, Err(Error::Transient(_)))), "{ids:?}");
        assert_eq!(register(&registry, "C", "C").await, Ok(3));
        assert_eq!(register(&registry, "B", "B").await, Ok(if fault == Fault::AfterWriting { 2 } else { 4 }));
    }
}
