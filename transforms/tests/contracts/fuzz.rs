use lockgate_transforms::{Contract, Verdict};

use crate::fixtures::*;

const FIELDS: &str = "
name: string
total: {type: bytes, logicalType: decimal, precision: 12, scale: 2}
seen: {type: ['null', string], default: null}
to: {type: record, name: To, fields: [{name: city, type: string}, {name: tags, type: {type: array, items: long}}]}";

const CHAINS: &str = r#"
- when: has(row.first) && row.id > 0
  steps:
    - set: {name: 'row.first + " " + row.first.substring(1, 2)', total: 'round(decimal(row.cents) / 100, 2)'}
    - set: {to.tags: '[1, 2].map(n, n * row.cents)'}
    - rename: {town: to.city}
    - filter: row.first.matches("^A.*")
    - transform: {type: TimestampConverter, field: seen, target.type: string, format: "yyyy-MM-dd'T'HH:mm"}
    - when: row.cents < 0
      transform: {type: MaskField$Value, fields: [name], replacement: '***'}
    - transform: {type: Cast, spec: 'cents:int32'}"#;

const REST: &str = "
partitions: 3
topic_config: {segment.ms: 1000}
compatibility: BACKWARD
on_misfit: dead-letter
examples:
  - row: {id: 1, first: Ada, cents: 150, town: Rome, seen: '2024-02-29T00:00:00Z'}
    types: {seen: timestamptz, cents: 'numeric(12,0)'}
    expect: misfit
  - row: {id: 1, first: Ada, cents: 150, town: Rome, seen: '2024-02-29T00:00:00Z'}
    types: {seen: timestamptz, cents: bigint}
    expect: {name: Ada d, total: 1.5}
  - document: {_id: 1, id: 1, first: Ada, cents: {$numberLong: '150'}, town: Rome}
    expect: misfit";

#[test]
fn no_definition_panics() {
    let whole = amended(definition(FIELDS, CHAINS), REST);
    let layer = amended(definition("{name: string}", MIGRATION), "{from: things@3, materialize: false}");
    let known = Contract::parse(whole.clone()).unwrap();
    lockgate_fuzz::json(&[whole.clone(), whole, layer], 1000, |definition| {
        let Ok(contract) = Contract::parse(definition.clone()) else { return false };
        assert_eq!(Contract::parse(contract.definition().clone()).unwrap().definition(), contract.definition());
        contract.try_examples();
        Verdict::between(&known, &contract);
        true
    });
}
