use lockgate_schemas::avro::Encoder;
use lockgate_schemas::bson::read_option_json;
use lockgate_schemas::{Bson, Change, Op, Value, ValueError};
use lockgate_transforms::{Fields, Output};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::avro::Names;
use super::*;

struct Encoding(Encoder);

impl Output for Encoding {
    fn record(&mut self, _key: Fields<'_>, value: Option<Fields<'_>>) -> Result<(), ValueError> {
        self.0.encode_fields(value.expect("no tombstone"), &mut Vec::new())
    }
}

/// Drafts from documents in Extended JSON, and sees that each fits. Those without an `_id` get their number.
fn drafted(documents: impl IntoIterator<Item = Json>) -> Outline {
    let with_id = |(at, mut document): (usize, Json)| {
        document.as_object_mut().unwrap().entry("_id").or_insert(json!(at));
        read_option_json(&document.to_string()).unwrap()
    };
    let documents: Vec<Bson> = documents.into_iter().enumerate().map(with_id).collect();
    let (mut census, mut outline) = (Census::new(), Outline::new("things".to_owned(), 1, "shop.things"));
    documents.iter().for_each(|document| census.add(document).unwrap());
    documents::outline(census, &mut outline);
    assert_eq!(serde_json::from_str::<Json>(&schema_text(&outline.schema())).unwrap(), outline.schema());

    let contract = Contract::parse(outline.definition()).unwrap();
    let table = Arc::new(Table::of_documents("shop.things".to_owned(), "shop", "things", false));
    let (mut plan, mut output) = (contract.plan(&table).unwrap(), Encoding(Encoder::new(contract.value_schema())));
    for document in documents {
        let change = Change {
            table: table.clone(),
            op: Op::Read,
            before: None,
            after: Some(vec![Value::Bson(document.get("_id").unwrap().unwrap()), Value::Bson(document)]),
            position: Default::default(),
            previous_commit: 0,
            transaction: 0,
            timestamp_us: 0,
            snapshot: Default::default(),
            reread: false,
            event: Default::default(),
        };
        plan.apply(&change, &mut output).unwrap_or_else(|misfit| panic!("{misfit}\n{}", outline.definition()));
    }
    outline
}

fn type_of(values: impl IntoIterator<Item = Json>) -> Json {
    drafted(values.into_iter().map(|value| json!({"x": value}))).schema()["fields"][1]["type"].take()
}

fn object(fields: impl Iterator<Item = (String, Json)>) -> Json {
    fields.collect()
}

fn decimal(digits: &str) -> Json {
    json!({"$numberDecimal": digits})
}

#[test]
fn mixed_values_get_the_plainest_type_that_is_exact() {
    let (large, date) = (json!((1_i64 << 53) + 1), json!({"$date": "2024-02-29T00:00:00Z"}));
    let id = json!({"$oid": "650f1e2d3c4b5a69788796a5"});
    for (values, expected) in [
        (json!([1, large]), json!("long")),
        (json!([1, 0.5]), json!("double")),
        (json!([large, 0.5]), json!(["long", "double"])),
        (json!([large, decimal("1.250")]), avro::decimal(38, 3)),
        (json!([decimal("1E+40"), decimal("0.5")]), avro::decimal(76, 1)),
        (json!([0.1, decimal("1.25"), null]), json!(["null", avro::decimal(38, 2), "double"])),
        (json!([decimal("NaN")]), avro::json_text()),
        (json!([7, "7"]), json!(["long", "string"])),
        (json!([id, "guest"]), json!("string")),
        (json!([date, "soon"]), json!(["string", avro::logical("long", "timestamp-millis")])),
        (json!([date, 7]), avro::json_text()),
        (json!([1, "a", true, [1]]), avro::json_text()),
        (json!([null]), json!(["null", avro::json_text()])),
        (json!([[]]), avro::array(json!(["null", avro::json_text()]))),
        (json!([[], [1, null]]), avro::array(json!(["null", "long"]))),
    ] {
        assert_eq!(type_of(values.as_array().unwrap().clone()), expected, "{values}");
    }
}

#[test]
fn objects_whose_names_are_data_become_maps() {
    let of_longs = json!({"type": "map", "values": "long"});
    let word = |n: u8| format!("user{}{}", char::from(b'a' + n % 26), char::from(b'a' + n / 26));
    assert_eq!(type_of([json!({"2024-02-28": 1}), json!({"2024-02-29": 2})]), of_longs);
    assert_eq!(type_of([json!({"650f1e2d3c4b5a69788796a5": 1, "ada@example.com": 2, "7": 3})]), of_longs);
    assert_eq!(type_of((0..40).map(|n| json!({word(n): n}))), of_longs);
    assert_eq!(type_of([json!({"n".repeat(2000): 1})]), of_longs);
    assert_eq!(type_of((0..40).map(|n| json!({word(n): {"score": n}})))["type"], "map");
    assert_eq!(type_of((0..40).map(|n| json!({word(n): {word(n % 5): n}})))["type"], "record");
    assert_eq!(type_of([json!({"+1": 1, "2fa": 2, "sha256": 3})])["type"], "record");
    assert_eq!(type_of([object((0..40).map(|n| (word(n), json!(n))))])["type"], "record");

    let by_day = drafted([json!({"days": {"20240228": {"a": 1, "b": 1}, "20240229": {"a": "x"}}})]);
    let [disagreement] = &by_day.disagreements[..] else { panic!("not one disagreement") };
    assert_eq!(disagreement.path, "days.*.a");
    assert!(!by_day.schema().to_string().contains("2024"));
}

