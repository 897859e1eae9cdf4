# Debezium's transforms. A further case is one more entry.

unwrap:
  table.include.list: public.orders_\d,public.marks
  transforms: unwrap
  transforms.unwrap.type: io.debezium.transforms.ExtractNewRecordState

unwrap-drop:
  table.include.list: public.orders_\d,public.marks
  transforms: hide,unwrap,prefix
  transforms.hide.type: org.apache.kafka.connect.transforms.InsertHeader
  transforms.hide.header: hide
  transforms.hide.value.literal: '["note"]'
  transforms.unwrap.type: io.debezium.transforms.ExtractNewRecordState
  transforms.unwrap.delete.tombstone.handling.mode: drop
  transforms.unwrap.drop.fields.header.name: hide
  transforms.unwrap.route.by.field: region
  transforms.unwrap.predicate: marks
  transforms.unwrap.negate: true
  transforms.prefix.type: org.apache.kafka.connect.transforms.RegexRouter
  transforms.prefix.regex: '(north|south)'
  transforms.prefix.replacement: '{prefix}.$1'
  predicates: marks
  predicates.marks.type: org.apache.kafka.connect.transforms.predicates.TopicNameMatches
  predicates.marks.pattern: '.*marks'

unwrap-rewrite:
  table.include.list: public.orders_\d,public.marks
  transforms: unwrap
  transforms.unwrap.type: io.debezium.transforms.ExtractNewRecordState
  transforms.unwrap.delete.tombstone.handling.mode: rewrite
  transforms.unwrap.add.fields: op,table,source.schema:area
  transforms.unwrap.add.headers: op,db:base
  transforms.unwrap.add.headers.prefix: x-

unwrap-rewrite-with-tombstone:
  table.include.list: public.orders_\d,public.marks
  transforms: unwrap
  transforms.unwrap.type: io.debezium.transforms.ExtractNewRecordState
  transforms.unwrap.delete.tombstone.handling.mode: rewrite-with-tombstone
  transforms.unwrap.add.fields: op
  transforms.unwrap.add.fields.prefix: ''

unwrap-delete-to-tombstone:
  table.include.list: public.orders_\d,public.marks
  transforms: unwrap
  transforms.unwrap.type: io.debezium.transforms.ExtractNewRecordState
  transforms.unwrap.delete.tombstone.handling.mode: delete-to-tombstone

logical-table:
  table.include.list: public.orders_\d,public.marks
  transforms: bare,merge
  transforms.bare.type: org.apache.kafka.connect.transforms.ReplaceField$Value
  transforms.bare.exclude: source
  transforms.merge.type: io.debezium.transforms.ByLogicalTableRouter
  transforms.merge.topic.regex: '(.*)_\d'
  transforms.merge.topic.replacement: '$1'

logical-topic:
  table.include.list: public.orders_\d,public.marks
  transforms: merge,unwrap
  transforms.merge.type: io.debezium.transforms.ToLogicalTopicRouter
  transforms.merge.topic.regex: '(.*)_\d'
  transforms.merge.topic.replacement: '$1'
  transforms.merge.key.field.name: shard
  transforms.merge.key.field.regex: '.*_(\d)'
  transforms.merge.key.field.replacement: '$1'
  transforms.unwrap.type: io.debezium.transforms.ExtractNewRecordState

outbox:
  table.include.list: public.outbox,public.marks
  transforms: outbox
  transforms.outbox.type: io.debezium.transforms.outbox.EventRouter
  transforms.outbox.route.topic.replacement: '{prefix}.event.${routedByValue}'
  transforms.outbox.predicate: outbox
  predicates: outbox
  predicates.outbox.type: org.apache.kafka.connect.transforms.predicates.TopicNameMatches
  predicates.outbox.pattern: '.*\.outbox'

outbox-expanded:
  table.include.list: public.outbox,public.marks
  transforms: outbox,stamp,daily
  transforms.outbox.type: io.debezium.transforms.outbox.EventRouter
  transforms.outbox.route.topic.replacement: '{prefix}.event.${routedByValue}'
  transforms.outbox.predicate: outbox
  transforms.outbox.table.expand.json.payload: true
  transforms.outbox.table.fields.additional.placement: type:header:kind,type:envelope
  transforms.outbox.table.field.event.timestamp: at
  transforms.stamp.type: org.apache.kafka.connect.transforms.InsertField$Value
  transforms.stamp.timestamp.field: at
  transforms.stamp.predicate: events
  transforms.daily.type: org.apache.kafka.connect.transforms.TimestampRouter
  transforms.daily.predicate: events
  predicates: outbox,events
  predicates.outbox.type: org.apache.kafka.connect.transforms.predicates.TopicNameMatches
  predicates.outbox.pattern: '.*\.outbox'
  predicates.events.type: org.apache.kafka.connect.transforms.predicates.TopicNameMatches
  predicates.events.pattern: '.*\.event\..*'

outbox-tombstones:
  table.include.list: public.outbox,public.marks
  transforms: outbox
  transforms.outbox.type: io.debezium.transforms.outbox.EventRouter
  transforms.outbox.route.topic.replacement: '{prefix}.event.${routedByValue}'
  transforms.outbox.predicate: outbox
  transforms.outbox.route.tombstone.on.empty.payload: true
  transforms.outbox.route.by.field: type
  transforms.outbox.table.field.event.key: id
  predicates: outbox
  predicates.outbox.type: org.apache.kafka.connect.transforms.predicates.TopicNameMatches
  predicates.outbox.pattern: '.*\.outbox'
