"""Signatures of thinking blocks. Each one carries all that is needed to check it, so no state is kept.

A signature reads `prefix.previous.count.position.seal`: a hash of everything before the block but thinking, the seal
of the thinking block before it, the number of those, whether it directly follows that block, and a hash of these with
the block's own text. Thinking that is sent back must therefore be an unbroken run, which may have lost blocks at either
end but gained none.
"""

import hashlib

from stead.testing.errors import Json, Refused
from stead.testing.messages.blocks import THINKING, Block, read_block
from stead.testing.messages.prompt import Prompt
from stead.testing.messages.traits import Traits
from stead.testing.tokens import digest

_ADJACENT = "adjacent"
_APART = "apart"


class Signer:
    """Checks the thinking in a prompt, then signs the thinking that follows it."""

    def __init__(self, body: Json, prompt: Prompt) -> None:
        self.dropped: list[str] = []
        self._prefix = hashlib.blake2b(b"".join(block.digest for block in prompt.head), digest_size=12)
        self._previous = ""
        self._count = 0
        binds = Traits.of(body["model"]).binds_thinking
        binding = (body.get("thinking") or {}).get("block_binding") or {}
        for index, blocks in enumerate(prompt.messages):
            for position, block in enumerate(blocks):
                if block.type not in THINKING:
                    self._prefix.update(block.digest)
                    continue
                path = f"messages.{index}.content.{position}"
                follows = self._follows(block, path)
                if position and blocks[position - 1].type in THINKING:
                    self._check_adjacent(block, path)
                if follows or not binds:
                    self._keep(block.id)
                elif binding.get("prefix_mismatch_behavior") == "drop_block":
                    self.dropped.append(path)
                else:
                    raise Refused(
                        f"{path}: Invalid `signature` in `{block.type}` block. The block is bound to a different "
                        "conversation. Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` "
                        'to "drop_block".'
                    )

    def sign(self, content: list[Json]) -> list[Json]:
        """The blocks of a reply, with a signature on each thinking block."""
        signed = []
        position = _APART
        for block in content:
            if block["type"] not in THINKING:
                self._skip(block)
                signed.append(block)
                position = _APART
                continue
            claims = f"{self._prefix.hexdigest()}.{self._previous}.{self._count}.{position}"
            signature = f"{claims}.{_seal(claims, block.get('thinking', ''))}"
            self._keep(signature)
            key = "signature" if block["type"] == "thinking" else "data"
            signed.append({**block, key: signature})
            position = _ADJACENT
        return signed

    def _skip(self, block: Json) -> None:
        if block["type"] == "text":
            block = {**block, "text": block["text"] or " "}
        self._prefix.update(read_block(block, "assistant", "").digest)

    def _check_adjacent(self, block: Block, path: str) -> None:
        """Refuse a thinking block that has lost the text between it and the one before."""
        if block.id.split(".")[3] != _ADJACENT:
            raise Refused(
                f"{path}: `thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified. "
                "These blocks must remain as they were in the original response."
            )

    def _keep(self, signature: str) -> None:
        self._previous = signature.rpartition(".")[2]
        self._count += 1

    def _follows(self, block: Block, path: str) -> bool:
        claims, _, seal = block.id.rpartition(".")
        if seal != _seal(claims, block.thought):
            raise Refused(f"{path}: Invalid `signature` in `{block.type}` block. The block cannot be modified.")
        prefix, previous, count, _ = claims.split(".")
        unbroken = self._count == 0 or (previous == self._previous and self._count <= int(count))
        return unbroken and prefix == self._prefix.hexdigest()


def _seal(claims: str, thought: str) -> str:
    return digest(f"{claims}\n{thought}".encode()).hex()[:16]
