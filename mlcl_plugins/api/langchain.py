"""A bundle as a retriever of LangChain. Importing this needs langchain-core."""

from typing import Any

from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun as AsyncManager
from langchain_core.callbacks import CallbackManagerForRetrieverRun as Manager
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables.config import run_in_executor

from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.workflows.clir.search.retriever import Retriever


class MlclRetriever(BaseRetriever):
    """`k`, `lang` and `filter` may also be given to each call of `invoke`."""

    retriever: Retriever
    k: int = 4
    lang: str | None = None
    filter: dict[str, Any] | None = None

    def __init__(self, bundle: PathLike | Retriever, **options: Any) -> None:
        options["retriever"] = bundle if isinstance(bundle, Retriever) else Retriever(bundle)
        super().__init__(**options)

    def _get_relevant_documents(
        self, query: str, *, run_manager: Manager, **options: Any
    ) -> list[Document]:
        options = {"k": self.k, "lang": self.lang, "filter": self.filter} | options
        options.pop("verbose", None)  # LangChain's own
        hits = self.retriever.search(query, depth=options.pop("k"), **options)
        return [self._document(key, score) for key, score in hits]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncManager, **options: Any
    ) -> list[Document]:
        """LangChain's default would refuse the options."""
        search, manager = self._get_relevant_documents, run_manager.get_sync()
        return await run_in_executor(None, search, query, run_manager=manager, **options)

    def _document(self, key: str, score: float) -> Document:
        found = self.retriever.document(key)
        metadata = found["fields"] | {"id": key, "title": found["title"], "score": score}
        return Document(found["text"], id=key, metadata=metadata)
