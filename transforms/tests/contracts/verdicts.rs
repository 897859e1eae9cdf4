use std::sync::Arc;

use lockgate_transforms::{Contract, Verdict};

use crate::fixtures::*;

/// `changes` is a YAML map of the definition's keys.
fn contract(fields: &str, changes: &str) -> Contract {
    let mut definition = definition(fields, "null");
    definition.as_object_mut().unwrap().extend(yaml(changes).as_object().unwrap().clone());
    Contract::parse(definition).unwrap()
}

fn told(verdict: Verdict) -> String {
    match verdict {
        Verdict::Breaking(reasons) => reasons.iter().map(|reason| format!("{reason}\n")).collect(),
        other => format!("{other:?}"),
    }
}

#[test]
fn a_revision_is_unchanged_compatible_or_breaking() {
    const NAME: &str = "{name: string}";
    const MORE: &str = "{name: string, age: {type: int, default: 0}}";
    let old = contract(NAME, "{}");
    let history = [Arc::new(old.value_schema().clone())];
    for (fields, changes, expected) in [
        (NAME, "{backfill: true}", "Unchanged"),
        (NAME, "{examples: [{row: {}, expect: filtered}]}", "Compatible { backfill: false }"),
        (NAME, "{chains: [{steps: [{filter: row.id > 0}]}]}", "Compatible { backfill: true }"),
        (MORE, "{}", "Compatible { backfill: true }"),
        (MORE, "{backfill: false}", "Compatible { backfill: false }"),
        ("{}", "{compatibility: BACKWARD}", "Compatible { backfill: true }"),
        ("{}", "{}", "name: old readers cannot read new data"),
        ("{name: string, age: int}", "{}", "age: new readers cannot read old data"),
        ("{id: int, name: string}", "{compatibility: NONE}", "key: the types of [id] changed"),
        (NAME, "{key: [id, name]}", "key: it was [id]"),
        (NAME, "{topic: other}", "topic: it was things.v2"),
        (NAME, "{partitions: 3}", "partitions: "),
        (NAME, "{kind: events}", "keep `kind: table`"),
        (NAME, "{materialize: false}", "keep `materialize: true`"),
    ] {
        assert_mentions(&told(Verdict::of_revision(Some(&old), &contract(fields, changes), &history)), &[expected]);
    }
    assert_eq!(Verdict::of_revision(None, &old, &[]), Verdict::New);
}

#[test]
fn two_versions_are_compared_both_ways_wherever_they_are_stored() {
    let old = contract("{name: string}", "{}");
    let next = |fields| contract(fields, "{version: 3, partitions: 6, compatibility: NONE}");
    assert_eq!(Verdict::between(&old, &next("{name: string}")), Verdict::Unchanged);
    assert_mentions(
        &told(Verdict::between(&old, &next("{first: string}"))),
        &["name: old readers", "first: new readers"],
    );
}
