# Kafka's transforms and predicates, each alone, as in a sink. In a case, each of `transforms` is tried on each value in each of
# `topics`. A `typed` entry is a schema as JsonConverter writes it, and then values of it.

structs:
  transforms:
    - {type: Cast$Value, spec: 'id:string,price:float64,made:int64,gone:int8'}
    - {type: Cast$Value, spec: 'note:string', replace.null.with.default: true}
    - {type: Cast$Key, spec: 'id:boolean'}
    - {type: ExtractField$Value, field: to}
    - {type: ExtractField$Value, field: gone}
    - {type: ExtractField$Value, field: to.city}
    - {type: ExtractField$Value, field: to.zip, field.syntax.version: V2}
    - {type: ExtractField$Value, field: '`a.b`', field.syntax.version: v2}
    - {type: ExtractField$Value, field: id.x, field.syntax.version: V2}
    - {type: ExtractField$Value, field: '`id', field.syntax.version: V2}
    - {type: ExtractField$Key, field: id}
    - {type: Flatten$Value}
    - {type: Flatten$Value, delimiter: ''}
    - {type: Flatten$Key, delimiter: _}
    - {type: HoistField$Value, field: a.b}
    - {type: HoistField$Key, field: k}
    - {type: InsertField$Value, topic.field: 't!', partition.field: 'p?', offset.field: o, timestamp.field: 'at!'}
    - {type: InsertField$Value, static.field: s, static.value: ''}
    - {type: InsertField$Value, static.field: id, static.value: x}
    - {type: InsertField$Key, static.field: s, static.value: ' 1 '}
    - {type: InsertField$Value}
    - {type: ReplaceField$Value}
    - {type: ReplaceField$Value, include: 'id, to,note', exclude: 'to,gone', renames: 'id:note,note:id'}
    - {type: ReplaceField$Value, renames: 'id'}
    - {type: ReplaceField$Key, renames: 'id:key'}
    - {type: SetSchemaMetadata$Value, schema.name: shop.Sale}
    - {type: SetSchemaMetadata$Value, schema.version: 7}
    - {type: SetSchemaMetadata$Key, schema.version: 7}
    - {type: TimestampConverter$Value, field: a.b, target.type: string, format: yyyy-MM-dd}
    - {type: TimestampConverter$Value, field: gone, target.type: unix}
    - {type: TimestampConverter$Key, field: id, target.type: unix, unix.precision: seconds}
    - {type: ValueToKey, fields: 'note,id'}
    - {type: ValueToKey, fields: gone}
    - {type: ValueToKey, fields: 'to.zip,`a.b`', field.syntax.version: V2}
    - {type: MaskField$Key, fields: id, replacement: 5}
    - {type: HeaderFrom$Key, fields: id, headers: id, operation: move}
    - {type: DropHeaders, headers: 'trace,gone'}
    - {type: DropHeaders, headers: Trace}
    - {type: Filter}
    - {type: predicates.HasHeaderKey, name: trace}
    - {type: predicates.HasHeaderKey, name: gone}
    - {type: predicates.RecordIsTombstone}
  schemaless:
    - &plain {id: 7, note: null, price: 1.5, made: 5, to: {city: Oslo, zip: '0150', geo: {}}, tags: [a], a.b: 1700000000123}
    - {id: 7, to: null}
    - text
    - null
  typed:
    - - &order
        type: struct
        name: shop.Order
        version: 2
        doc: An order
        optional: true
        parameters: {owner: sales}
        fields:
          - {field: id, type: int64}
          - {field: note, type: string, optional: true}
          - {field: price, type: bytes, name: org.apache.kafka.connect.data.Decimal, version: 1, parameters: {scale: '2'}}
          - {field: made, type: int64, name: org.apache.kafka.connect.data.Timestamp, version: 1, default: 0}
          - field: to
            type: struct
            optional: true
            name: shop.Address
            fields: [{field: city, type: string, doc: A town}, {field: zip, type: string, optional: true}]
          - {field: tags, type: array, items: {type: string}}
          - {field: a.b, type: int64, optional: true}
      - &sale {id: 7, note: nice, price: BOI=, made: 1700000000123, to: {city: Oslo, zip: '0150'}, tags: [a, b], a.b: 86400000}
      - {id: 8, note: null, price: AA==, made: 0, to: null, tags: [], a.b: null}
      - null
    - [{type: string}, text]

