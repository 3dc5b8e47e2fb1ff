"""Toolsets that come with Stead. Each goes in `Agent(tools=...)`."""

from stead.builtins.documents import Documents
from stead.builtins.fetch import Fetch
from stead.builtins.http import HTTP
from stead.builtins.sandbox import Sandbox
from stead.builtins.sql import SQL
from stead.builtins.web_search import WebSearch

__all__ = ["HTTP", "SQL", "Documents", "Fetch", "Sandbox", "WebSearch"]
