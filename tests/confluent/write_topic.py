"""Writes JSON values to a topic with Confluent's serializer, which names the subject's latest schema in a header."""

import json
import sys
from typing import Any

from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

DEADLINE_SECONDS = 90


def main(bootstrap_servers: str, registry_url: str, topic: str, *values: str) -> None:
    options = {
        "auto.register.schemas": False,
        "use.latest.version": True,
        "schema.id.serializer": header_schema_id_serializer,
    }
    serialize = AvroSerializer(SchemaRegistryClient({"url": registry_url}), conf=options)
    producer = Producer({"bootstrap.servers": bootstrap_servers})
    for value in values:
        headers: list[Any] = []
        payload = serialize(json.loads(value), SerializationContext(topic, MessageField.VALUE, headers))
        producer.produce(topic, payload, headers=headers)
    if producer.flush(DEADLINE_SECONDS):
        sys.exit(f"{topic} did not take the records in {DEADLINE_SECONDS} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