masks-and-headers:
  transforms:
    - {type: MaskField$Value, fields: 'id,note,made,tags,gone'}
    - {type: MaskField$Value, fields: 'id,note', replacement: '42'}
    - {type: MaskField$Value, fields: id, replacement: '1.9'}
    - {type: MaskField$Value, fields: price, replacement: '9.50'}
    - {type: MaskField$Value, fields: id, replacement: '***'}
    - {type: MaskField$Value, fields: tags, replacement: x}
    - {type: MaskField$Value, fields: to}
    - {type: HeaderFrom$Value, fields: 'id,note,price,made,tags', headers: 'a,b,c,d,trace', operation: copy}
    - {type: HeaderFrom$Value, fields: 'id,id', headers: 'a,b', operation: move}
    - {type: HeaderFrom$Value, fields: gone, headers: a, operation: move}
    - {type: HeaderFrom$Value, fields: 'id,note', headers: a, operation: move}
  schemaless: [*plain, text]
  typed: [[*order, *sale]]

literals:
  transforms:
    - {type: InsertHeader, header: h, value.literal: text}
    - {type: InsertHeader, header: trace, value.literal: ''}
    - {type: InsertHeader, header: h, value.literal: '007'}
    - {type: InsertHeader, header: h, value.literal: '1.50'}
    - {type: InsertHeader, header: h, value.literal: 'true'}
    - {type: InsertHeader, header: h, value.literal: '[1, 2]'}
    - {type: InsertHeader, header: h, value.literal: '{"a": "b"}'}
    - {type: InsertHeader, header: h, value.literal: '2024-01-31'}
    - {type: InsertHeader, header: h}
  schemaless: [1]

defaults-asked-for:
  transforms:
    - {type: Cast$Value, spec: 'num:string', replace.null.with.default: true}
    - {type: Cast$Value, spec: 'num:string', replace.null.with.default: false}
    - {type: ExtractField$Value, field: in.x, field.syntax.version: V2, replace.null.with.default: true}
    - {type: Flatten$Value, replace.null.with.default: true}
    - {type: HeaderFrom$Value, fields: num, headers: num, operation: move, replace.null.with.default: true}
    - {type: HeaderFrom$Value, fields: num, headers: num, operation: copy, replace.null.with.default: true}
    - {type: InsertField$Value, topic.field: t, replace.null.with.default: true}
    - {type: MaskField$Value, fields: num, replace.null.with.default: true}
    - {type: ReplaceField$Value, renames: 'num:m', replace.null.with.default: true}
    - {type: SetSchemaMetadata$Value, schema.name: x, replace.null.with.default: true}
    - {type: TimestampConverter$Value, field: num, target.type: Date, replace.null.with.default: true}
    - {type: ValueToKey, fields: num, replace.null.with.default: true}
  typed:
    - &defaulted
      - type: struct
        fields:
          - {field: num, type: int64, optional: true, default: 5}
          - {field: s, type: string, optional: true, default: none}
          - {field: in, type: struct, optional: true, fields: [{field: x, type: int8, optional: true, default: 1}]}
      - {num: null, s: null, in: {x: null}}
      - {num: null, s: a, in: null}

casts:
  transforms: &casts
    - {type: Cast$Value, spec: int8}
    - {type: Cast$Value, spec: INT16}
    - {type: Cast$Value, spec: int32}
    - {type: Cast$Value, spec: int64}
    - {type: Cast$Value, spec: float32}
    - {type: Cast$Value, spec: float64}
    - {type: Cast$Value, spec: boolean}
    - {type: Cast$Value, spec: string}
  schemaless: [0, -128, 127, 0.5, -2.9, 0.0001, true, false, 'true', 'FALSE', [1], {a: 1}]
  typed:
    - [{type: int8, name: Small, version: 3, doc: d, optional: true, default: 1}, 5]
    - [{type: float}, 0.1, 100]
    - [{type: bytes}, /wA=]

casts-of-text-and-large-numbers:
  transforms:
    - {type: Cast$Value, spec: int64}
    - {type: Cast$Value, spec: float32}
    - {type: Cast$Value, spec: float64}
    - {type: Cast$Value, spec: string}
  schemaless: ['12', '+12', '-0', ' 12', '1.5', '1e3', '.5', '5.', '1.5f', '2D', '', x, inf, nan, 'NaN', '-Infinity',
    '9223372036854775808', 9007199254740993, 16777217, 10000000.0, 1234567.5, 1.0e-10]

