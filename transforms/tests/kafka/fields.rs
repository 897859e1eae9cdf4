use std::sync::Arc;

use lockgate_schemas::{Type, Value};
use lockgate_transforms::edit::parse_path;

use crate::fixtures::*;

#[test]
fn edits_come_out_alike_with_a_schema_and_without() {
    for (line, expected) in [
        ("ReplaceField$Value; include=id,to; exclude=to; renames=id:key", r#"{"key":7}"#),
        ("ReplaceField$Value; whitelist=id,note; renames=id:note,note:id", r#"{"note":7,"id":null}"#),
        (
            "ReplaceField$Value; include=to.zip,`a.b`; renames=to.zip:code,to:at; V2",
            r#"{"at":{"code":"0150"},"a.b":1700000000123}"#,
        ),
        ("ReplaceField$Value; include=to,to.zip; exclude=to.city,gone.x; V2", r#"{"to":{"zip":"0150"}}"#),
        ("ReplaceField$Value; renames=id:note", "!two fields would be named `note`"),
        ("ExtractField$Value; field=a.b", "1700000000123"),
        ("ExtractField$Value; field=to.city; V2", r#""Oslo""#),
        ("ExtractField$Value; field=id.x; V2", "!`id` is not a struct"),
        ("MaskField$Value; fields=to.city.x; V2", "!`to.city` is not a struct"),
        (
            "MaskField$Value; fields=id,note,to.zip,`a.b`; replacement=9; V2",
            r#"{"id":9,"note":null,"to":{"city":"Oslo","zip":"9"},"a.b":9}"#,
        ),
        (
            "Cast$Value; spec=id:string,to.zip:int16,`a.b`:boolean; V2",
            r#"{"id":"7","note":null,"to":{"city":"Oslo","zip":150},"a.b":true}"#,
        ),
        ("Flatten$Value; delimiter=_", r#"{"id":7,"note":null,"to_city":"Oslo","to_zip":"0150","a.b":1700000000123}"#),
        ("Flatten$Value; delimiter=", r#"{"id":7,"note":null,"tocity":"Oslo","tozip":"0150","a.b":1700000000123}"#),
        ("HoistField$Value; field=x.y; V2", &format!(r#"{{"x":{{"y":{ORDER}}}}}"#)),
        (
            "InsertField$Value; topic.field=t!; partition.field=p?; offset.field=o; static.field=to.s; static.value=; V2",
            r#"{"id":7,"note":null,"to":{"city":"Oslo","zip":"0150","s":""},"a.b":1700000000123,"t":"shop.orders","p":2,"o":70}"#,
        ),
        (
            "TimestampConverter$Value; field=a.b; target.type=string; format=yyyy-MM-dd",
            r#"{"id":7,"note":null,"to":{"city":"Oslo","zip":"0150"},"a.b":"2023-11-14"}"#,
        ),
    ] {
        let line = line.replace("V2", "field.syntax.version=V2");
        assert_outcome(&line, &outcome(&line, typed(order_schema(), ORDER)), expected);
        assert_outcome(&line, &outcome(&line, schemaless(ORDER)), expected);
    }
}

#[test]
fn a_key_is_edited_as_a_value_is() {
    let record = apply("ExtractField$Key; field=id", record(schemaless(ORDER))).unwrap();
    assert_eq!([plain(&record.key), plain(&record.value)], ["1", ORDER]);
}

#[test]
fn one_schema_always_gives_the_same_schema() {
    let (mut flatten, order) = (try_transform("Flatten$Value").unwrap(), typed(order_schema(), ORDER));
    let announced = flatten.value_schema(order.schema.as_ref().unwrap()).unwrap().unwrap();
    let mut record = record(order);
    flatten.apply(&mut record).unwrap();
    assert!(Arc::ptr_eq(&announced, record.value.schema.as_ref().unwrap()));
    assert_eq!(announced.name.as_deref(), Some("Order"));
    assert!(announced.fields().iter().all(|field| field.schema.optional));
}

#[test]
fn flattening_spreads_a_null_struct_and_refuses_a_clash() {
    let order = typed(order_schema(), r#"{"id":7,"note":null,"to":null,"a.b":null}"#);
    assert_eq!(outcome("Flatten$Value", order), r#"{"id":7,"note":null,"to.city":null,"to.zip":null,"a.b":null}"#);
    assert!(
        outcome("Flatten$Value", schemaless(r#"{"a":{"b":1},"a.b":2}"#)).contains("two fields would be named `a.b`")
    );
}

#[test]
fn a_repeated_key_is_masked_each_time() {
    assert_eq!(
        outcome("MaskField$Value; fields=a,b", schemaless(r#"{"a":"x","a":[1]}"#)),
        r#"{"a":"","a":[],"b":null}"#
    );
}

#[test]
fn schemas_change_as_in_connect() {
    let schema = |line| apply(line, record(typed(order_schema(), ORDER))).unwrap().value.schema.unwrap();
    let labelled = schema("SetSchemaMetadata$Value; schema.version=3");
    assert_eq!((labelled.name.as_deref(), labelled.version), (Some("Order"), Some(3)));
    assert_eq!(schema("Cast$Value; spec=note:string").fields()[1].schema.default, Some(Value::text("none")));
    assert_eq!(schema("Cast$Value; spec=note:int8").fields()[1].schema, optional(Type::Int8));
    assert!(!schema("InsertField$Value; topic.field=t!").fields()[4].schema.optional);
    assert!(outcome("SetSchemaMetadata$Value; schema.name=x", schemaless("{}")).contains("no schema"));
}

#[test]
fn paths_follow_the_backtick_rules() {
    for (text, names) in [
        ("a.b", &["a", "b"][..]),
        ("`a.b`.c", &["a.b", "c"]),
        ("a.`b`c`", &["a", "b`c"]),
        (r"`a\`.b`.c", &["a`.b", "c"]),
        ("a`b.", &["a`b", ""]),
    ] {
        assert_eq!(parse_path(text).unwrap(), names);
    }
    for text in ["`a.b", r"`a\`", "`", &"a.".repeat(40)] {
        assert!(parse_path(text).is_err(), "{text}");
    }
}

#[test]
fn bad_options_are_refused_by_name() {
    for (line, expected) in [
        ("Cast$Value; spec=a:long", "spec: \"a:long\" must end with a type"),
        ("Cast$Key; spec=int8,a:int8", "must stand alone"),
        ("ReplaceField$Value; renames=a", "renames: \"a\" is not a pair"),
        ("InsertField$Value", "static.field: set this, or"),
        ("InsertField$Value; static.field=a", "static.value: is required"),
        ("MaskField$Value; fields=`a; field.syntax.version=v2", "fields: a backtick"),
        ("SetSchemaMetadata$Key", "schema.name: set this or"),
        ("TimestampConverter$Value; target.type=string", "format: is required"),
        ("TimestampRouter; timestamp.format=yyyy-MM-ddTHH", "timestamp.format: `T` is not"),
        ("RegexRouter; regex=(a; replacement=b", "regex: \"(a\" is not"),
        ("RegexRouter; regex=(a); replacement=$2", "replacement: the regular expression has no group 2"),
        ("HeaderFrom$Value; fields=a,b; headers=a; operation=copy", "headers: must have one name"),
        ("ValueToKey; fields=a,a", "twice"),
        ("InsertHeader; header=a", "value.literal: is required"),
    ] {
        let refusal = try_transform(line).err().unwrap_or_default();
        assert!(refusal.contains(expected), "{line}: {refusal}");
    }
}
