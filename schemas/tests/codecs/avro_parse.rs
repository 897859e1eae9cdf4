use lockgate_schemas::avro::{AvroSchema, Logical, Shape};
use lockgate_schemas::{TimeUnit, Value};
use serde_json::{Value as Json, json};

use crate::{assert_refused, decimal};

fn with_fields(fields: Json) -> Json {
    json!({"type": "record", "name": "R", "fields": fields})
}

fn default_of(ty: Json, default: Json) -> Result<Value, String> {
    let schema = AvroSchema::from_json(with_fields(json!([{"name": "f", "type": ty, "default": default}])));
    let schema = schema.map_err(|error| error.to_string())?;
    let Shape::Record { fields, .. } = &schema.node(schema.root).shape else { unreachable!() };
    Ok(schema.default_value(&fields[0]).unwrap())
}

#[test]
fn names_take_the_nearest_namespace() {
    let schema = AvroSchema::from_json(json!({"type": "record", "name": "a.R", "namespace": "ignored", "fields": [
        {"name": "inherits", "type": {"type": "fixed", "name": "F", "size": 1, "aliases": ["Old", "x.Older"]}},
        {"name": "own", "type": {"type": "fixed", "name": "F", "namespace": "b", "size": 1}},
        {"name": "none", "type": {"type": "fixed", "name": "G", "namespace": "", "size": 1}},
        {"name": "again", "type": ["F", "b.F", "G", {"type": "R"}]},
    ]}))
    .unwrap();
    let Shape::Record { fields, .. } = &schema.node(schema.root).shape else { unreachable!() };
    let Shape::Union(branches) = &schema.node(fields[3].node).shape else { unreachable!() };
    assert_eq!(branches, &[fields[0].node, fields[1].node, fields[2].node, schema.root]);
    let names: Vec<_> = branches.iter().map(|branch| schema.node(*branch).shape.type_name()).collect();
    assert_eq!(names, ["a.F", "b.F", "G", "a.R"]);
    let Shape::Fixed { name, .. } = &schema.node(fields[0].node).shape else { unreachable!() };
    assert_eq!(name.aliases, ["a.Old", "x.Older"]);
}

#[test]
fn invalid_schemas_are_refused_with_the_place_and_the_cause() {
    let field = |ty: Json| with_fields(json!([{"name": "f", "type": ty}]));
    let symbols = |symbols: Json| json!({"type": "enum", "name": "E", "symbols": symbols});
    for (schema, expected) in [
        (field(json!({"type": "array", "items": "integer"})), "field `f[]`: unknown type `integer`"),
        (field(json!("array")), "needs an object of its own"),
        (field(json!([null, "int"])), "write \"null\" in quotes"),
        (field(json!({"type": ["null", "int"]})), "`type` must be a name"),
        (field(with_fields(json!([]))), "`R` is defined twice"),
        (with_fields(json!([{"name": "unit-price", "type": "int"}])), "as in `unit_price`"),
        (with_fields(json!([{"name": "a", "type": "int"}, {"name": "a", "type": "int"}])), "two fields called `a`"),
        (with_fields(json!([{"name": "a"}])), "needs a `type`"),
        (with_fields(json!([{"name": "a", "type": "int", "order": "up"}])), "`order` must be"),
        (with_fields(json!([7])), "field 1 of record `R` needs a `name`"),
        (json!({"type": "record", "name": "R"}), "needs a list of `fields`"),
        (json!({"type": "record", "name": "R", "namespace": "my-shop", "fields": []}), "as in `my_shop.R`"),
        (json!({"type": "fixed", "name": "int", "size": 1}), "is a primitive type"),
        (json!({"type": "fixed", "name": "F", "size": -1}), "needs a `size`"),
        (symbols(json!(["A", "A"])), "lists `A` twice"),
        (symbols(json!(["2fa"])), "as in `_2fa`"),
        (json!({"type": "enum", "name": "E", "symbols": ["A"], "default": "B"}), "must be one of its symbols"),
        (json!(["int", {"type": "int", "logicalType": "date"}]), "holds `int` twice"),
        (json!(["null", ["int"]]), "cannot hold a union"),
    ] {
        assert_refused(AvroSchema::from_json(schema), expected);
    }
    assert_refused(AvroSchema::parse("{\"type\":"), "cannot be read as JSON");
}

