defaults: {}
# Each case sets several modes, since no type has two.
strings:
  include.unknown.datatypes: false
  decimal.handling.mode: string
  time.precision.mode: isostring
  binary.handling.mode: base64
  interval.handling.mode: string
connect:
  include.unknown.datatypes: true
  decimal.handling.mode: double
  time.precision.mode: connect
  binary.handling.mode: hex
  hstore.handling.mode: map
nanoseconds:
  include.unknown.datatypes: false
  time.precision.mode: nanoseconds
  # The original stops at a delete from a table with a NOT NULL timestamp.
  table.exclude.list: public.required
  binary.handling.mode: base64-url-safe
microseconds:
  include.unknown.datatypes: true
  time.precision.mode: microseconds
  money.fraction.digits: 4
source-types:
  include.unknown.datatypes: false
  time.precision.mode: adaptive_time_microseconds
  column.propagate.source.type: .*
avro:
  # The original gives these a schema that is no array, which ours cannot follow.
  column.exclude.list: public.arrays.bit_.*
  include.unknown.datatypes: false
  key.converter: io.confluent.connect.avro.AvroConverter
  key.converter.schema.registry.url: '{registry}'
  value.converter: io.confluent.connect.avro.AvroConverter
  value.converter.schema.registry.url: '{registry}'
