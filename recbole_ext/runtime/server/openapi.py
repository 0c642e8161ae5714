"""The OpenAPI document, from the models of the bodies, and the page that shows it."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from pydantic import BaseModel

from recbole_ext.runtime.server import bodies, limits
from recbole_ext.runtime.server.guard import OPEN_PATHS
from recbole_ext.version import VERSION

PAGE = b"""<!DOCTYPE html>
<html lang="en">
<head>
<title>recbole-ext</title>
<link rel="stylesheet" href="https://cdn.jsdelivr.net/npm/swagger-ui-dist@5/swagger-ui.css">
</head>
<body>
<div id="swagger-ui"></div>
<script src="https://cdn.jsdelivr.net/npm/swagger-ui-dist@5/swagger-ui-bundle.js"></script>
<script>SwaggerUIBundle({url: "openapi.json", dom_id: "#swagger-ui", deepLinking: true})</script>
</body>
</html>
"""
_ABOUT = (
    f"A body has at most {limits.MOST_BYTES:,} bytes, {limits.MOST_USERS:,} users or items to list for, "
    f"{limits.MOST_ROWS:,} rows in a table, and {limits.MOST_VALUES:,} values in where. k is at most "
    f"{limits.MOST_K:,}, and a reply has at most {limits.MOST_LISTED:,} rows."
)
_REFUSALS = (400, 401, 403, 408, 413, 422, 503)


def document(posted: Mapping[str, tuple[type[BaseModel], str | None]], has_token: bool) -> dict[str, Any]:
    """`posted` has each path's body and description."""
    paths: dict[str, dict[str, dict[str, Any]]] = {}
    for path, (kind, about) in posted.items():
        writes = kind is bodies.Events
        replies: dict[int, type[BaseModel]] = {200: bodies.Stored if writes else bodies.Table}
        replies |= dict.fromkeys((*_REFUSALS, 507) if writes else _REFUSALS, bodies.Refusal)
        body = {"required": True, "content": _as_json(kind)}
        paths[path] = {"post": {"description": about, "requestBody": body, "responses": _responses(replies)}}
    about = "Which model is served, since when, and whether a newer one failed to load."
    paths["/health"] = {"get": {"description": about, "responses": _responses({200: bodies.Health})}}
    text = {"200": {"description": "OK", "content": {"text/plain": {}}}}
    paths["/metrics"] = {"get": {"description": "Counts, in Prometheus's format.", "responses": text}}
    for path, operations in paths.items():
        for operation in operations.values():
            operation["operationId"] = path[1:]
            if has_token and path not in OPEN_PATHS:
                operation["security"] = [{"token": []}]
    return {
        "openapi": "3.1.0",
        "info": {"title": "recbole-ext", "version": VERSION, "description": _ABOUT},
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}} if has_token else {}
        },
    }


def _responses(kinds: Mapping[int, type[BaseModel]]) -> dict[str, Any]:
    return {
        str(status): {"description": HTTPStatus(status).phrase, "content": _as_json(kind)}
        for status, kind in kinds.items()
    }


def _as_json(kind: type[BaseModel]) -> dict[str, Any]:
    return {"application/json": {"schema": kind.model_json_schema()}}