casts-of-logical-types:
  transforms:
    - {type: Cast$Value, spec: 'x:int64'}
    - {type: Cast$Value, spec: 'x:float64'}
    - {type: Cast$Value, spec: 'x:boolean'}
    - {type: Cast$Value, spec: 'x:string'}
  typed:
    - [{type: struct, fields: [{field: x, type: int32, name: org.apache.kafka.connect.data.Date}]}, {x: 19000}]
    - [{type: struct, fields: [{field: x, type: int32, name: org.apache.kafka.connect.data.Time}]}, {x: 0}, {x: 45296789}]
    - - {type: struct, fields: [{field: x, type: int64, name: org.apache.kafka.connect.data.Timestamp}]}
      - {x: 1700000000123}
      - {x: 1699920000000}
    - - type: struct
        fields: [{field: x, type: bytes, name: org.apache.kafka.connect.data.Decimal, parameters: {scale: '2'}}]
      - {x: BOI=}
      - {x: /w==}
    - - type: struct
        fields: [{field: x, type: bytes, name: org.apache.kafka.connect.data.Decimal, parameters: {scale: '9'}}]
      - {x: DA==}
      - {x: AA==}

times:
  transforms:
    - {type: TimestampConverter$Value, target.type: Date, format: yyyy-MM-dd HH:mm}
    - {type: TimestampConverter$Value, target.type: Time, format: yyyy-MM-dd HH:mm}
    - {type: TimestampConverter$Value, target.type: Timestamp, unix.precision: seconds}
    - {type: TimestampConverter$Value, target.type: Timestamp, unix.precision: microseconds}
    - {type: TimestampConverter$Value, target.type: unix, unix.precision: nanoseconds}
    - {type: TimestampConverter$Value, target.type: unix, unix.precision: seconds}
    - {type: TimestampConverter$Value, target.type: string, format: "yyyy-MM-dd'T'HH:mm:ss.SSSX"}
    - {type: TimestampConverter$Value, target.type: string}
  typed:
    - [{type: int64}, 1700000123, -1999]
    - [{type: string, optional: true}, '1969-12-31 23:59', null]
    - [{type: int32}, 1]
    - [{type: int32, name: org.apache.kafka.connect.data.Date}, -1]
    - [{type: int32, name: org.apache.kafka.connect.data.Time}, 45296789]
    - [{type: int64, name: org.apache.kafka.connect.data.Timestamp}, -1999, 1700000000123]

dates-written:
  transforms:
    - {type: TimestampConverter$Value, target.type: string, format: G y yy yyyyy Y YY M MM MMM MMMM L LLL w ww W D DDD d dd F}
    - {type: TimestampConverter$Value, target.type: string, format: E EEEE u a H HH k K h hh m s S SSSS z zzzz Z X XX XXX}
    - {type: TimestampConverter$Value, target.type: string, format: "h 'o''clock' '' ss.SSS é"}
    - {type: TimestampConverter$Value, target.type: string, format: "'open"}
    - {type: TimestampConverter$Value, target.type: string, format: yyyy-MM-ddTHH}
    - {type: TimestampConverter$Value, target.type: string, format: XXXX}
  schemaless: [0, -1, 1735430645006, 1735387200000, 1609459199999, 1609632000000, 1709208000000, 1725148800000,
    1725062400000, -12000000000000, 253402300800000]

dates-read:
  transforms:
    - {type: TimestampConverter$Value, target.type: unix, format: "yyyy-MM-dd'T'HH:mm:ss.SSSXXX"}
    - {type: TimestampConverter$Value, target.type: unix, format: "yyyy-MM-dd'T'HH:mm:ssZ"}
    - {type: TimestampConverter$Value, target.type: unix, format: yyyy-MM-dd hh:mm}
    - {type: TimestampConverter$Value, target.type: unix, format: 'EEE, d MMM yyyy h:mm a z'}
    - {type: TimestampConverter$Value, target.type: unix, format: dd/MM/yy}
    - {type: TimestampConverter$Value, target.type: unix, format: yyyy.DDD}
    - {type: TimestampConverter$Value, target.type: unix, format: "'at' yyyyMMddkkmm"}
  schemaless: ['2024-02-29T12:30:05.120+05:30', '2024-02-29T12:30:05.120Z', '2024-02-29T12:30:05-0800', '2024-2-9 13:05',
    '2024-02-09  12:05 and more', 'Thu, 29 Feb 2024 12:30 AM UTC', 'thursday, 29 february 2024 1:30 pm GMT+01:00', 31/12/99,
    01/01/20, 01/01/2020, '2024.366', at 202402292400, '', x]

