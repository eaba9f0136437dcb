"""Six frameworks from PyPI behind one interface, each used as its own manual says.

A row's text is its number, and its metadata has a tenant, a year and tags.
"""

import os
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

Vector = list[float]
Metadata = dict[str, Any]

os.environ |= {"MEM0_TELEMETRY": "False", "HAYSTACK_TELEMETRY_ENABLED": "False"}


def _uuid(number: int) -> str:
    return str(uuid.UUID(int=number))


class Framework(ABC):
    """It makes its table when it is first given rows."""

    module: str
    table: str
    columns: str  # of its exact index
    # For a quick load: its columns, and their values from the columns (n, e, m) of another table.
    copy: tuple[str, str]

    def __init__(self, socket_folder: Path, database: str, dims: int) -> None:
        self.folder, self.database, self.dims = socket_folder, database, dims
        self.open()

    def url(self, scheme: str = "postgresql") -> str:
        return f"{scheme}://postgres@/{self.database}?host={self.folder}&port=5432"

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def add(self, vectors: Sequence[Vector], metadata: Sequence[Metadata]) -> None: ...

    @abstractmethod
    def search(self, query: Vector, key: str, value: Any) -> list[int]:
        """The ten nearest rows whose key has the value, or one of a list of values."""


class LangChain(Framework):
    module, table = "langchain_postgres", "langchain_pg_embedding"
    columns = "embedding vector_cosine_ops, collection_id, cmetadata"
    copy = (
        "id, collection_id, embedding, document, cmetadata",
        "n, (SELECT uuid FROM langchain_pg_collection), e, n, m",
    )

    def open(self) -> None:
        from langchain_core.embeddings import FakeEmbeddings
        from langchain_postgres import PGVector
        from sqlalchemy import create_engine

        self.engine = create_engine(self.url("postgresql+psycopg"))
        embeddings = FakeEmbeddings(size=self.dims)
        self.store = PGVector(embeddings, connection=self.engine, embedding_length=self.dims)

    def close(self) -> None:
        self.engine.dispose()

    def add(self, vectors: Sequence[Vector], metadata: Sequence[Metadata]) -> None:
        self.store.add_embeddings([str(n) for n in range(len(vectors))], vectors, metadata)

    def search(self, query: Vector, key: str, value: Any) -> list[int]:
        condition = {key: {"$in" if isinstance(value, list) else "$eq": value}}
        found = self.store.similarity_search_by_vector(query, 10, filter=condition)
        return [int(document.page_content) for document in found]


class LlamaIndex(Framework):
    module, table = "llama_index.vector_stores.postgres", "data_llamaindex"
    columns = "embedding vector_cosine_ops, metadata_"
    copy = ("node_id, text, embedding, metadata_", "n, n, e, m")

    def open(self) -> None:
        from llama_index.vector_stores.postgres import PGVectorStore

        self.store = PGVectorStore(
            connection_string=self.url("postgresql+psycopg2"),
            async_connection_string=self.url("postgresql+asyncpg"),
            embed_dim=self.dims,
        )

    def close(self) -> None:
        self.store.client.dispose()

    def add(self, vectors: Sequence[Vector], metadata: Sequence[Metadata]) -> None:
        from llama_index.core.schema import TextNode

        rows = enumerate(zip(vectors, metadata, strict=True))
        self.store.add(
            [TextNode(id_=str(n), text=str(n), embedding=e, metadata=m) for n, (e, m) in rows]
        )

    def search(self, query: Vector, key: str, value: Any) -> list[int]:
        from llama_index.core import vector_stores as stores

        operator = "in" if isinstance(value, list) else "=="
        condition = stores.MetadataFilter(key=key, value=value, operator=operator)
        filters = stores.MetadataFilters(filters=[condition])
        found = self.store.query(stores.VectorStoreQuery(query, 10, filters=filters))
        return [int(number) for number in found.ids]


class Haystack(Framework):
    module, table = "haystack_integrations.document_stores.pgvector", "haystack_documents"
    columns = "embedding vector_cosine_ops, meta"
    copy = ("id, content, embedding, meta", "n, n, e, m")

    def open(self) -> None:
        from haystack.utils import Secret
        from haystack_integrations.components.retrievers.pgvector import PgvectorEmbeddingRetriever
        from haystack_integrations.document_stores.pgvector import PgvectorDocumentStore

        address = Secret.from_token(self.url())
        self.store = PgvectorDocumentStore(connection_string=address, embedding_dimension=self.dims)
        self.retriever = PgvectorEmbeddingRetriever(document_store=self.store)

    def close(self) -> None:
        self.store.close()

    def add(self, vectors: Sequence[Vector], metadata: Sequence[Metadata]) -> None:
        from haystack import Document

        rows = enumerate(zip(vectors, metadata, strict=True))
        self.store.write_documents(
            [Document(id=str(n), content=str(n), embedding=e, meta=m) for n, (e, m) in rows]
        )

    def search(self, query: Vector, key: str, value: Any) -> list[int]:
        operator = "in" if isinstance(value, list) else "=="
        condition = {"field": f"meta.{key}", "operator": operator, "value": value}
        return [int(found.id) for found in self.retriever.run(query, condition, 10)["documents"]]