#[test]
fn a_logical_type_that_does_not_suit_its_type_is_ignored() {
    let logical = |json: Json| {
        let schema = AvroSchema::from_json(json).unwrap();
        schema.node(schema.root).logical
    };
    let fixed = |precision: u32| json!({"type": "fixed", "name": "F", "size": 4, "logicalType": "decimal", "precision": precision});
    assert_eq!(logical(fixed(9)), Some(Logical::Decimal { precision: 9, scale: 0 }));
    assert_eq!(logical(fixed(10)), None);
    assert_eq!(logical(json!({"type": "bytes", "logicalType": "decimal", "precision": 2, "scale": 3})), None);
    assert_eq!(logical(json!({"type": "long", "logicalType": "date"})), None);
    assert_eq!(
        logical(json!({"type": "long", "logicalType": "local-timestamp-nanos"})),
        Some(Logical::Timestamp { unit: TimeUnit::Nanos, utc: false })
    );
}

#[test]
fn defaults_are_checked_against_the_underlying_type() {
    let price = json!([{"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}, "null"]);
    assert_eq!(default_of(price.clone(), json!("\u{0}")), Ok(decimal("0.00")));
    assert_eq!(default_of(price.clone(), json!("\u{ff}")), Ok(decimal("-0.01")));
    assert_eq!(default_of(price.clone(), json!(null)), Ok(Value::Null));
    assert_refused(default_of(price, json!(1.5)), "field `f`: the default 1.5 is not a valid union");
    assert_eq!(default_of(json!(["null", "string"]), json!("x")), Ok(Value::text("x")));
    assert_eq!(default_of(json!("double"), json!("-Infinity")), Ok(Value::Double(f64::NEG_INFINITY)));
    assert_eq!(default_of(json!("long"), json!(9_007_199_254_740_993_i64)), Ok(Value::Int(9_007_199_254_740_993)));
    let pair = json!({"type": "record", "name": "P", "fields": [
        {"name": "a", "type": "int"}, {"name": "b", "type": "int", "default": 2}]});
    assert_eq!(default_of(pair.clone(), json!({"a": 1})), Ok(Value::Record(vec![Value::Int(1), Value::Int(2)])));
    assert_refused(default_of(pair, json!({"b": 1})), "not a valid P");
    assert_refused(default_of(json!("bytes"), json!("€")), "\\u00ff for each byte");
    assert_refused(default_of(json!({"type": "fixed", "name": "F", "size": 2}), json!("a")), "not a valid F");
    assert_refused(default_of(json!("int"), json!(1_i64 << 31)), "not a valid int");
    assert_refused(default_of(json!("string"), json!(null)), "make the type a union with \"null\"");
}

#[test]
fn schemas_past_the_limits_are_refused() {
    let nested = |levels| (0..levels).fold(json!("int"), |items, _| json!({"type": "array", "items": items}));
    assert!(AvroSchema::parse(&nested(AvroSchema::MAX_DEPTH).to_string()).is_ok());
    assert_refused(AvroSchema::from_json(nested(AvroSchema::MAX_DEPTH + 1)), "levels deep");
    assert_refused(AvroSchema::parse(&"[".repeat(100_000)), "recursion limit");
    assert_refused(AvroSchema::parse(&" ".repeat(AvroSchema::MAX_TEXT_BYTES + 1)), "the limit is");
    assert_refused(default_of(json!("R"), json!({})), "contain themselves");
}

#[test]
fn a_short_schema_that_doubles_at_each_level_is_not_spelled_out() {
    let doubling = |default: Option<Json>| {
        (1..40).fold(json!({"type": "record", "name": "T0", "fields": []}), |inner, level| {
            let mut fields = json!([{"name": "a", "type": inner}, {"name": "b", "type": format!("T{}", level - 1)}]);
            if let Some(default) = &default {
                (fields[0]["default"], fields[1]["default"]) = (default.clone(), default.clone());
            }
            json!({"type": "record", "name": format!("T{level}"), "fields": fields})
        })
    };
    assert_refused(AvroSchema::from_json(doubling(Some(json!({})))), "too large");
    let schema = AvroSchema::from_json(doubling(None)).unwrap();
    assert_refused(schema.to_connect(), "too large");
    assert_refused(lockgate_schemas::avro::Decoder::new(&schema).decode(&Default::default()), "far more values");
}
