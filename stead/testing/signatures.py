"""Signatures of thinking blocks. Each one carries all that is needed to check it, so no state is kept.

A signature reads `prefix.previous.count.seal`: a hash of everything before the block but thinking, the seal of
the thinking block before it, the number of those, and a hash of these three with the block's own text. Thinking
that is sent back must therefore be an unbroken run, which may have lost blocks at either end but gained none.
"""

import hashlib

from stead.testing.blocks import THINKING, Block, digest
from stead.testing.errors import Json, Refused
from stead.testing.prompt import Prompt
from stead.testing.traits import Traits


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
                if self._follows(block, path) or not binds:
                    self._keep(block.id)
                elif binding.get("prefix_mismatch_behavior") == "drop_block":
                    self.dropped.append(path)
                else:
                    raise Refused(
                        f"{path}: Invalid `signature` in `{block.type}` block. The block is bound to a different "
                        "conversation. Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` "
                        'to "drop_block".'
                    )

    def sign(self, thought: str) -> str:
        claims = f"{self._prefix.hexdigest()}.{self._previous}.{self._count}"
        signature = f"{claims}.{_seal(claims, thought)}"
        self._keep(signature)
        return signature

    def _keep(self, signature: str) -> None:
        self._previous = signature.rpartition(".")[2]
        self._count += 1

    def _follows(self, block: Block, path: str) -> bool:
        claims, _, seal = block.id.rpartition(".")
        if seal != _seal(claims, block.thought):
            raise Refused(f"{path}: Invalid `signature` in `{block.type}` block. The block cannot be modified.")
        prefix, previous, count = claims.split(".")
        unbroken = self._count == 0 or (previous == self._previous and self._count <= int(count))
        return unbroken and prefix == self._prefix.hexdigest()


def _seal(claims: str, thought: str) -> str:
    return digest(f"{claims}\n{thought}".encode()).hex()[:16]
