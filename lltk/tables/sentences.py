"""Turn texts into vectors, with a pretrained sentence model in ONNX form."""

from __future__ import annotations

import hashlib
import logging
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from lltk.core.arrays import Array
from lltk.core.errors import LltkError, cause

log = logging.getLogger(__name__)

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

_TOKENIZER = "tokenizer.json"
_NETWORK = "onnx/model.onnx"
_MOST_TOKENS = 256  # of one text; sentence models are trained on no more
_BATCH_TOKENS = 1024
_SECONDS_BETWEEN_LINES = 5


@attrs.frozen(slots=False)
class SentenceModel:
    """A sentence model's two files. Open one with `SentenceModel.open`."""

    name: str
    tokenizer: Path
    network: Path

    @classmethod
    def open(cls, name: str = DEFAULT_MODEL) -> SentenceModel:
        """Find a model, and download it if it is neither a folder nor in the hub's cache.

        Parameters
        ----------
        name
            A folder, or a model's name on the Hugging Face hub. Either holds `tokenizer.json`
            and `onnx/model.onnx`. In a folder, `model.onnx` may stand beside the tokenizer.
        """
        try:
            import huggingface_hub  # noqa: F401
            import onnxruntime  # noqa: F401
            import tokenizers  # noqa: F401
        except ImportError as error:
            raise LltkError(
                f"Text columns need {error.name}: pip install 'lltk-lifelong[text]'."
            ) from None
        folder = Path(name).expanduser()
        if not folder.is_dir():
            return cls(name, _download(name, _TOKENIZER), _download(name, _NETWORK))
        network = folder / _NETWORK if (folder / _NETWORK).is_file() else folder / "model.onnx"
        if not (network.is_file() and (folder / _TOKENIZER).is_file()):
            raise LltkError(
                f"{name} holds no sentence model: it needs {_TOKENIZER}, and model.onnx or "
                f"{_NETWORK}."
            )
        return cls(str(folder.resolve()), folder / _TOKENIZER, network)

    @cached_property
    def digest(self) -> str:
        """A hash of both files, which tells one model from another whatever they are called."""
        digest = hashlib.sha256(self.tokenizer.read_bytes())
        with self.network.open("rb") as file:
            return hashlib.file_digest(file, lambda: digest).hexdigest()[:16]

    def embed(self, texts: Sequence[str]) -> Array:
        """A unit vector for each text: the mean of its tokens' vectors.

        Vectors are cached on disk under a hash of the text, so a text is embedded once.

        Parameters
        ----------
        texts
            n texts, one at least.

        Returns
        -------
        An array of shape (n, the model's width).
        """
        keys = {text: hashlib.sha256(text.encode()).digest()[:16] for text in texts}
        with closing(self._cache()) as cache:
            lookup = "SELECT vector FROM vectors WHERE key = ?"
            rows = {text: cache.execute(lookup, [key]).fetchone() for text, key in keys.items()}
            vectors = {text: row[0] for text, row in rows.items() if row}
            for batch in self._batches([text for text in keys if text not in vectors]):
                vectors.update(batch)
                with cache:  # commits, so that an interrupted run keeps what it has done
                    entries = [(keys[text], vector) for text, vector in batch.items()]
                    cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", entries)
        joined = np.frombuffer(b"".join(vectors[text] for text in texts), "<f4")
        return joined.reshape(len(texts), -1).astype(np.float64)

    def _cache(self) -> sqlite3.Connection:
        from huggingface_hub import cached_assets_path

        setup = (
            "PRAGMA synchronous = OFF; "
            "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)"
        )
        try:
            path = cached_assets_path("lltk", "embeddings", self.digest) / "vectors.sqlite"
            return sqlite3.connect(path, timeout=60).executescript(setup).connection
        except (OSError, sqlite3.Error) as error:
            log.warning("Note: the embeddings cannot be cached (%s).", cause(error))
            return sqlite3.connect(":memory:").executescript(setup).connection

    def _batches(self, texts: list[str]) -> Iterator[dict[str, bytes]]:
        """The texts' vectors. A batch has texts of one length, so no padding alters a vector."""
        if not texts:
            return
        tokenizer, session = self._loaded
        log.info("Embedding %s texts with %s.", f"{len(texts):,}", self.name)
        tokens = {text: tokenizer.encode(text).ids for text in texts}
        if cut := sum(len(ids) == _MOST_TOKENS for ids in tokens.values()):
            log.warning("Note: %d text(s) are read only as far as token %d.", cut, _MOST_TOKENS)
        done, shown = 0, time.monotonic()
        ordered = sorted(texts, key=lambda text: len(tokens[text]))
        for length, group in groupby(ordered, lambda text: len(tokens[text])):
            alike, size = list(group), _BATCH_TOKENS // max(length, 1)
            for batch in (alike[start : start + size] for start in range(0, len(alike), size)):
                vectors = self._pooled(session, [tokens[text] or [0] for text in batch])
                yield {text: row.tobytes() for text, row in zip(batch, vectors, strict=True)}
                done += len(batch)
                if time.monotonic() - shown > _SECONDS_BETWEEN_LINES:
                    log.info("Embedding: %s/%s texts", f"{done:,}", f"{len(texts):,}")
                    shown = time.monotonic()

    def _pooled(self, session: Any, tokens: list[list[int]]) -> Array:
        ids = np.array(tokens, np.int64)
        given = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        try:
            output = session.run(None, {i.name: given[i.name] for i in session.get_inputs()})[0]
        except Exception as error:  # onnxruntime's errors share no narrower class
            raise self._unusable(error) from None
        vectors = output.mean(axis=1) if output.ndim == 3 else output
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        units: Array = (vectors / np.where(lengths > 0, lengths, 1)).astype("<f4")
        return units

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        import onnxruntime
        import tokenizers

        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            tokenizer = tokenizers.Tokenizer.from_file(str(self.tokenizer))
            session = onnxruntime.InferenceSession(self.network, options, ["CPUExecutionProvider"])
        except Exception as error:  # neither library raises a narrower class
            raise self._unusable(error) from None
        tokenizer.no_padding()
        tokenizer.enable_truncation(_MOST_TOKENS)
        return tokenizer, session

    def _unusable(self, error: Exception) -> LltkError:
        return LltkError(
            f"{self.name} does not run as a sentence model ({cause(error)}). "
            f"Name another, as in --kind COL=text:{DEFAULT_MODEL}."
        )


def _download(name: str, file: str) -> Path:
    """One of a hub model's files. A cached copy is used as it is, with no word to the hub."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        if isinstance(cached := try_to_load_from_cache(name, file), str):
            return Path(cached)
        log.info("Downloading %s of the sentence model %s. Later runs reuse it.", file, name)
        return Path(hf_hub_download(name, file))
    except Exception as error:  # the hub's, its HTTP client's or the disk's
        raise LltkError(
            f"The sentence model {name!r} is no folder, and its {file} could not be downloaded "
            f"({type(error).__name__}). Check the name and the network. Or put {_TOKENIZER} and "
            "model.onnx in a folder, and say --kind COL=text:FOLDER."
        ) from None
