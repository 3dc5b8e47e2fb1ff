"""Texts to vectors. Everything here blocks, so it is called in a thread."""

import functools
import importlib.util
import inspect
import math
import threading
from collections.abc import Iterable
from typing import Any, Protocol

from stead.cache import cache_folder
from stead.core.errors import SteadError

_MODEL = "Xenova/all-MiniLM-L6-v2"
_MOST_DIMENSIONS = 16_000
_loading = threading.Lock()


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """Vectors are compared only under one name. Change it with the model, and every entry is embedded again."""

    def embed(self, texts: list[str]) -> Iterable[Iterable[float]]:
        """One vector for each text. It may block, and may be called from several threads at once."""


class MiniLM:
    """A small English model, run on the worker's CPU. It is fetched and loaded at first use, once for each process."""

    name = "minilm-l6"

    def embed(self, texts: list[str]) -> Iterable[Iterable[float]]:
        with _loading:
            model = _load()
        return list(model.embed(texts, batch_size=8))


def unit_vectors(embedder: Embedder, texts: list[str]) -> list[list[float]]:
    """Embed the texts, check what the embedder returned, and scale each vector to length 1."""
    given = embedder.embed(texts)
    if inspect.iscoroutine(given):
        given.close()
        raise TypeError("`embed` must not be async. Stead calls it in a thread")
    vectors = [[float(number) for number in vector] for vector in given]
    if len(vectors) != len(texts):
        raise ValueError(f"it gave {len(vectors)} vectors for {len(texts)} texts")
    if len({len(vector) for vector in vectors}) > 1 or not 0 < len(vectors[0]) <= _MOST_DIMENSIONS:
        raise ValueError(f"its vectors must all have one length, from 1 to {_MOST_DIMENSIONS:,}")
    lengths = [math.hypot(*vector) or 1.0 for vector in vectors]
    if not all(map(math.isfinite, lengths)):
        raise ValueError("it gave a number that is not finite")
    return [[round(number / length, 6) for number in vector] for vector, length in zip(vectors, lengths, strict=True)]


@functools.cache
def _load() -> Any:
    if importlib.util.find_spec("fastembed") is None:
        raise SteadError(
            "it needs fastembed and onnxruntime, which Stead installs only with Python 3.11 to 3.14, on Linux"
            " (x86-64 or ARM64) or on macOS 14 or later with Apple silicon. Try `pip install fastembed`,"
            " or give an embedder of your own with Memory(embedder=...)."
        )
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    if all(known["model"] != _MODEL for known in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(_MODEL, PoolingType.MEAN, True, ModelSource(hf=_MODEL), 384, "onnx/model.onnx")
    # One thread a call: ONNX Runtime's own pool spins on every core, which the worker needs.
    return TextEmbedding(_MODEL, cache_dir=str(cache_folder() / "models"), threads=1)
