defaults: {}
originals-defaults:
  extended.headers.enabled: true
  skipped.operations: t
  event.converting.failure.handling.mode: warn
  include.unknown.datatypes: false
  publication.autocreate.mode: all_tables
  heartbeat.interval.ms: 200
lists:
  schema.exclude.list: odd.*
  table.exclude.list: public.log
  column.exclude.list: public.people.(card|pin)
  message.prefix.exclude.list: aud.*
  publication.autocreate.mode: filtered
  publish.via.partition.root: true
  skip.messages.without.change: true
  skipped.operations: none
  tombstones.on.delete: false
  datatype.propagate.source.type: .+\.numeric,.+\.VARCHAR
masks:
  column.mask.with.5.chars: public.people.card
  column.mask.hash.SHA-256.with.salt.pepper: public.people.name,public.people.email
  column.mask.hash.v2.MD5.with.salt.sea.salt: public.people.pin,public.log.line
  column.truncate.to.3.chars: public.people.(note|photo)
  snapshot.mode: always
keys:
  message.key.columns: public.people:region,id;(.*).log:at
  skipped.operations: none
  provide.transaction.metadata: true
  message.prefix.include.list: audit
  binary.handling.mode: hex
snapshot-parts:
  snapshot.include.collection.list: public.people,public.orders
  snapshot.select.statement.overrides: public.people
  snapshot.select.statement.overrides.public.people: SELECT * FROM people WHERE region = 'eu' ORDER BY id DESC
  skipped.operations: u,t
names-avro:
  snapshot.mode: no_data
  schema.name.adjustment.mode: avro
  field.name.adjustment.mode: avro
  skipped.operations: none
  topic.delimiter: _
  topic.transaction: commits
  topic.heartbeat.prefix: beats
  provide.transaction.metadata: true
  heartbeat.interval.ms: 200
  heartbeat.action.query: SELECT count(*) FROM people
names-unicode:
  snapshot.mode: configuration_based
  snapshot.mode.configuration.based.start.stream: true
  schema.name.adjustment.mode: avro_unicode
  field.name.adjustment.mode: avro_unicode
  topic.naming.strategy: io.debezium.schema.SchemaUnicodeTopicNamingStrategy
names-by-database:
  snapshot.mode: when_needed
  topic.naming.strategy: io.debezium.schema.DefaultTopicNamingStrategy
avro:
  schema.exclude.list: odd.*
  schema.name.adjustment.mode: avro
  field.name.adjustment.mode: avro
  heartbeat.interval.ms: 200
  key.converter: io.confluent.connect.avro.AvroConverter
  key.converter.schema.registry.url: '{registry}'
  value.converter: io.confluent.connect.avro.AvroConverter
  value.converter.schema.registry.url: '{registry}'
