# The differences that `./dev compare` allows. Each `row` must occur in a row of docs/differences.md.
#
# `cases` is looked for in the case's name. `difference` is looked for in
# `<topic or collection> <key> <path> original: <value> lockgate: <value>`, or in what else the report would print.
differences:
  - cases: ''
    difference: '/headers/__debezium\.context\.\w+ original: .* lockgate: absent$'
    row: '`extended.headers.enabled` defaults to'

  # REST
  - cases: ^rest/
    difference: '/(database|connection)\.password original: .* lockgate: "\*+"$'
    row: returns passwords
  - cases: ^rest/
    difference: '/body/message original: '
    row: Messages are in Java's words
  - cases: ^rest/bad-requests
    difference: '/(status|body/error_code) original: 500 lockgate: 400$'
    row: A body that does not parse gets 500
  - cases: ^rest/
    difference: '/(lockgate_version|records|dead_letters|defaults_used|updates_left_out|waiting) original: absent'
    row: Replies have only Connect's fields
  - cases: ^rest/
    difference: '^(POST /connectors|PUT /connectors/\S+/config) #\d+ /body/tasks/0 original: absent|/version original: null|/task\.class original'
    row: A task exists once its connector has made it
  - cases: ^rest/source
    difference: '^GET \S+/offsets #\d+ /body/offsets/0/offset/'
    row: A source's offset is that of its last record
  - cases: ^rest/source
    difference: '^PATCH \S+/offsets #\d+ /(status original: 200|body/error_code original: absent) lockgate: 400$'
    row: Any offset is stored

  # Transforms
  - cases: ^debezium/outbox-expanded$
    difference: '/note original: absent lockgate: '
    row: An expanded outbox payload loses its nulls
  - cases: ^alone/null-as-default$
    difference: 'lockgate: null$'
    row: A null field takes its default
  - cases: ^alone/nested-fields$
    difference: '/to/city original: "Oslo" lockgate: ""$'
    row: is ignored except by `ExtractField`
  - cases: ^alone/overflow$
    difference: 'lockgate: "fails"$'
    row: wraps an integer that is too large
  - cases: ^alone/casts-of-text-and-large-numbers$
    difference: 'original: 9007199300000000.0 lockgate: 9007199000000000.0$'
    row: a few floats are printed
  - cases: ^alone/early-dates$
    difference: 'lockgate: "1968-11-27"$'
    row: gives only the time of day
  - cases: ^alone/debezium-units$
    difference: 'lockgate: (1700000000123$|.*"payload":1641600000000)'
    row: reads Debezium's microseconds
  - cases: ^alone/infinite-times$
    difference: 'lockgate: "fails"$'
    row: takes an infinite time for a far one
  - cases: ^alone/fractions$
    difference: 'lockgate: (1123|1500)$'
    row: counts milliseconds however many digits
  - cases: ^alone/lenient-dates$
    difference: 'lockgate: "fails"$'
    row: Dates are read leniently
  - cases: ^alone/julian$
    difference: 'lockgate: "(0001-01-01|fails)"$'
    row: use the Julian calendar
  - cases: ^alone/null-values$
    difference: 'original: "fails" lockgate: .*"value":null'
    row: fail on a null key or value
  - cases: ^alone/more-types$
    difference: 'original: "fails"'
    row: fails on bytes and on a decimal
  - cases: ^alone/structs$
    difference: 'SetSchemaMetadata\S+ \S+ string "text" /result original: "fails"'
    row: on all but a struct
  - cases: ^alone/unfit-nulls$
    difference: 'lockgate: "fails"$'
    row: may pass while it is null
  - cases: ^alone/clashes$
    difference: 'lockgate: "fails"$'
    row: gives two fields one name
  - cases: ^alone/missing-group$
    difference: 'lockgate: "fails"$'
    row: names a group which the regex lacks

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