#[test]
fn names_never_collide() {
    let names = Names::of_fields(&["unit-price", "Unit_Price", "unit price", "+1", "-1", "2fa", "", "é"]);
    assert_eq!(names, ["unit_price_2", "Unit_Price", "unit_price_3", "plus_1", "minus_1", "_2fa", "_", "_u00e9"]);
    let schema = drafted([json!({"things": {"things": {"a": 1}}, "other": {"things": {"a": 1}}})]).schema();
    let records = ["/fields/1/type", "/fields/1/type/fields/0/type", "/fields/2/type/fields/0/type"];
    let records = records.map(|place| schema.pointer(place).unwrap()["name"].clone());
    assert_eq!(records, ["ThingsThings", "ThingsThingsThings", "OtherThings"]);
}

#[test]
fn what_is_too_deep_or_too_large_becomes_json_text() {
    let as_text = |outline: Outline| outline.notes.into_iter().find(|note| note.message.contains("too deep")).unwrap();
    let deep = (0..90).fold(json!(1), |inner, _| json!({"a": inner, "b": null}));
    assert_eq!(as_text(drafted([deep, json!({})])).fields, [["a"; 20].join(".")]);

    let wide = |count, inner: Json| object((0..count).map(|n| (format!("f{n}"), inner.clone())));
    let small = json!({"b": 1});
    let outline = drafted([json!({"small": small, "large": wide(300, wide(400, json!(1)))})]);
    assert_eq!(outline.schema()["fields"][1]["type"]["type"], "record");
    assert!(as_text(outline).fields.iter().all(|path| path.starts_with("large")));

    let outline = drafted([wide(1500, json!(1))]);
    assert_eq!(outline.schema()["fields"].as_array().unwrap().len(), 1001);
    assert!(outline.notes.iter().any(|note| note.message.contains("left out")));
}

#[test]
fn ids_that_one_type_would_confuse_are_told_apart() {
    let hex = "650f1e2d3c4b5a69788796a5";
    let steps = |ids: [Json; 2]| drafted(ids.map(|id| json!({"_id": id}))).definition()["chains"][0]["steps"].take();
    assert_eq!(steps([json!(1), json!(1_i64 << 40)]), json!([]));
    for ids in [[json!(hex), json!({"$oid": hex})], [json!(1), json!("1")], [json!({"a": 1}), json!({"a": 2})]] {
        assert_eq!(steps(ids), json!([{"set": {"_id": "toCanonicalJson(row._id)"}}]));
    }
}

fn any_object(values: impl Strategy<Value = Json>) -> impl Strategy<Value = Json> {
    let name = prop::sample::select(vec!["a", "b", "A", "a.b", "a_b", "+1", "", "in", "2024", "7", "\"\n\\"]);
    prop::collection::vec((name.prop_map(str::to_owned), values), 0..4).prop_map(Json::from_iter)
}

fn any_scalar() -> impl Strategy<Value = Json> {
    let binary = |subtype| json!({"$binary": {"base64": "AAECAwQFBgcICQoLDA0ODw==", "subType": subtype}});
    let date = |millis: i64| json!({"$date": {"$numberLong": millis.to_string()}});
    let plain = json!([null, true, 1, i64::MAX, 0.1, 2.0, "a", "2024-02-29T00:00:00Z", {"$numberDouble": "NaN"},
        {"$oid": "650f1e2d3c4b5a69788796a5"}, {"$minKey": 1}, binary("00"), binary("03"), binary("04"), date(1),
        date(i64::MAX - 1), date(i64::MIN), decimal("-1.50"), decimal("1E+30"), decimal("0E-40"), decimal("Infinity")]);
    prop::sample::select(plain.as_array().unwrap().clone())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_sampled_document_fits(documents in prop::collection::vec(any_object(any_scalar().prop_recursive(
        3, 12, 3, |inner| prop_oneof![any_object(inner.clone()), prop::collection::vec(inner, 0..3).prop_map(Json::from)],
    )), 0..8)) {
        drafted(documents);
    }

    #[test]
    fn every_sampled_id_fits(ids in prop::collection::vec(any_scalar(), 1..4)) {
        drafted(ids.into_iter().map(|id| json!({"_id": id})));
    }
}