routers:
  transforms:
    - {type: RegexRouter, regex: '([^.]+)\.([^.]+)\.(.*)', replacement: '$3_$10'}
    - {type: RegexRouter, regex: '(?<db>\w+)\.(?!audit)(?<rest>.*)', replacement: '${rest}\$\\${db}'}
    - {type: RegexRouter, regex: '(.*?)', replacement: 'p_$1'}
    - {type: RegexRouter, regex: '.*', replacement: '$0_x'}
    - {type: RegexRouter, regex: 'shop|shop.*', replacement: x}
    - {type: RegexRouter, regex: '(?i)\Qshop.\E(\p{Alpha}++)(_\d{1,2})?(?<!s)', replacement: '$1$2'}
    - {type: RegexRouter, regex: '^[\w&&[^A-Z]]+\-?[\.\-].*$', replacement: x}
    - {type: RegexRouter, regex: '(', replacement: x}
    - {type: TimestampRouter}
    - {type: TimestampRouter, topic.format: '${timestamp}.${topic}.$1.${topic}', timestamp.format: YYYY-ww}
    - {type: predicates.TopicNameMatches, pattern: 'shop\.\w+'}
    - {type: predicates.TopicNameMatches, pattern: '(?!.*audit).*'}
  topics: [shop, shop.orders, shop.public.orders, shop.audit, SHOP.Item_12]
  schemaless: [1]

# Each case from here on shows a difference that is meant.

null-as-default:
  transforms: [{type: ReplaceField$Value}, {type: Flatten$Value}]
  typed: [*defaulted]

nested-fields:
  transforms: [{type: MaskField$Value, fields: to.city, field.syntax.version: V2}]
  typed: [[*order, *sale]]

overflow:
  transforms: *casts
  schemaless: [300, 1.0e+300, 'yes']

early-dates:
  transforms: [{type: Cast$Value, spec: 'x:string'}]
  typed: [[{type: struct, fields: [{field: x, type: int32, name: org.apache.kafka.connect.data.Date}]}, {x: -400}]]

debezium-units:
  transforms: [{type: TimestampConverter$Value, target.type: Timestamp}]
  typed:
    - [{type: int64, name: io.debezium.time.MicroTimestamp}, 1700000000123456]
    - [{type: int32, name: io.debezium.time.Date}, 19000]

infinite-times:
  transforms: [{type: TimestampConverter$Value, target.type: Timestamp, unix.precision: seconds}]
  typed: [[{type: int64}, 9223372036825200000]]

fractions:
  transforms: [{type: TimestampConverter$Value, target.type: unix, format: ss.SSSSSS}]
  schemaless: ['01.123456', '01.5']

lenient-dates:
  transforms:
    - {type: TimestampConverter$Value, target.type: unix, format: yyyy-MM-dd z}
    - {type: TimestampConverter$Value, target.type: unix, format: YYYY-MM-dd}
  schemaless: [2024-02-30 UTC, 2024-02-01 PST]

julian:
  transforms: [{type: TimestampConverter$Value, target.type: string, format: yyyy-MM-dd}]
  schemaless: [-62135596800000, -70000000000000]

null-values:
  transforms:
    - {type: MaskField$Value, fields: id}
    - {type: HeaderFrom$Value, fields: id, headers: id, operation: copy}
  schemaless: [null]
  typed: [[*order, null]]

more-types:
  transforms:
    - {type: MaskField$Value, fields: 'b,d'}
    - {type: Flatten$Value}
    - {type: Cast$Value, spec: 's:int8'}
  typed:
    - - type: struct
        fields:
          - {field: b, type: bytes}
          - {field: d, type: bytes, name: org.apache.kafka.connect.data.Decimal, version: 1, parameters: {scale: '2'}}
          - {field: m, type: map, keys: {type: string}, values: {type: string}}
          - {field: s, type: string, default: ''}
      - {b: AQ==, d: AQ==, m: {}, s: '1'}

unfit-nulls:
  transforms: [{type: MaskField$Value, fields: in}]
  typed: [[{type: struct, fields: [{field: in, type: struct, optional: true, fields: []}]}, {in: null}]]

clashes:
  transforms: [{type: Flatten$Value}, {type: ReplaceField$Value, renames: 'a:a.b'}]
  schemaless: [{a: {b: 1}, a.b: 2}]

missing-group:
  transforms: [{type: RegexRouter, regex: other, replacement: $1}]
  schemaless: [1]
