"""Avro, Protobuf and JSON Schema, with schemas from a Schema Registry.

`Schemas.resolve` gives a poll the schemas that it needs, and is the only step that does I/O.
`RegistryReader` then makes a frame of it. Only `schemas` and what it imports need the extra.
"""
