"""A shop's website: it serves the page, starts a chat and hands out its token. The page does the rest with Stead.

From the top of the repository, with no model key:

export STEAD_CORS_ORIGINS=http://127.0.0.1:8100
stead up examples/support_chat/agents.py --scripted examples/support_chat/cases.yaml

And in a second terminal, before you open http://127.0.0.1:8100:

STEAD_API_KEY=$(stead keys create website --tenant acme --role submit) python examples/support_chat/backend.py
"""

from pathlib import Path
from typing import Annotated

import uvicorn
from fastapi import Body, FastAPI, HTTPException
from fastapi.responses import FileResponse

from stead import Client

CUSTOMER = "ann"  # A real site takes this from its own session.


def website(stead: Client) -> FastAPI:
    app = FastAPI()

    @app.get("/")
    def page() -> FileResponse:
        return FileResponse(Path(__file__).with_name("index.html"))

    @app.post("/chats")
    def start_chat(text: Annotated[str, Body(embed=True)]) -> dict[str, str]:
        return {"id": stead.submit("support_chat", text, user=CUSTOMER, untrusted=True).id}

    @app.post("/chats/{chat_id}/token")
    def make_token(chat_id: str) -> dict[str, str]:
        if not stead.runs(conversation_id=chat_id, user=CUSTOMER, limit=1):
            raise HTTPException(404, "You have no such chat.")
        return {"api": stead.url, "token": stead.token(chat_id).token}

    return app


if __name__ == "__main__":
    with Client() as client:
        uvicorn.run(website(client), host="127.0.0.1", port=8100)
