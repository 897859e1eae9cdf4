"""Takes Confluent's Python client through every route that it has, against an empty registry."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka.schema_registry import (
    ConfigCompatibilityLevel,
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    SchemaRegistryError,
    ServerConfig,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.common.schema_registry_client import AssociationCreateOrUpdateRequest
from confluent_kafka.serialization import MessageField, SerializationContext


def record(name: str, *fields: dict[str, str]) -> str:
    return json.dumps({"type": "record", "name": name, "namespace": "shop", "fields": fields}, separators=(",", ":"))


CENTS = {"name": "cents", "type": "long"}
MONEY = Schema(record("Money", CENTS))
WIDER = Schema(record("Money", CENTS, {"name": "unit", "type": "string", "default": ""}))
ORDER = Schema(
    record("Order", {"name": "total", "type": "shop.Money"}), "AVRO", [SchemaReference("shop.Money", "money", 1)]
)


def client() -> SchemaRegistryClient:
    """A new one, with nothing in its cache."""
    return SchemaRegistryClient({"url": sys.argv[1], "max.retries": 0})


@contextmanager
def refused(code: int) -> Iterator[None]:
    try:
        yield
    except SchemaRegistryError as refusal:
        assert refusal.error_code == code, refusal
    else:
        raise AssertionError(f"no error {code}")


def subjects(registry: SchemaRegistryClient) -> None:
    first = registry.register_schema_full_response("money", MONEY)
    assert (first.schema_id, first.version) == (1, 1) and first.guid
    assert registry.register_schema("money", WIDER, normalize_schemas=True) == 2
    assert registry.register_schema("orders-value", ORDER) == 3
    registry = client()
    assert registry.get_schema_by_guid(first.guid) == MONEY
    assert registry.get_schema(3) == ORDER
    assert registry.lookup_schema("money", WIDER).version == 2
    assert registry.get_schema_types() == ["AVRO"]
    assert registry.get_contexts() == ["."]
    assert registry.get_subjects() == ["money", "orders-value"]
    assert registry.get_subjects(subject_prefix="o") == registry.get_subjects(offset=1) == ["orders-value"]
    assert registry.get_subjects_by_schema_id(2) == ["money"]
    assert [(use.subject, use.version) for use in registry.get_schema_versions(2)] == [("money", 2)]
    assert registry.get_versions("money") == [1, 2]
    assert registry.get_version("money", 1).guid == first.guid
    assert registry.get_latest_version("money").schema_id == 2
    assert registry.get_referenced_by("money", 1) == [3]
    assert registry.test_compatibility("money", MONEY, verbose=True)
    assert not registry.test_compatibility_all_versions("money", Schema('"int"'))
    with refused(409):
        registry.register_schema("money", Schema('"int"'))
    with refused(42201):
        registry.register_schema("other", Schema("{}", "JSON"))
    with refused(40403):
        registry.get_latest_with_metadata("money", {"owner": "me"})


def associations(registry: SchemaRegistryClient) -> None:
    assert registry.get_associations_by_resource_name("orders", "-") == []
    with refused(422):
        registry.create_association(AssociationCreateOrUpdateRequest(resource_name="orders"))
    with refused(422):
        registry.delete_associations("orders")


def serializers(registry: SchemaRegistryClient) -> None:
    order, context = {"total": {"cents": 250}}, SerializationContext("orders", MessageField.VALUE)
    for options in [{}, {"auto.register.schemas": False}, {"auto.register.schemas": False, "use.latest.version": True}]:
        written = AvroSerializer(client(), ORDER, conf=options)(order, context)
        assert AvroDeserializer(client())(written, context) == order
    assert registry.get_versions("orders-value") == [1]


def settings(registry: SchemaRegistryClient) -> None:
    registry.set_compatibility(level="full")
    registry.set_config("money", ServerConfig(compatibility=ConfigCompatibilityLevel.NONE))
    assert (registry.get_compatibility(), registry.get_compatibility("money")) == ("FULL", "NONE")
    assert registry.get_config("money").compatibility_level == ConfigCompatibilityLevel.NONE
    assert registry.delete_config("money").compatibility_level == ConfigCompatibilityLevel.NONE
    assert registry.delete_config().compatibility_level == ConfigCompatibilityLevel.FULL
    with refused(40408):
        registry.get_config("money")
    assert registry.update_mode("money", "READONLY") == registry.get_mode("money") == "READONLY"
    assert registry.delete_mode("money") == "READONLY"
    assert registry.update_global_mode("IMPORT", force=True) == registry.get_global_mode() == "IMPORT"
    registry.update_global_mode("READWRITE")


def deletions(registry: SchemaRegistryClient) -> None:
    assert registry.delete_version("money", 2) == 2
    assert registry.get_versions("money", deleted_only=True) == [2]
    assert registry.get_version("money", 2, deleted=True).schema_id == 2
    assert registry.delete_version("money", 2, permanent=True) == 2
    with refused(42206):
        registry.delete_subject("money")
    assert registry.delete_subject("orders-value") == [1]
    assert registry.get_subjects(deleted_only=True) == ["orders-value"]
    assert registry.lookup_schema("orders-value", ORDER, deleted=True).schema_id == 3
    assert registry.delete_subject("orders-value", permanent=True) == [1]
    assert registry.get_subjects(deleted=True) == ["money"]


if __name__ == "__main__":
    for part in [subjects, associations, serializers, settings, deletions]:
        part(client())
