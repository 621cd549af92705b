"""The OpenAPI description, derived from the endpoints and the types that they use."""

import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from streams.web.endpoint import JSON, Endpoint, Problem

_NAME = "Percent-encoded, slashes included."


def describe(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    (problem, *answers), schemas = msgspec.json.schema_components(
        [Problem, *(endpoint.answer for endpoint in endpoints)],
        ref_template="#/components/schemas/{name}",
    )
    paths: dict[str, dict[str, Any]] = {}
    for endpoint, answer in zip(endpoints, answers, strict=True):
        operation = _operation(endpoint, answer, problem)
        paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "rearm", "version": version("rearm")},
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {s: {"type": "http", "scheme": s} for s in ("bearer", "basic")},
        },
        "security": [{"bearer": []}, {"basic": []}, {}],  # the last: no token is set
    }


def _operation(endpoint: Endpoint, answer: Any, problem: Any) -> dict[str, Any]:
    responses = {"200": _response("Success.", endpoint.media_type, answer)}
    responses |= {str(s): _response(why, JSON, problem) for s, why in endpoint.problems.items()}
    return {
        "operationId": endpoint.handler.__name__,
        "summary": endpoint.summary,
        "parameters": _parameters(endpoint),
        "responses": responses,
    } | ({"security": []} if endpoint.public else {})


def _response(description: str, media_type: str, schema: Any) -> dict[str, Any]:
    return {"description": description, "content": {media_type: {"schema": schema}}}


def _parameters(endpoint: Endpoint) -> list[dict[str, Any]]:
    text = {"type": "string"}
    parameters = [
        {"name": name, "in": "path", "required": True, "description": _NAME, "schema": text}
        for name in re.findall(r"{(\w+)}", endpoint.path)
    ]
    for field in msgspec.structs.fields(endpoint.query) if endpoint.query else ():
        schema = msgspec.json.schema(field.type)
        description = schema.pop("description", "")
        parameters.append(
            {"name": field.name, "in": "query", "description": description, "schema": schema}
            | ({"required": True} if field.required else {})
        )
    return parameters
