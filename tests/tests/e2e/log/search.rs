//! Looking into a topic without reading all of it.

use lockgate_log::Search;
use lockgate_tests::on_both_logs;

use super::*;

on_both_logs!(a_search_finds_each_boundary);

async fn a_search_finds_each_boundary(kind: LogKind) {
    let home = Home::new(kind).await;
    let log = home.open().await;
    let topic = new_topic(&*log, 2, &[]).await;
    let mut writer = writer(&*log, "w").await;
    for transaction in ["a=1 b=1 c=1 d=1", "a=3", "b=3 c=3 e=3", "d=5 f=5"] {
        write(&mut *writer, &records(&topic, transaction), "").unwrap();
    }
    let all = read_all(&*log, &topic).await;
    let search = Search::open(&*log, &topic, Duration::from_secs(60)).await.unwrap();
    for (digit, expected) in [(b'1', 10), (b'2', 6), (b'5', 2), (b'6', 0)] {
        let reached = |record: &Record| record.value.as_ref().unwrap()[0] >= digit;
        let places = search.boundaries(&search.starts(), reached).await.unwrap();
        assert!(all.iter().all(|record| reached(record) == (record.offset >= places[record.partition as usize])));
        assert_eq!(search.count_from(&places).await, expected);
    }
}

#[tokio::test]
async fn an_open_transaction_is_never_taken_for_nothing() {
    let home = Home::new(LogKind::Kafka).await;
    let log = home.open().await;
    let topic = new_topic(&*log, 1, &[]).await;
    let mut aborted = writer(&*log, "w").await;
    aborted.append(&records(&topic, "a=lost")).unwrap();
    eventually("the record to reach the broker", async || ends(&*log, &topic).await == [1]).await;
    let hasty = Search::open(&*log, &topic, Duration::from_millis(300)).await.unwrap();
    assert!(matches!(hasty.first_records(&[0]).await, Err(Error::Transient(cause)) if cause.contains("still open")));

    let search = Search::open(&*log, &topic, Duration::from_secs(60)).await.unwrap();
    write(&mut *writer(&*log, "w").await, &records(&topic, "a=later"), "").unwrap();
    assert_eq!(search.first_records(&[0]).await.unwrap(), [None]);
}
