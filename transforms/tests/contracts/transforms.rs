//! The step `transform`, over tables.

use lockgate_schemas::{Op, Type, Value};
use lockgate_transforms::Contract;
use serde_json::{Value as Json, json};

use crate::fixtures::*;

fn with_steps(fields: &str, steps: &str) -> Json {
    definition(fields, &format!("[{{steps: [{steps}]}}]"))
}

#[test]
fn transforms_edit_the_row_between_other_steps() {
    let steps = r#"
        {transform: {type: org.apache.kafka.connect.transforms.ReplaceField$Value, renames: ['mail:email']}},
        {transform: {type: MaskField$Value, fields: email, replacement: '***'}},
        {transform: {type: Cast, spec: 'age:int8'}},
        {transform: {type: TimestampConverter, field: seen, target.type: string, format: yyyy-MM-dd}},
        {transform: {type: InsertField, static.field: shop, static.value: 1}},
        {set: {age: row.age + 1}}"#;
    let definition = with_steps("{email: ['null', string], age: int, seen: string, shop: string}", steps);
    let contract = Contract::parse(definition.clone()).unwrap();
    assert_eq!(Vec::from_iter(contract.columns_used().unwrap()), ["age", "id", "mail", "seen"]);
    assert_eq!(Contract::parse(contract.definition().clone()).unwrap().definition(), contract.definition());

    let mut publisher =
        Publisher::new(definition, table(&[("mail", Type::String), ("age", Type::String), ("seen", MICROS)]));
    let day = Value::Int(86_400_000_000);
    assert_eq!(
        publisher.insert(&[text("a@b"), text("41"), day.clone()]).unwrap(),
        json!({"id": 1, "email": "***", "age": 42, "seen": "1970-01-02", "shop": "1"})
    );
    assert_eq!(publisher.insert(&[Value::Null, text("1"), day.clone()]).unwrap()["email"], Json::Null);
    assert_mentions(&publisher.insert(&[Value::Null, text("300"), day]).unwrap_err(), &["field `age`", "too large"]);
}

#[test]
fn a_row_is_hoisted_flattened_and_extracted() {
    let hoist = "{transform: {type: HoistField, field: all}}";
    let insert = |fields, steps: &str| {
        Publisher::new(with_steps(fields, steps), text_table(&["name"])).insert(&[text("Ann")]).unwrap()
    };
    let record = "{all: {type: record, name: All, fields: [{name: name, type: string}]}}";
    assert_eq!(
        insert(record, &format!("{hoist}, {{rename: {{all.id: id}}}}")),
        json!({"id": 1, "all": {"name": "Ann"}})
    );
    let flat = format!("{hoist}, {{transform: {{type: Flatten, delimiter: _}}}}, {{rename: {{all_id: id}}}}");
    assert_eq!(insert("{all_name: string}", &flat), json!({"id": 1, "all_name": "Ann"}));
    let back = format!("{hoist}, {{transform: {{type: ExtractField, field: all}}}}");
    assert_eq!(insert("{name: string}", &back), json!({"id": 1, "name": "Ann"}));
    assert_eq!(Contract::parse(with_steps("{all_name: string}", &flat)).unwrap().columns_used(), None);
}

#[test]
fn a_nested_field_is_edited_inside_its_record() {
    let steps = r#"
        {set: {to: 'has(row.city) ? {"city": row.city, "zip": 150} : null'}},
        {transform: {type: MaskField, fields: to.city, field.syntax.version: V2}}"#;
    let fields =
        "{to: ['null', {type: record, name: To, fields: [{name: city, type: string}, {name: zip, type: int}]}]}";
    let mut publisher = Publisher::new(with_steps(fields, steps), text_table(&["city"]));
    assert_eq!(publisher.insert(&[text("Oslo")]).unwrap()["to"], json!({"city": "", "zip": 150}));
    assert_eq!(publisher.insert(&[Value::Null]).unwrap()["to"], Json::Null);
    let misspelt = with_steps(fields, &steps.replace("fields: to.city", "fields: to.cty"));
    assert_mentions(&refusal(misspelt, text_table(&["city"])), &["`to.cty`: there is no field `cty`"]);
}

