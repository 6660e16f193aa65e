"""The `clir_tuning` task: one item is one query, with the forests of all its sentences."""

import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Optional

import numpy as np
import torch
from fairseq.criterions import FairseqCriterion
from fairseq.data import Dictionary, FairseqDataset, data_utils
from fairseq.data.indexed_dataset import MMapIndexedDataset
from fairseq.dataclass.configs import GenerationConfig
from fairseq.tasks import register_task
from omegaconf import DictConfig
from torch import Tensor

from mlcl_plugins.criterions.means import Log, log_mean
from mlcl_plugins.files.checkpoints import FORMAT_VERSION
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import require_equal_counts
from mlcl_plugins.files.writing import require_known_version
from mlcl_plugins.models.clir_linear import ClirLinear
from mlcl_plugins.tasks.base import Task, TaskConfig

if TYPE_CHECKING:  # these load numba, which the other tasks should not wait for
    from mlcl_plugins.clir.forest.packed import Forest
    from mlcl_plugins.clir.tuning.data import Split
    from mlcl_plugins.clir.tuning.queries import Batch, Batcher, Judgements
    from mlcl_plugins.generators.rescoring import RescoringGenerator


@dataclass
class ClirTuningConfig(TaskConfig):
    data: Optional[str] = field(default=None, metadata={"help": "from `mlcl clir prepare`"})
    grown_lexicon: bool = field(
        default=False,
        metadata={"help": "add the translations learned from the tuning queries' documents"},
    )


@dataclass(frozen=True)
class Queries:
    """Part of a sample. Not a tuple, so that fairseq leaves its arrays on the CPU."""

    batch: "Batch"
    judged: "list[Judgements]"
    forests: "list[list[Forest]]"


class QueryDataset(FairseqDataset):
    def __init__(
        self,
        split: "Split",
        source: MMapIndexedDataset,
        batcher: "Batcher",
        *,
        grown: bool,
        shuffle: bool,
    ) -> None:
        self._split, self._source, self._batcher = split, source, batcher
        self._grown, self._shuffle = grown, shuffle

    def __len__(self) -> int:
        return len(self._split)

    def __getitem__(self, number: int) -> int:
        return int(number)

    def num_tokens(self, number: int) -> int:
        return int(self._source.sizes[number])

    size = num_tokens

    def ordered_indices(self) -> np.ndarray:
        return np.random.permutation(len(self)) if self._shuffle else np.arange(len(self))

    def collater(self, numbers: list[int]) -> dict[str, Any]:
        if not numbers:
            return {}
        forests = [self._split.query(number, grown=self._grown) for number in numbers]
        judged = [self._split.judged[number] for number in numbers]
        tokens = [self._source[number] for number in numbers]
        return {
            "id": torch.tensor(numbers),
            "nsentences": len(numbers),
            "ntokens": sum(map(len, tokens)),
            "net_input": {"src_tokens": data_utils.collate_tokens(tokens, Dictionary().pad())},
            "target": None,
            "queries": Queries(self._batcher.batch(forests), judged, forests),
        }


@register_task("clir_tuning", dataclass=ClirTuningConfig)
class ClirTuningTask(Task):
    def __init__(self, cfg: ClirTuningConfig) -> None:
        from mlcl_plugins.clir.tuning.data import PreparedData
        from mlcl_plugins.clir.tuning.queries import Batcher

        super().__init__(cfg)
        self.data = data = PreparedData(str(cfg.data))
        dictionary = data.folder / "dict.source.txt"
        self._source_dictionary = Dictionary.load(str(dictionary)) if dictionary.exists() else None
        self._target_dictionary = Dictionary()  # the generator adds the words that it prints
        self._batcher = Batcher(data.index, data.names.words)
        self._validated = data.index  # with the weights of its fields at the last validation
        self.terms = np.unique(self._batcher.terms())  # those that can have an importance
        self.state.merge_state_dict(
            {
                "format_version": FORMAT_VERSION,
                "features": json.dumps(data.names.features.strings, ensure_ascii=False),
                "terms": json.dumps([data.index.terms.strings[term] for term in self.terms]),
                "vectors": data.weights.vectors,
                "query_analyser": data.query_analyser.settings(),
                "document_analyser": data.index.analyser.settings(),
                "grown": data.grown_lexicon() if cfg.grown_lexicon else None,
                "posterior": False,
                "scoring": data.index.scoring._asdict(),
                "linked_pairs": data.linked_pairs,
                "shared_pairs": data.shared_pairs,
            }
        )

    @property
    def source_dictionary(self) -> Dictionary | None:
        return self._source_dictionary

    @property
    def target_dictionary(self) -> Dictionary:
        return self._target_dictionary

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:

        if "features" not in state_dict:
            raise InputError("the checkpoint is not from --task clir_tuning. Give one that is.")
        found = state_dict.get("format_version")
        require_known_version("the checkpoint", found, newest=FORMAT_VERSION)
        super().load_state_dict(state_dict)

    def load_dataset(self, split: str, combine: bool = False, **unused: object) -> None:
        from mlcl_plugins.clir.tuning.data import stored_name

        queries, folder = self.data.split(split), self.data.folder
        prefix = folder / f"{stored_name(split)}.source-None.source"
        source = data_utils.load_indexed_dataset(str(prefix), self._source_dictionary)
        if source is None:
            raise InputError(
                f"{prefix}.bin is missing. Run `fairseq-preprocess --only-source -s source "
                f"--trainpref {folder}/train --validpref {folder}/valid --testpref {folder}/test "
                f"--destdir {folder}`."
            )
        require_equal_counts({f"{prefix}.bin": len(source), f"{split} in {folder}": len(queries)})
        self.datasets[split] = QueryDataset(
            queries,
            source,
            self._batcher,
            grown=bool(self.state.grown),
            shuffle=split == self.train_split,
        )

    def build_criterion(self, cfg: DictConfig) -> FairseqCriterion:
        criterion = super().build_criterion(cfg)
        if not hasattr(criterion, "searches_with_posterior"):
            raise InputError("clir_tuning needs --criterion structured_svm or listwise_retrieval.")
        self.state.merge_state_dict({"posterior": criterion.searches_with_posterior})
        return criterion

    def build_generator(
        self, models: list[ClirLinear], args: GenerationConfig, **unused: object
    ) -> "RescoringGenerator":
        from mlcl_plugins.generators.rescoring import RescoringGenerator

        return RescoringGenerator(self, models, nbest=args.nbest)

    def valid_step(
        self, sample: dict[str, Any], model: ClirLinear, criterion: FairseqCriterion
    ) -> tuple[Tensor, int, Log]:
        from mlcl_plugins.clir.search.runs import DEPTH

        loss, size, logged = super().valid_step(sample, model, criterion)
        queries = sample["queries"]
        searched, scoring = model.queries(queries.batch, posterior=self.state.posterior)
        self._validated = index = self._validated.scored_by(scoring)
        for query, judged in zip(searched, queries.judged, strict=True):
            ranking = index.search(query, DEPTH, without=judged.itself)
            measures = judged.measure(ranking) | {"length": query.weights.sum()}
            for name, value in measures.items():
                logged[name] = logged.get(name, 0.0) + float(value)
        return loss, size, logged

    def reduce_metrics(self, logging_outputs: list[Log], criterion: FairseqCriterion) -> None:
        super().reduce_metrics(logging_outputs, criterion)
        for measure in ("map", "ndcg"):
            log_mean(logging_outputs, measure, per="nsentences", digits=5)
        if not self.state.posterior:
            log_mean(logging_outputs, "length", per="nsentences", digits=1)