class Mem0(Framework):
    module, table = "mem0", "mem0"
    columns = "vector vector_cosine_ops, payload"
    copy = ("id, vector, payload", "lpad(to_hex(n), 32, '0')::uuid, e, m")

    def open(self) -> None:
        # It makes a folder for its settings when it is imported.
        self.settings = tempfile.TemporaryDirectory()
        os.environ["MEM0_DIR"] = self.settings.name
        from mem0.vector_stores.pgvector import PGVector

        unused = dict.fromkeys(["dbname", "user", "password", "host", "port"])
        self.store = PGVector(
            collection_name="mem0",
            embedding_model_dims=self.dims,
            diskann=False,
            hnsw=True,
            connection_string=self.url(),
            **unused,
        )

    def close(self) -> None:
        self.store.connection_pool.close()
        self.settings.cleanup()

    def add(self, vectors: Sequence[Vector], metadata: Sequence[Metadata]) -> None:
        self.store.insert(vectors, metadata, [_uuid(n) for n in range(len(vectors))])

    def search(self, query: Vector, key: str, value: Any) -> list[int]:
        return [uuid.UUID(found.id).int for found in self.store.search("", query, 10, {key: value})]


class Vecs(Framework):
    module, table = "vecs", "vecs.docs"
    columns = "vec vector_cosine_ops, metadata"
    copy = ("id, vec, metadata", "n, e, m")

    def open(self) -> None:
        import vecs

        self.client = vecs.create_client(self.url())
        self.docs = self.client.get_or_create_collection("docs", dimension=self.dims)

    def close(self) -> None:
        self.client.disconnect()

    def add(self, vectors: Sequence[Vector], metadata: Sequence[Metadata]) -> None:
        self.docs.upsert(zip(map(str, range(len(vectors))), vectors, metadata, strict=True))

    def search(self, query: Vector, key: str, value: Any) -> list[int]:
        condition = {key: {"$in" if isinstance(value, list) else "$eq": value}}
        return [int(number) for number in self.docs.query(query, 10, condition)]


class Django(Framework):
    module, table = "django", "app_chunk"
    columns = "embedding vector_cosine_ops, metadata"
    copy = ("id, embedding, metadata", "n, e, m")

    def open(self) -> None:
        import django
        from django.conf import settings
        from django.db import connection, models
        from django.test.utils import isolate_apps
        from pgvector.django import VectorField

        if not settings.configured:
            backend = {"ENGINE": "django.db.backends.postgresql", "USER": "postgres", "PORT": 5432}
            settings.configure(DATABASES={"default": backend})
            django.setup()
        connection.settings_dict.update(NAME=self.database, HOST=str(self.folder))
        fields = {
            "__module__": __name__,
            "Meta": type("Meta", (), {"app_label": "app"}),
            "id": models.IntegerField(primary_key=True),
            "embedding": VectorField(dimensions=self.dims),
            "metadata": models.JSONField(),
        }
        with isolate_apps():
            self.chunk: Any = type("Chunk", (models.Model,), fields)
        with connection.schema_editor() as editor:
            editor.create_model(self.chunk)

    def close(self) -> None:
        from django.db import connection

        connection.close()

    def add(self, vectors: Sequence[Vector], metadata: Sequence[Metadata]) -> None:
        rows = enumerate(zip(vectors, metadata, strict=True))
        self.chunk.objects.bulk_create(self.chunk(n, e, m) for n, (e, m) in rows)

    def search(self, query: Vector, key: str, value: Any) -> list[int]:
        from pgvector.django import CosineDistance

        lookup = f"metadata__{key}{'__in' if isinstance(value, list) else ''}"
        rows = self.chunk.objects.filter(**{lookup: value}).defer("embedding")
        return [chunk.id for chunk in rows.order_by(CosineDistance("embedding", query))[:10]]


FRAMEWORKS: list[type[Framework]] = [LangChain, LlamaIndex, Haystack, Mem0, Vecs, Django]