#[test]
fn what_is_dropped_or_misspelt_never_reaches_the_topic() {
    let cast = "{transform: {type: Cast, spec: 'pin:string'}}";
    for (steps, reason) in [
        (format!("{{transform: {{type: ReplaceField, exclude: pin}}}}, {cast}"), "fills the field `pin`"),
        (format!("{{transform: {{type: ReplaceField, include: id}}}}, {cast}"), "fills the field `pin`"),
        (format!("{{rename: {{pin: other}}}}, {cast}"), "fills the field `pin`"),
        ("{transform: {type: MaskField, fields: pim}}".to_owned(), "no column `pim`"),
    ] {
        assert_mentions(&refusal(with_steps("{pin: string}", &steps), text_table(&["pin"])), &[reason]);
    }
}

#[test]
fn a_key_passes_only_a_cast_that_loses_nothing() {
    let cast = |to| format!("{{transform: {{type: Cast, spec: 'id:{to}'}}}}");
    let as_text = with_steps("{id: string}", &cast("string"));
    let (_, records) = Publisher::new(as_text.clone(), table(&[])).apply(Op::Delete, row(7, &[]), None).unwrap();
    assert_eq!(records, json!([[{"id": "7"}, null]]));
    for (fields, step) in
        [("{id: double}", cast("float64")), ("{}", "{transform: {type: MaskField, fields: id}}".into())]
    {
        assert_mentions(&refusal(with_steps(fields, &step), table(&[])), &["key field `id` must come from one column"]);
    }
    let [cast, plain] = [as_text, with_steps("{id: string}", "")].map(|it| Contract::parse(it).unwrap());
    assert!(cast.spells_key_as(&cast) && !cast.spells_key_as(&plain));
}

#[test]
fn when_stands_in_for_a_predicate() {
    let steps = r#"
        {when: 'row.name == "x"', transform: {type: Filter}},
        {when: 'row.name == "y"', transform: {type: MaskField, fields: name}}"#;
    let definition = with_steps("{name: string}", steps);
    assert_mentions(&refusal(definition.clone(), text_table(&["name"])), &[STATEMENT]);
    let mut publisher = Publisher::new(definition, with_old_rows(text_table(&["name"])));
    let names = ["x", "y", "z"].map(|name| publisher.insert(&[text(name)]).unwrap()["name"].clone());
    assert_eq!(names, [Json::Null, json!(""), json!("z")]);
}

#[test]
fn what_cannot_be_checked_is_refused_with_the_reason() {
    for (step, reason) in [
        ("transform: {type: RegexRouter}", "changes the topic"),
        ("transform: {type: io.debezium.transforms.outbox.EventRouter}", "changes the topic"),
        ("transform: {type: HeaderFrom$Value}", "changes headers"),
        ("transform: {type: ValueToKey}", "changes the key"),
        ("transform: {type: Cast$Key}", "changes the key"),
        ("transform: {type: io.debezium.transforms.ExtractNewRecordState}", "envelope"),
        ("transform: {type: MaskFeld}", "did you mean `MaskField`"),
        ("transform: {type: Filter}", "give the step a `when`"),
        ("transform: {type: SetSchemaMetadata, schema.name: x}", "contract's `schema`"),
        ("transform: {type: InsertField, topic.field: x}", "from `source`"),
        ("transform: {type: Cast, spec: int8}", "name a field"),
        ("transform: {type: Flatten, predicate: p}", "the step's `when`"),
        ("transform: {type: Flatten, colour: red}", "colour: unknown option"),
        ("transform: {type: Flatten, replace.null.with.default: true}", "never replaces a null"),
        ("when: 'true', transform: {type: Flatten}", "takes no `when`"),
        ("transform: {spec: int8}", "needs a `type`"),
    ] {
        assert_mentions(&problems(with_steps("{}", &format!("{{{step}}}"))), &["step 1, transform", reason]);
    }
}
