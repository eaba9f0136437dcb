"""The data sets of the index benchmarks."""

import functools
import gzip
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.common import optional_module
from harness import data
from harness.data import Matrix

QUERIES = 1000
PASSAGES = 50_000
DICTIONARY = Path("/usr/share/dictd/gcide.dict.dz")
CACHE = Path("build-bench-data")


@dataclass
class VectorSet:
    name: str
    rows: Matrix
    queries: Matrix
    metric: str = "cosine"

    def batch(self, count: int) -> Matrix:
        """Queries for a join: as many of the rows, from all over the set."""
        return self.rows[np.linspace(0, len(self.rows) - 1, count, dtype=int)]


def clustered(count: int, seed: int, dims: int = 768) -> Matrix:
    """Unit vectors around 1,000 centres in a 96-dimensional subspace, plus noise.

    The subspace and the centres do not depend on the seed, so another seed gives queries.
    """
    shared, own = np.random.default_rng(0), np.random.default_rng(seed)
    strength = np.arange(1, 97)[:, None] ** -0.35
    axes = (shared.standard_normal((96, dims)) * strength).astype("f4")
    centres = 0.7 * shared.standard_normal((1000, 96)).astype("f4")
    vectors = np.empty((count, dims), "f4")
    for start in range(0, count, 50_000):
        part = vectors[start : start + 50_000]
        position = centres[own.integers(len(centres), size=len(part))]
        position += own.standard_normal(position.shape, dtype="f4")
        part[:] = position @ axes + own.standard_normal(part.shape, dtype="f4")
        part /= np.linalg.norm(part, axis=1, keepdims=True)
    return vectors


@functools.lru_cache(1)
def synthetic(count: int, dims: int = 768) -> VectorSet:
    name = f"synthetic, {count:,} × {dims}"
    return VectorSet(name, clustered(count, 1, dims), clustered(QUERIES, 2, dims))


@functools.lru_cache(1)
def from_files(rows_file: Path, *query_files: Path) -> VectorSet:
    """The queries of all the files are mixed, and repeated if they are too few."""
    rows = np.load(rows_file).astype("f4", copy=False)
    queries = np.vstack([np.load(file) for file in query_files]).astype("f4")
    np.random.default_rng(0).shuffle(queries)
    name = f"{rows_file.stem}, {len(rows):,} × {rows.shape[1]}"
    return VectorSet(name, rows, np.resize(queries, (QUERIES, rows.shape[1])))


def fashion(folder: Path) -> VectorSet:
    rows, queries = (data.fashion_mnist(folder, part)[0] for part in ("train", "t10k"))
    return VectorSet("Fashion-MNIST", rows, queries[:QUERIES], "l2")


def _passages() -> list[str]:
    """Definitions from the GNU Collaborative International Dictionary of English."""
    text = gzip.decompress(DICTIONARY.read_bytes()).decode(errors="ignore")
    plain = (" ".join(re.sub(r"\[.*?\]|\\.*?\\|[{}]", "", p).split()) for p in text.split("\n\n"))
    kept = sorted({passage for passage in plain if 60 <= len(passage) <= 110})
    return [kept[i] for i in np.random.default_rng(0).permutation(len(kept))[: PASSAGES + QUERIES]]


def _embed(model: str, texts: list[str]) -> Matrix | None:
    if not (library := optional_module("sentence_transformers")):
        return None
    encoder = library.SentenceTransformer(model, device="cpu")
    vectors: Matrix = encoder.encode(texts, batch_size=128, normalize_embeddings=True)
    return vectors


def text_sets() -> Iterator[VectorSet]:
    prefixes = {
        "sentence-transformers/all-MiniLM-L6-v2": ("", ""),
        "intfloat/e5-small-v2": ("passage: ", "query: "),
    }
    for model, (for_rows, for_queries) in prefixes.items():
        name = model.partition("/")[2]
        saved = CACHE / f"{name}.npy"
        if not saved.exists():
            if not DICTIONARY.exists():
                print(f"skipped: {name}, since Debian's dict-gcide is not installed")
                continue
            texts = [
                (for_rows if i < PASSAGES else for_queries) + p for i, p in enumerate(_passages())
            ]
            if (embedded := _embed(model, texts)) is None:
                continue
            CACHE.mkdir(exist_ok=True)
            np.save(saved, embedded)
        vectors = np.load(saved)
        yield VectorSet(f"{PASSAGES:,} passages, {name}", vectors[:PASSAGES], vectors[PASSAGES:])
