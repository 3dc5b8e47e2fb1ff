"""The Messages API as a `Format`."""

from collections.abc import Callable

from stead.testing.errors import Json, Refused, error_body
from stead.testing.messages.blocks import read_block
from stead.testing.messages.cache import Cache, breakpoints
from stead.testing.messages.media import check_media
from stead.testing.messages.message import compose
from stead.testing.messages.prompt import Prompt, Reader
from stead.testing.messages.rules import check_order, check_parameters
from stead.testing.messages.signatures import Signer
from stead.testing.messages.traits import Traits
from stead.testing.output import generate
from stead.testing.request import Request
from stead.testing.turns import Fault, Reply
from stead.testing.wire import Draft


class MessagesFormat:
    id_header = "request-id"

    def __init__(self) -> None:
        self._reader = Reader()
        self._cache = Cache()
        self._paused: set[bytes] = set()

    def check_headers(self, headers: dict[str, str]) -> None:
        if not (headers.get("authorization", "").removeprefix("Bearer").strip() or headers.get("x-api-key")):
            raise Refused("Authentication is required. Send any key as `Authorization: Bearer <key>`.", 401)
        if "anthropic-version" not in headers:
            raise Refused("anthropic-version: header is required")

    def count_tokens(self, request: Request) -> int:
        prompt, _, _ = self._check(request, counting=True)
        return prompt.tokens

    def accept(self, request: Request, context_window: int) -> Callable[[Reply], Draft]:
        body = request.body
        prompt, marks, signer = self._check(request, counting=False)
        image_sides = [side for block in prompt.blocks for side in block.image_sides]
        pages = sum([block.pages for block in prompt.blocks])
        check_media(image_sides, pages, min(context_window, Traits.of(body["model"]).context_window))
        if prompt.tokens > context_window:
            raise Refused(f"prompt is too long: {prompt.tokens} tokens > {context_window} maximum")

        def spell(reply: Reply) -> Draft:
            may_call = (body.get("tool_choice") or {}).get("type") != "none"
            output = generate(reply, may_call=may_call, max_tokens=body["max_tokens"])
            draft = compose(output, body["model"], self._cache.use(body, prompt, marks, request.at), signer)
            if output.stop_reason == "pause_turn":
                self._paused.update(read_block(last, "assistant", "").digest for last in draft.body["content"][-1:])
            return draft

        return spell

    def as_fault(self, reply: Reply) -> Fault | None:
        return None

    def error_body(self, fault: Fault, request_id: str) -> Json:
        return error_body(fault.status, fault.message, request_id, fault.error_code)

    def _check(self, request: Request, *, counting: bool) -> tuple[Prompt, list[tuple[int, str]], Signer]:
        body = request.body
        check_parameters(body, request.headers.get("anthropic-beta", ""), counting=counting)
        prompt = self._reader.read(body)
        check_order(body, prompt, self._paused)
        return prompt, breakpoints(body, prompt), Signer(body, prompt)
