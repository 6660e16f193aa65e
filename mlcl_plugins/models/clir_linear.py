"""The `clir_linear` architecture: a weight for each feature, and an importance for each term."""

import json
import zlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from fairseq.dataclass import FairseqDataclass
from fairseq.models import BaseFairseqModel, register_model
from fairseq.tasks import FairseqTask
from torch import Tensor, nn

from mlcl_plugins.files.errors import InputError

if TYPE_CHECKING:
    from mlcl_plugins.clir.search.index import Query
    from mlcl_plugins.clir.search.scoring import Scoring
    from mlcl_plugins.clir.tuning.queries import Batch

_RECENT_SHARE = 0.25  # of the updates so far; a longer mean would cling to the untuned start


@dataclass
class ClirLinearConfig(FairseqDataclass):
    freeze_dense: bool = field(
        default=False, metadata={"help": "keep the weights of the translator's own features"}
    )
    dense_rate: float = field(
        default=0.1,
        metadata={"help": "step size of those weights, relative to --lr and their median size"},
    )
    importance_rate: float = field(
        default=0.2, metadata={"help": "step size of the terms' importances, relative to --lr"}
    )
    learn_count_power: bool = field(
        default=False, metadata={"help": "also learn a power of each query term's expected count"}
    )
    learn_scoring: bool = field(
        default=False,
        metadata={"help": "learn all of the scoring, such as the weights of title and opening"},
    )
    average_updates: int = field(
        default=1, metadata={"help": "validate and search with the mean of about so many updates"}
    )


@register_model("clir_linear", dataclass=ClirLinearConfig)
class ClirLinear(BaseFairseqModel):
    """Parameters are shifts from the untuned model, so weight decay pulls back towards it.

    They follow fairseq's device and precision. Results are in double precision on the CPU,
    where the forests are.
    """

    def __init__(self, cfg: ClirLinearConfig, task: FairseqTask) -> None:
        super().__init__()
        features, terms = json.loads(task.state.features), json.loads(task.state.terms)
        initial = task.data.weights.array(features)
        self._initial = torch.from_numpy(initial)
        self._rates = torch.from_numpy(_step_sizes(cfg, features, initial))
        self._importance_rate = cfg.importance_rate
        self._scoring, self._window = task.data.index.scoring, cfg.average_updates
        self._mean: tuple[Tensor, Tensor] | None = None
        self._updates = 0  # that the mean has seen
        self._terms = task.terms
        self._digest = zlib.crc32((task.state.features + task.state.terms).encode())
        self.loaded: dict[str, Any] = {}  # the tuned values in the last checkpoint loaded
        self.shift = nn.Parameter(torch.zeros(len(features)))
        # After the terms' own: a log factor for each learned value of the scoring, of which the
        # count's power is the last; then the log scale and the idf power.
        learned = len(self._scoring) if cfg.learn_scoring else cfg.learn_count_power
        self.importance = nn.Parameter(torch.zeros(len(terms) + learned + 2))

    @classmethod
    def build_model(cls, cfg: ClirLinearConfig, task: FairseqTask) -> "ClirLinear":
        if not hasattr(task, "terms"):
            raise InputError("--arch clir_linear needs --task clir_tuning.")
        if cfg.average_updates < 1:
            raise InputError(f"--average-updates is {cfg.average_updates}. Give 1 or more.")
        return cls(cfg, task)

    def forward(self) -> tuple[Tensor, Tensor]:
        """The features' weights, and the importances."""
        return self._latest() if self.training else self._for_search()

    @torch.no_grad()
    def set_num_updates(self, num_updates: int) -> None:
        """fairseq calls this before each batch, and an update may have several."""
        if self._window == 1 or num_updates == self._updates:
            return
        share = 1 / min(self._window, 1 + _RECENT_SHARE * (num_updates - 1))
        pairs = zip(self._for_search(), self._latest(), strict=True)
        weights, importance = (mean.lerp(latest, share) for mean, latest in pairs)
        self._mean, self._updates = (weights, importance), num_updates

    def _latest(self) -> tuple[Tensor, Tensor]:
        weights = self._initial + self._rates * self.shift.to("cpu", torch.float64)
        return weights, self._importance_rate * self.importance.to("cpu", torch.float64)

    def _for_search(self) -> tuple[Tensor, Tensor]:
        return self._mean or self._latest()

    def scoring(self, importance: Tensor) -> "Scoring":
        """Its learned values are tensors."""
        return self._scoring.scaled(importance[len(self._terms) : -2].exp().unbind())

    def term_factors(self, importance: Tensor, batch: "Batch") -> Tensor:
        """(slots,) what each query term's count is multiplied by; see `clir.tuning.model.Model`."""
        own = importance[torch.from_numpy(np.searchsorted(self._terms, batch.terms))]
        log_idf = torch.from_numpy(np.log(batch.index.idf[batch.terms]))
        log_scale, idf_power = importance[-2], importance[-1]
        return torch.exp(own + log_scale + idf_power * log_idf)

    @torch.no_grad()
    def queries(self, batch: "Batch", *, posterior: bool) -> "tuple[list[Query], Scoring]":
        from mlcl_plugins.clir.forest.programme import edge_scores

        weights, importance = self()
        scores = edge_scores(batch.forest, weights.numpy())
        factors = self.term_factors(importance, batch).numpy()
        scoring = self._scoring._make(map(float, self.scoring(importance)))
        return batch.weighted_queries(scores, factors, scoring, posterior=posterior), scoring

    def get_extra_state(self) -> dict[str, Any]:
        """The tuned values themselves, so that a checkpoint needs no data to be read."""
        weights, importance = (values.detach() for values in self._for_search())
        return {"weights": weights, "importance": importance, "digest": self._digest}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        if state["digest"] != self._digest:
            raise InputError("the checkpoint was tuned on other data. Give another --save-dir.")
        self.loaded = state
        if self._window > 1:
            self._mean = state["weights"].cpu(), state["importance"].cpu()
            self._updates = 0  # the stored mean lacks the last update, which fairseq has announced


def _step_sizes(cfg: ClirLinearConfig, features: list[str], initial: np.ndarray) -> np.ndarray:
    """(features,) relative to --lr. A translator's own features move on their weights' scale."""
    from mlcl_plugins.clir.candidates.features import HIDDEN, PAIR
    from mlcl_plugins.clir.tuning.growth import GROWN

    dense = np.array([not name.startswith((PAIR, GROWN)) for name in features], bool)
    grown = np.array([name.startswith(GROWN) for name in features], bool)
    hidden = np.array([name.startswith(HIDDEN) for name in features], bool)
    sizes = abs(initial[dense & (initial != 0)])
    typical_size = np.median(sizes) if len(sizes) else 1
    dense_rate = 0 if cfg.freeze_dense else cfg.dense_rate * typical_size
    return np.select([dense, grown, hidden], [dense_rate, cfg.dense_rate, 0], default=1.0)
