# Kafka's transforms in a Debezium source. Each chain leaves out `source`, which the Postgres cases compare.

common:
  transforms: after,rename,cast,insert,key,route
  transforms.after.type: org.apache.kafka.connect.transforms.ExtractField$Value
  transforms.after.field: after
  transforms.rename.type: org.apache.kafka.connect.transforms.ReplaceField$Value
  transforms.rename.exclude: photo
  transforms.rename.renames: customer:name
  transforms.cast.type: org.apache.kafka.connect.transforms.Cast$Value
  transforms.cast.spec: id:int64,total:string,weight:string,paid:int8
  transforms.insert.type: org.apache.kafka.connect.transforms.InsertField$Value
  transforms.insert.topic.field: topic!
  transforms.insert.partition.field: partition
  transforms.insert.timestamp.field: at
  transforms.insert.static.field: shop
  transforms.insert.static.value: north
  transforms.key.type: org.apache.kafka.connect.transforms.ExtractField$Key
  transforms.key.field: id
  transforms.key.predicate: orders
  transforms.route.type: org.apache.kafka.connect.transforms.RegexRouter
  transforms.route.regex: '(\w+)\.public\.(?<table>.*)'
  transforms.route.replacement: '${table}.$1'
  predicates: orders
  predicates.orders.type: org.apache.kafka.connect.transforms.predicates.TopicNameMatches
  predicates.orders.pattern: '.*\.orders'

times:
  time.precision.mode: connect
  transforms: after,placed,shipped,due,label,id
  transforms.after.type: org.apache.kafka.connect.transforms.ExtractField$Value
  transforms.after.field: after
  transforms.placed.type: org.apache.kafka.connect.transforms.TimestampConverter$Value
  transforms.placed.field: placed
  transforms.placed.target.type: string
  transforms.placed.format: EEE d MMM yyyy HH:mm:ss.SSS
  transforms.shipped.type: org.apache.kafka.connect.transforms.TimestampConverter$Value
  transforms.shipped.field: shipped
  transforms.shipped.target.type: Date
  transforms.shipped.format: yyyy-MM-dd
  transforms.due.type: org.apache.kafka.connect.transforms.TimestampConverter$Value
  transforms.due.field: due
  transforms.due.target.type: unix
  transforms.due.unix.precision: seconds
  transforms.label.type: org.apache.kafka.connect.transforms.SetSchemaMetadata$Value
  transforms.label.schema.name: shop.Row
  transforms.label.schema.version: 3
  transforms.id.type: org.apache.kafka.connect.transforms.TimestampConverter$Key
  transforms.id.field: id
  transforms.id.target.type: Timestamp
  transforms.id.predicate: orders
  transforms.id.negate: true
  predicates: orders
  predicates.orders.type: org.apache.kafka.connect.transforms.predicates.TopicNameMatches
  predicates.orders.pattern: '.*\.orders'

keys:
  transforms: bare,cast,insert,mask,header,hoist,flat,rename,label
  transforms.bare.type: org.apache.kafka.connect.transforms.ReplaceField$Value
  transforms.bare.exclude: source
  transforms.cast.type: org.apache.kafka.connect.transforms.Cast$Key
  transforms.cast.spec: id:string
  transforms.insert.type: org.apache.kafka.connect.transforms.InsertField$Key
  transforms.insert.static.field: shop
  transforms.insert.static.value: north
  transforms.mask.type: org.apache.kafka.connect.transforms.MaskField$Key
  transforms.mask.fields: shop
  transforms.mask.replacement: '***'
  transforms.header.type: org.apache.kafka.connect.transforms.HeaderFrom$Key
  transforms.header.fields: id
  transforms.header.headers: id
  transforms.header.operation: copy
  transforms.header.predicate: orders
  transforms.hoist.type: org.apache.kafka.connect.transforms.HoistField$Key
  transforms.hoist.field: key
  transforms.flat.type: org.apache.kafka.connect.transforms.Flatten$Key
  transforms.flat.delimiter: _
  transforms.rename.type: org.apache.kafka.connect.transforms.ReplaceField$Key
  transforms.rename.renames: key_id:id
  transforms.label.type: org.apache.kafka.connect.transforms.SetSchemaMetadata$Key
  transforms.label.schema.name: shop.Key
  predicates: orders
  predicates.orders.type: org.apache.kafka.connect.transforms.predicates.TopicNameMatches
  predicates.orders.pattern: '.*\.orders'

