//! Keys, topics, headers and predicates.

use lockgate_connector::transform::{Flow, Record};
use lockgate_schemas::Datum;

use crate::fixtures::*;

fn headers(record: &Record) -> Vec<String> {
    record.headers.iter().map(|header| format!("{}={}", header.name, plain(&header.datum().unwrap()))).collect()
}

#[test]
fn fields_become_a_key_or_headers() {
    for order in [typed(order_schema(), ORDER), schemaless(ORDER)] {
        let keyed = apply("ValueToKey; fields=to.city,id; field.syntax.version=V2", record(order.clone())).unwrap();
        assert_eq!([plain(&keyed.key).as_str(), &plain(&keyed.value)], [r#"{"to.city":"Oslo","id":7}"#, ORDER]);

        let line = "HeaderFrom$Value; fields=to.zip,id,`a.b`; headers=z,i,i; operation=move; field.syntax.version=V2";
        let moved = apply(line, record(order)).unwrap();
        assert_eq!(plain(&moved.value), r#"{"note":null,"to":{"city":"Oslo"}}"#);
        assert_eq!(headers(&moved), [r#"z="0150""#, "i=7", "i=1700000000123"]);

        let left = apply("InsertHeader; header=n; value.literal=12", apply("DropHeaders; headers=i,x", moved).unwrap());
        assert_eq!(headers(&left.unwrap()), [r#"z="0150""#, "n=12"]);
    }
    assert!(
        outcome("ValueToKey; fields=to.city", typed(order_schema(), ORDER)).contains("there is no field `to.city`")
    );
}

#[test]
fn routers_follow_each_records_topic_and_time() {
    let mut routers =
        ["RegexRouter; regex=shop\\.(.*); replacement=$1", "TimestampRouter"].map(|it| try_transform(it).unwrap());
    for (topic, millis, expected) in [
        ("shop.a", 0, "a-19700101"),
        ("my.shop.a", 0, "my.shop.a-19700101"),
        ("shop.a", 86_400_000, "a-19700102"),
        ("shop.a", 1, "a-19700101"),
    ] {
        let mut record = Record { topic: topic.into(), timestamp_ms: Some(millis), ..Record::default() };
        routers.iter_mut().for_each(|router| assert_eq!(router.apply(&mut record), Ok(Flow::Keep)));
        assert_eq!(&*record.topic, expected);
    }
}

#[test]
fn what_a_sources_record_lacks_is_an_error_unless_it_is_optional() {
    let of_source = || Record { value: typed(order_schema(), ORDER), ..Record::default() };
    for (line, expected) in [
        ("TimestampRouter", "has no timestamp"),
        ("InsertField$Value; offset.field=o", "only a sink's records"),
        ("InsertField$Value; partition.field=p!", "no value for `p`"),
    ] {
        assert!(apply(line, of_source()).unwrap_err().contains(expected), "{line}");
    }
    assert!(
        plain(&apply("InsertField$Value; timestamp.field=t", of_source()).unwrap().value).ends_with(r#""t":null}"#)
    );
}

#[test]
fn predicates_choose_what_filter_drops() {
    let marked = apply("InsertHeader; header=mark; value.literal=", record(schemaless("1"))).unwrap();
    let tombstone = Record { topic: "shop.orders.old".into(), ..record(Datum::default()) };
    for (line, expected) in [
        (r"TopicNameMatches; pattern=shop\.\w+", [true, false]),
        ("HasHeaderKey; name=mark", [true, false]),
        ("RecordIsTombstone", [false, true]),
    ] {
        let mut predicate = predicate(line);
        assert_eq!([&marked, &tombstone].map(|record| predicate.test(record)), expected, "{line}");
    }
    assert_eq!(try_transform("Filter").unwrap().apply(&mut Record::default()), Ok(Flow::Drop));
}
