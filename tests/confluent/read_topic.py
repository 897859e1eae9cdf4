"""Prints the first records of a topic as JSON lines, read with Confluent's Avro deserializer."""

import argparse
import json
import sys
import time

from confluent_kafka import Consumer, KafkaException
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

DEADLINE_SECONDS = 90


def as_text(value: object) -> str:
    """Spells out what JSON lacks: bytes in hex; decimals, times and UUIDs as Python prints them."""
    return value.hex() if isinstance(value, bytes) else str(value)


def print_records(bootstrap_servers: str, registry_url: str, topic: str, count: int) -> None:
    deserialize = AvroDeserializer(SchemaRegistryClient({"url": registry_url}))
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap_servers,
            "group.id": f"read-{topic}",
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
        }
    )
    consumer.subscribe([topic])
    deadline = time.monotonic() + DEADLINE_SECONDS
    try:
        for seen in range(count):
            message = consumer.poll(max(deadline - time.monotonic(), 0))
            if message is None:
                sys.exit(f"{topic} gave {seen} of {count} records in {DEADLINE_SECONDS} s")
            if error := message.error():
                raise KafkaException(error)
            key = deserialize(message.key(), SerializationContext(topic, MessageField.KEY))
            value = deserialize(message.value(), SerializationContext(topic, MessageField.VALUE))
            print(json.dumps({"key": key, "value": value}, default=as_text))
    finally:
        consumer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bootstrap_servers")
    parser.add_argument("registry_url")
    parser.add_argument("topic")
    parser.add_argument("count", type=int)
    args = parser.parse_args()
    print_records(args.bootstrap_servers, args.registry_url, args.topic, args.count)


if __name__ == "__main__":
    main()