rekeyed:
  transforms: after,drop,key,mask,header,hoist
  transforms.after.type: org.apache.kafka.connect.transforms.ExtractField$Value
  transforms.after.field: after
  transforms.drop.type: org.apache.kafka.connect.transforms.Filter
  transforms.drop.predicate: tombstone
  transforms.key.type: org.apache.kafka.connect.transforms.ValueToKey
  transforms.key.fields: customer,id
  transforms.key.predicate: orders
  transforms.mask.type: org.apache.kafka.connect.transforms.MaskField$Value
  transforms.mask.fields: card,weight,paid,tags
  transforms.header.type: org.apache.kafka.connect.transforms.HeaderFrom$Value
  transforms.header.fields: total,customer,tags,photo
  transforms.header.headers: total,customer,tags,photo
  transforms.header.operation: move
  transforms.header.predicate: orders
  transforms.hoist.type: org.apache.kafka.connect.transforms.HoistField$Value
  transforms.hoist.field: row
  predicates: orders,tombstone
  predicates.orders.type: org.apache.kafka.connect.transforms.predicates.TopicNameMatches
  predicates.orders.pattern: '.*\.orders'
  predicates.tombstone.type: org.apache.kafka.connect.transforms.predicates.RecordIsTombstone

flat:
  transforms: keep,flat,moved,drop,audit
  transforms.keep.type: org.apache.kafka.connect.transforms.ReplaceField$Value
  transforms.keep.include: before,after,op
  transforms.flat.type: org.apache.kafka.connect.transforms.Flatten$Value
  transforms.flat.delimiter: _
  transforms.moved.type: org.apache.kafka.connect.transforms.InsertHeader
  transforms.moved.header: moved
  transforms.moved.value.literal: true
  transforms.moved.predicate: moved
  transforms.drop.type: org.apache.kafka.connect.transforms.DropHeaders
  transforms.drop.headers: __debezium.oldkey
  transforms.audit.type: org.apache.kafka.connect.transforms.Filter
  transforms.audit.predicate: audit
  predicates: moved,audit
  predicates.moved.type: org.apache.kafka.connect.transforms.predicates.HasHeaderKey
  predicates.moved.name: __debezium.oldkey
  predicates.audit.type: org.apache.kafka.connect.transforms.predicates.TopicNameMatches
  predicates.audit.pattern: '.*audit'

nested:
  value.converter.schemas.enable: false
  transforms: bare,card
  transforms.bare.type: org.apache.kafka.connect.transforms.ReplaceField$Value
  transforms.bare.exclude: source
  transforms.card.type: org.apache.kafka.connect.transforms.ExtractField$Value
  transforms.card.field: after.card
  transforms.card.field.syntax.version: V2
  transforms.card.predicate: orders
  predicates: orders
  predicates.orders.type: org.apache.kafka.connect.transforms.predicates.TopicNameMatches
  predicates.orders.pattern: '.*\.orders'

avro:
  value.converter: io.confluent.connect.avro.AvroConverter
  value.converter.schema.registry.url: '{registry}'
  transforms: after,cast,insert,placed
  transforms.after.type: org.apache.kafka.connect.transforms.ExtractField$Value
  transforms.after.field: after
  transforms.cast.type: org.apache.kafka.connect.transforms.Cast$Value
  transforms.cast.spec: id:string
  transforms.insert.type: org.apache.kafka.connect.transforms.InsertField$Value
  transforms.insert.static.field: shop
  transforms.insert.static.value: north
  transforms.insert.timestamp.field: at
  transforms.placed.type: org.apache.kafka.connect.transforms.TimestampConverter$Value
  transforms.placed.field: placed
  transforms.placed.target.type: Timestamp
