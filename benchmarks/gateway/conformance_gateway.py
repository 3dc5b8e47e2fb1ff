"""The tools that the conformance suite calls by name, as far as a Stead tool can be one of them."""

import asyncio
import io
from typing import Any

from PIL import Image as Picture
from pypdf import PdfWriter

from stead import Document, Gateway, Image, Tool, ToolError, tool


def _png() -> Image:
    data = io.BytesIO()
    Picture.new("RGB", (1, 1), "red").save(data, "PNG")
    return Image(data.getvalue())


def _pdf() -> Document:
    data = io.BytesIO()
    writer = PdfWriter()
    writer.add_blank_page(72, 72)
    writer.write(data)
    return Document(data.getvalue())


@tool(effect="read")
def test_simple_text() -> str:
    """Return a text."""
    return "This is a simple text response for testing."


@tool(effect="read")
def test_image_content() -> Image:
    """Return an image."""
    return _png()


@tool(effect="read")
def test_embedded_resource() -> Document:
    """Return a document."""
    return _pdf()


@tool(effect="read")
def test_multiple_content_types() -> list[Any]:
    """Return a text, an image and a document."""
    return ["Multiple content types test:", _png(), _pdf()]


@tool(effect="read")
def test_error_handling() -> None:
    """Fail."""
    raise ToolError("This tool intentionally returns an error for testing")


@tool(effect="read")
def greet(name: str) -> str:
    """Answer at once."""
    return f"Hello, {name}!"


@tool(effect="read", timeout=120)
async def slow_compute(seconds: float = 0, label: str = "") -> str:
    """Answer after a while."""
    await asyncio.sleep(seconds)
    return f"Finished {label}."


@tool(effect="read")
async def failing_job() -> None:
    """Fail after a while."""
    await asyncio.sleep(1)
    raise ToolError("The job failed.")


@tool(effect="read")
async def protocol_error_job() -> None:
    """Crash after a while."""
    await asyncio.sleep(1)
    raise RuntimeError("The job crashed.")


def _echo(name: str, schema: dict[str, Any]) -> Tool[..., Any]:
    return Tool.from_schema(
        name=name, description="Echo.", input_schema=schema, handler=lambda ctx, arguments: arguments, effect="read"
    )


_TEXT = {"type": "string"}
_MODERN_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": {"street": _TEXT, "city": _TEXT}}},
    "properties": {
        "name": _TEXT,
        "address": {"$ref": "#/$defs/address"},
        "contactMethod": {"type": "string", "enum": ["phone", "email"]},
        "phone": _TEXT,
        "email": _TEXT,
    },
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}

fixtures = Gateway(
    name="fixtures",
    tools=[
        test_simple_text,
        test_image_content,
        test_embedded_resource,
        test_multiple_content_types,
        test_error_handling,
        greet,
        slow_compute,
        failing_job,
        protocol_error_job,
        _echo("json_schema_2020_12_tool", _MODERN_SCHEMA),
        _echo("test_custom_headers", {"properties": {"region": {**_TEXT, "x-mcp-header": "Region"}}}),
    ],
)
