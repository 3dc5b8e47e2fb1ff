"""Completes the OpenAPI document from descriptions.yaml, so that a field which many types share is explained once."""

from importlib.resources import files
from typing import Any

import yaml
from fastapi import FastAPI


class DescribedApi(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema:
            return self.openapi_schema
        document = super().openapi()
        glossary = yaml.safe_load((files("stead.api") / "descriptions.yaml").read_text(encoding="utf-8"))
        for operations in document["paths"].values():
            for operation in operations.values():
                _describe(operation, glossary["operations"].get(operation["operationId"]))
                for parameter in operation.get("parameters", ()):
                    _describe(parameter, glossary["parameters"][parameter["in"]].get(parameter["name"]))
        fields = glossary["fields"]
        for title, schema in document["components"]["schemas"].items():
            type_name = title.removesuffix("-Input").removesuffix("-Output")
            for name, field in schema.get("properties", {}).items():
                _describe(field, fields.get(f"{type_name}.{name}") or fields.get(name))
        return document


def _describe(part: dict[str, Any], description: str | None) -> None:
    if description and not part.get("description"):
        part["description"] = description
