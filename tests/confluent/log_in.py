"""Logs in to the registry with Confluent's Python client, in each of the ways that it can."""

import sys

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError

SCHEMA = Schema('"string"')


def status_of_registering(client: SchemaRegistryClient) -> int:
    try:
        client.register_schema("notes", SCHEMA)
    except SchemaRegistryError as error:
        return error.http_status_code
    return 200


def main(url: str, writer_login: str, reader_login: str) -> None:
    stranger = SchemaRegistryClient({"url": url})
    reader = SchemaRegistryClient({"url": url.replace("://", f"://{reader_login}@")})
    writer = SchemaRegistryClient({"url": url, "basic.auth.user.info": writer_login})
    statuses = [status_of_registering(client) for client in (stranger, reader, writer)]
    if statuses != [401, 403, 200]:
        sys.exit(f"a stranger, a reader and a writer got {statuses}")
    if reader.lookup_schema("notes", SCHEMA).version != 1:
        sys.exit("the reader did not find the schema")


if __name__ == "__main__":
    main(*sys.argv[1:])
