# Avro, since JSON would repeat each schema in every record.
avro:
  extended.headers.enabled: false
  schema.name.adjustment.mode: avro
  field.name.adjustment.mode: avro
  key.converter: io.confluent.connect.avro.AvroConverter
  key.converter.schema.registry.url: '{registry}'
  value.converter: io.confluent.connect.avro.AvroConverter
  value.converter.schema.registry.url: '{registry}'
