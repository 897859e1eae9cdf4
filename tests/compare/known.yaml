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

  # Postgres
  - cases: ''
    difference: '/source/txId original: 0 lockgate: null$'
    row: A snapshot's rows have a `source.txId`
  - cases: ^(options|types|dump)/
    difference: '/source/snapshot original: "(first|last)\w*" lockgate: "(first|last)\w*"$'
    row: A snapshot reads its tables one after another
  - cases: ^options/(originals-defaults|snapshot-parts|avro)$|^types/nanoseconds$
    difference: '/source/sequence '
    row: Its publication has all tables
  - cases: ^options/defaults$|^options/(masks|names-unicode|names-by-database)$
    difference: '^\S+ 3 /value/payload/source/sequence '
    row: Its publication has all tables
  - cases: ^(options|dump)/
    difference: '^\S*(parts|parts_low|parts_high|payment) .* only from the original: .*"op":"r"'
    row: A snapshot reads a partitioned table
  - cases: ^options/
    difference: '^\S*log null only from the original: null$'
    row: A delete from a keyless table
  - cases: ^options/
    difference: '^\S*orders null only from Lockgate: .*"op":"t"'
    row: '`skipped.operations` defaults to'
  - cases: ^options/
    difference: '^\S*orders 2 1 (/value/payload/after/body original: "__debezium_unavailable_value" lockgate: "large |/headers/lockgate.reread original: absent)'
    row: A large value that an update left alone
  - cases: ^options/
    difference: '^\S*message audit /value/payload/source/ts_[mun]s '
    row: A message outside a transaction
  - cases: ^types/defaults$
    difference: '/(jsonpath|tsquery|int4multirange|pg_lsn|xid8|tid|composite|money|name|varbit|varbit_20|interval|xml|point|age|price|code) original: absent '
    row: A column of an unknown type
  - cases: ^types/(connect|microseconds)$
    difference: '^\S*arrays .*/(money|name|varbit|varbit_20|interval|xml|point) original: absent '
    row: With `include.unknown.datatypes=true`
  - cases: ^types/
    difference: '^\S*computed 1 /value/payload/before/\w+ original: .* lockgate: null$'
    row: NULL becomes the field's default
  - cases: ^types/
    difference: '^\S*required 1 /value/payload/before/(timestamptz|timestamptz_3|uuid|jsonb?|line|lseg|box|path|polygon|circle) '
    row: In a delete's `before`
  - cases: ^types/
    difference: '^\S*arrays .*/(enum|tsvector|isbn|jsonpath|tsquery|int4multirange|pg_lsn|xid8|tid|composite)(/items/optional original: false|/type/1/items| original: null)'
    row: An array of an enum
  - cases: ^types/
    difference: '^\S*arrays .*/(bit_1|bit_12|age|price|code)[/ ]|^\S*arrays .*/after/(line|lseg|box|path|polygon|circle|jsonpath|tsquery|int4multirange|pg_lsn|xid8|tid|composite) original: null|/(before|after)/name original: (null|"") '
    row: Arrays of `bit`, of geometric types
  - cases: ^types/avro$
    difference: '/extensions \(order\) '
    row: Confluent's Avro converter writes a map's entries
  - cases: ^types/source-types$
    difference: '/numeric/parameters/__debezium.source.column.(length original: "0"|scale original: absent)'
    row: The propagated length
  - cases: ^edges/
    difference: '/coarse[/ ]'
    row: A `numeric` with a negative scale
  - cases: ^edges/
    difference: '/after/grid(/\d)? .* lockgate: null$'
    row: An array with several dimensions
  - cases: ^edges/
    difference: '^\S+ [1267] /value/payload/after/(date|timestamp) '
    row: An infinite date or timestamp
  - cases: ^edges/
    difference: '^\S+ [16] /value/payload/after/time '
    row: The time `24:00`
  - cases: ^edges/
    difference: '/after/defaulted original: 7 lockgate: null$'
    row: NULL becomes the field's default
  - cases: ^edges/
    difference: '/doubled original: absent '
    row: Generated columns are missing
  - cases: ^signals/blocking$
    difference: '^\S*shelves \d /value/payload/source/(snapshot|lsn) '
    row: A blocking snapshot stops the stream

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
  - original: '^io\.debezium\.connector\.postgresql\.LogicalDecodingMessageMonitor\$LogicalDecodingMessageId@\w+$'
    lockgate: LOGICAL_DECODING_MESSAGE
    row: A transaction counts each logical message
  - original: '": (-?Infinity|NaN)\b'
    lockgate: '": {"$$numberDouble": "$1"}'
    row: NaN and the infinities in `before` and `after`
  - original: '\{"\$ref": "shop\.items", ?"\$id": \{"\$oid": "\w+"\}\}'
    lockgate: '{"$$dbPointer": $0}'
    row: A dbPointer
