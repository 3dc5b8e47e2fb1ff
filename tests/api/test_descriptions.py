"""The reference at /docs leaves nothing unexplained. Describe what is new where it is declared, or in the glossary."""

from stead.api.app import create_app


def test_every_route_parameter_and_field_has_a_description():
    document = create_app(None).openapi()
    parts = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            parts[f"{method} {path}"] = operation
            parts |= {f"{method} {path}: {each['name']}": each for each in operation.get("parameters", ())}
    for name, schema in document["components"]["schemas"].items():
        parts |= {f"{name}.{field}": each for field, each in schema.get("properties", {}).items()}

    assert [name for name, part in parts.items() if not part.get("description")] == []
