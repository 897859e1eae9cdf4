use serde_json::json;

use super::*;

const V2: &str = "field.syntax.version: V2";
const MAP: &str = "{type: map, values: string}";

#[test]
fn transforms_edit_a_documents_own_values() {
    let steps = format!(
        "{{transform: {{type: Cast, spec: 'n:int32,ref:string'}}}},
         {{transform: {{type: TimestampConverter, field: at, target.type: Date}}}},
         {{transform: {{type: ReplaceField, include: 'id,n,ref,at,to.a,to.b', renames: 'to.b:c', {V2}}}}}"
    );
    let fields =
        format!("{{n: {{type: int, default: 0}}, ref: string, at: {{type: int, logicalType: date}}, to: {MAP}}}");
    let mut publisher = publisher(&fields, &steps);
    let rest = "ref: @oid, at: {$date: {$numberLong: '90000000'}}, to: {a: 'x', b: 'y', secret: 'z'}";
    let expected = |n| json!({"n": n, "ref": OID, "at": "1970-01-02", "to": {"a": "x", "c": "y"}});
    assert_eq!(publisher.add(&format!("n: '12', {rest}")).unwrap(), expected(12));
    assert_eq!(publisher.add(rest).unwrap(), expected(0));
}

#[test]
fn a_mask_survives_whatever_moves_its_document() {
    let mask = format!("{{transform: {{type: MaskField, fields: a.pin, {V2}}}}}");
    for between in ["{set: {}}", "{transform: {type: ReplaceField, include: 'id,a'}}"] {
        let steps = format!("{mask}, {between}, {{rename: {{a.x: x}}}}, {{rename: {{a: b}}}}");
        let published = publisher(&format!("{{x: string, b: {MAP}}}"), &steps).add("a: {pin: '1234', x: 'x'}");
        assert_eq!(published.unwrap(), json!({"x": "x", "b": {"pin": ""}}));
    }
    let mut publisher = publisher(&format!("{{a: {{type: array, items: {MAP}}}}}"), &mask);
    assert_mentions(&publisher.add("a: [{pin: '1234'}]").unwrap_err(), &["has no `pin`"]);
}

#[test]
fn a_document_is_hoisted_but_not_flattened_or_rekeyed() {
    let hoisted = "[{steps: [{transform: {type: HoistField, field: all}}, {rename: {all._id: id}}]}]";
    let mut publisher = Publisher::new(definition(&format!("{{all: {MAP}}}"), hoisted), collection(false));
    assert_eq!(publisher.add("a: 'x'").unwrap(), json!({"all": {"a": "x"}}));
    for (step, reason) in
        [("type: Flatten", "not known ahead"), ("type: Cast, spec: 'id:int64'", "must come from `_id`")]
    {
        assert_mentions(
            &refusal(with_steps("{}", &format!("{{transform: {{{step}}}}}")), collection(false)),
            &[reason],
        );
    }
}
