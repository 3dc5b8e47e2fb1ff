"""Declaring which model an agent, a critic or a judge uses."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, cast, get_args
from urllib.parse import urlsplit

from pydantic import Field, InstanceOf

from stead.core.budget import Price
from stead.core.errors import DefinitionError
from stead.core.options import WholeNumber, must_be, option_problem, requiring
from stead.model.endpoint import Api, Endpoint, Provider


def _is_plain_url(value: Any) -> bool:
    """A run stores its model's URL, so the URL must have no room for a credential."""
    if not isinstance(value, str):
        return value is None
    url = urlsplit(value)
    has_extras = "@" in url.netloc or url.query or url.fragment or url.port == 0
    return url.scheme in ("http", "https") and bool(url.hostname) and not has_extras and len(value.split()) == 1


@dataclass(frozen=True)
class Model:
    """A model on any server that speaks one of the three wire formats."""

    name: Annotated[str, Field(pattern=r"\S"), must_be("the server's name for the model")]
    _: KW_ONLY
    api: Annotated[Api, must_be('"messages", "responses" or "chat"')]
    base_url: Annotated[
        str | None, requiring(_is_plain_url), must_be("an http or https URL with no user, password or query")
    ] = None
    """As the format's SDK takes it: with `/v1` for "responses" and "chat", and without for "messages"."""
    secret: Annotated[
        Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,127}$")] | None,
        must_be("the name of a secret, such as GROQ_API_KEY, and not the key itself"),
    ] = None
    """Names the key, which is looked up as a tool's secret is: the user's, the tenant's, then the environment's."""
    price: Annotated[InstanceOf[Price] | None, must_be("a Price(...)")] = None
    context_window: Annotated[WholeNumber | None, Field(ge=2000), must_be("a whole number, at least 2000")] = None

    def __post_init__(self) -> None:
        if problem := option_problem(Model, vars(self)):
            raise DefinitionError(f"Model: {problem}.")


def is_model(value: Any) -> bool:
    """Whether an option's value names a model."""
    if isinstance(value, str):
        return bool(located(value)[0].strip())
    return isinstance(value, Model)


def located(model: str | Model) -> tuple[str, Endpoint | None]:
    """A model's name and endpoint. A text with no provider's prefix has none, and goes to the worker's default."""
    if isinstance(model, Model):
        provider: Provider = "anthropic" if model.api == "messages" else "openai"
        return model.name, Endpoint(api=model.api, provider=provider, base_url=model.base_url, secret=model.secret)
    prefix, colon, name = model.partition(":")
    if colon and prefix in get_args(Provider):
        return name, Endpoint.of(cast(Provider, prefix))
    return model, None
