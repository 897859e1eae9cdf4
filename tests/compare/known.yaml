# The differences that `./dev compare` allows. Each `row` must occur in a row of docs/differences.md.
#
# `cases` is looked for in the case's name. `difference` is looked for in
# `<topic or collection> <key> <path> original: <value> lockgate: <value>`, or in what else the report would print.
differences:
  - cases: ''
    difference: '/headers/__debezium\.context\.\w+ original: .* lockgate: absent$'
    row: '`extended.headers.enabled` defaults to'

  # MongoDB
  - cases: ^debezium/
    difference: '^\S+\.(dropped|renamed|arrived) null only from Lockgate: .*"op":"t"'
    row: A collection is dropped or renamed
  - cases: ^debezium/
    difference: '/source/snapshot original: ("true" lockgate: "last"|"last" lockgate: "true")$'
    row: The order of a snapshot
  - cases: ^(debezium|mongo-kafka)/
    difference: '^\S+\.arrived .* only from Lockgate: .*item [12]'
    row: A collection is renamed into view
  - cases: ^mongo-kafka/(document-only|schema-given|schema-inferred-types)$
    difference: '^\S+\.(items|plain|types) .* only from Lockgate: null$'
    row: A delete, with documents only
  - cases: ^mongo-kafka/tombstones$
    difference: '^\S+\.(dropped|renamed) \{"_id": \{"_data".* only from the original: null$'
    row: 'With tombstones: a drop or rename'
  - cases: ^mongo-kafka/schema-inferred-types$
    difference: '/v1 original: -1000 lockgate: 4294967295000$'
    row: A BSON timestamp after 2038
  - cases: ^sink/maps$
    difference: '/document(/shop)? \(order\) '
    row: A map's fields are written in the order of their hashes
  - cases: ^sink/maps$
    difference: '/document/since original: \{"\$date":.* lockgate: "DateTime'
    row: Extended JSON in a map
  - cases: ^sink/structs$
    difference: '/document/defaulted original: .*the default.* lockgate: "Null"$'
    row: Null is replaced by the field's default
  - cases: ^sink/change-stream$
    difference: 'Int32\(2[01]\) /document/history/[45] original: .* lockgate: absent$'
    row: ignores `truncatedArrays`

# Differences inside JSON text, the rest of which must match.
spellings:
  - original: '": (-?Infinity|NaN)\b'
    lockgate: '": {"$$numberDouble": "$1"}'
    row: NaN and the infinities in `before` and `after`
  - original: '\{"\$ref": "shop\.items", ?"\$id": \{"\$oid": "\w+"\}\}'
    lockgate: '{"$$dbPointer": $0}'
    row: A dbPointer
