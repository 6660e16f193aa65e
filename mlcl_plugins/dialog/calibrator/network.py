"""The rank-aware calibrator (section 2.3): three CNN scorers over shared word embeddings."""

from collections.abc import Iterable
from typing import Any, NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mlcl_plugins.dialog.calibrator.earlier_turns import EarlierTurns, split_turns
from mlcl_plugins.dialog.calibrator.rating_prior import QUERY, RESPONSE, RatingPrior
from mlcl_plugins.dialog.data.tokens import PAD, UNK, surprisal
from mlcl_plugins.dialog.generator.network import embedding

SCORERS = ("ns", "pt", "pair")
_WIDTHS = (1, 2, 3)
_MATCH_FEATURES = 6


class QuerySide(NamedTuple):
    """All that depends on the query alone, so that rollouts compute it once."""

    tokens: Tensor  # (queries, source)
    folds: Tensor  # (queries,) which held-out tables it meets in training; else 0
    meanings: Tensor  # (queries, source, dim) unit vectors of its words
    gist: Tensor  # (queries, dim) their weighted mean, of unit length
    features: Tensor  # (queries, features) for D^ns
    joint: Tensor  # (queries, hidden) its share of g_J's hidden layer
    bilinear: Tensor  # (queries, 2, features) W u of g_M, for D^pt and D^pair
    offsets: Tensor  # (queries, 2)
    shifts: Tensor  # (queries, scorers) from the rating prior
    earlier: Tensor  # (queries, source) the turns before it
    earlier_gist: Tensor  # (queries, dim)


class RankCalibrator(nn.Module):
    """D^ns scores a joint representation (g_J); D^pt and D^pair match two vectors (g_M).

    Beyond the paper, each also sees how the response's words match the query's, and the last two
    start from a linear model of the ratings. A CNN learns these only from far more pairs than most
    corpora have.
    """

    meanings: Tensor
    held_out_meanings: Tensor
    rarity: Tensor

    def __init__(
        self,
        vocabulary: int,
        *,
        dim: int,
        filters: int,
        dropout: float,
        reads_history: bool = False,
        new_words_only: bool = False,
    ) -> None:
        super().__init__()
        self._new_words_only = new_words_only  # in the response's gist, which copies would swamp
        features = filters * len(_WIDTHS)
        self.embed = embedding(vocabulary, dim)
        self.register_buffer("meanings", F.normalize(self.embed.weight.detach().clone(), dim=1))
        self.register_buffer("held_out_meanings", self.meanings, persistent=False)
        self.register_buffer("rarity", torch.ones(vocabulary))
        self.dropout = nn.Dropout(dropout)
        # One product serves the three scorers' separate filters.
        self.filters = nn.ModuleList(nn.Linear(w * dim, len(SCORERS) * filters) for w in _WIDTHS)
        self.joint_query = nn.Linear(features, filters)
        self.joint_response = nn.Linear(2 * features + _MATCH_FEATURES, filters, bias=False)
        self.joint_score = nn.Linear(filters, 1)
        self.bilinear = nn.ModuleList(nn.Linear(features, features + 1) for _ in SCORERS[1:])
        self.match = nn.Sequential(
            nn.Linear(_MATCH_FEATURES, 32), nn.ReLU(), nn.Linear(32, len(SCORERS))
        )
        self.prior = RatingPrior()
        self.earlier = (
            EarlierTurns(matches=_MATCH_FEATURES, scorers=len(SCORERS)) if reads_history else None
        )

    @torch.no_grad()
    def initialise(self, vectors: Tensor, counts: Tensor) -> None:
        """Start from the words' counts in the corpus, and from word vectors.

        `vectors` is (1 + folds, vocabulary, dim): learned from all pairs, and then without each
        fold. Vectors that have seen a pair make it match too well, so training uses the latter.
        """
        vectors = F.normalize(vectors, dim=-1)
        vectors[:, : UNK + 1] = 0
        self.meanings, self.held_out_meanings = vectors[0].clone(), vectors[1:].flatten(0, 1)
        self.embed.weight.mul_(0.3).add_(self.meanings)
        surprise = torch.from_numpy(surprisal(counts.numpy()))
        self.rarity.copy_((surprise / surprise.max().clamp(min=1e-6)) ** 2)
        self.rarity[: UNK + 1] = 0

    def encode_queries(self, tokens: Tensor, folds: Tensor | None = None) -> QuerySide:
        """`folds` (queries,) is needed in training mode only."""
        earlier = tokens[:, :0]
        if self.earlier is not None:
            earlier, tokens = split_turns(tokens)
        features = self._convolve(tokens)
        if folds is None or not self.training:
            folds = torch.zeros_like(tokens[:, 0])
        meanings = self._meanings(tokens, folds)
        products = torch.stack([w(features[:, k]) for k, w in enumerate(self.bilinear, 1)], dim=1)
        return QuerySide(
            tokens=tokens,
            folds=folds,
            meanings=meanings,
            gist=_gist(meanings, self.rarity[tokens]),
            features=features[:, 0],
            joint=self.joint_query(features[:, 0]),
            bilinear=products[..., :-1],
            offsets=products[..., -1],
            shifts=self.prior(tokens, QUERY, folds),
            earlier=earlier,
            earlier_gist=_gist(self._meanings(earlier, folds), self.rarity[earlier]),
        )

    def forward(self, queries: QuerySide, owners: Tensor, responses: Tensor) -> Tensor:
        """Logits (responses, 3) of each response to the query `owners` names for it."""
        query = QuerySide(*(part.index_select(0, owners) for part in queries))
        features = self._convolve(responses)
        matches = self._matches(query, responses)
        joint = torch.cat([features[:, 0], features[:, 0] * query.features, matches], dim=1)
        sampled = self.joint_score(torch.tanh(query.joint + self.joint_response(joint)))
        ranked = (query.bilinear * features[:, 1:]).sum(-1) + query.offsets
        logits = torch.cat([sampled, ranked], dim=1) + self.match(matches)
        if self.earlier is not None:
            rarity = self.rarity[responses]
            gists = _gist(self._meanings(responses, query.folds), rarity)
            cosines = (gists * query.earlier_gist).sum(1)
            logits = logits + self.earlier(query.earlier, responses, rarity, cosines, matches)
        shifts = query.shifts + self.prior(responses, RESPONSE, query.folds)
        return self.prior.combine(logits, shifts)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        """Fine-tuning may go from data without earlier turns to data with them, or back."""
        own = f"{prefix}earlier."
        if self.earlier is None:
            for name in [name for name in state if name.startswith(own)]:
                del state[name]
        else:
            state.update(self.earlier.state_dict(prefix=own) | state)
        super()._load_from_state_dict(state, prefix, *rest)

    def _convolve(self, tokens: Tensor) -> Tensor:
        """Kim's (2014) max-pooled features: (sentences, scorers, features)."""
        present = tokens != PAD
        if self.training:  # dropping whole words is cheaper than dropping their dimensions
            dropped = torch.rand(tokens.shape, device=tokens.device) < self.dropout.p / 2
            tokens = tokens.masked_fill(dropped & present, UNK)
        widest = max(_WIDTHS)
        windows = F.pad(tokens, (0, widest - 1), value=PAD).unfold(1, widest, 1)[present]
        words = self.embed(windows).flatten(1)  # (all words, widest * dim): no padding is convolved
        lengths = present.sum(1)
        places, starts = torch.arange(len(words), device=words.device), lengths.cumsum(0) - lengths
        pooled = []
        for layer in cast(Iterable[nn.Linear], self.filters):
            responses = F.linear(words[:, : layer.in_features], layer.weight)
            pooled.append(F.embedding_bag(places, responses, starts, mode="max") + layer.bias)
        by_scorer = [part.unflatten(1, (len(SCORERS), -1)) for part in pooled]
        return self.dropout(torch.cat(by_scorer, dim=-1).relu())

    def _meanings(self, tokens: Tensor, folds: Tensor) -> Tensor:
        table = self.held_out_meanings if self.training else self.meanings
        return F.embedding(tokens + folds[:, None] * len(self.meanings), table)

    def _matches(self, query: QuerySide, responses: Tensor) -> Tensor:
        present = responses != PAD
        meanings, rarity = self._meanings(responses, query.folds), self.rarity[responses]
        copied = (responses[:, :, None] == query.tokens[:, None]).any(-1) & present
        cosines = torch.bmm(meanings, query.meanings.transpose(1, 2))
        related = (cosines.clamp(min=0) * self.rarity[query.tokens][:, None]).amax(-1) * ~copied
        length = present.sum(1).to(rarity.dtype)
        gist = _gist(meanings, rarity * ~copied if self._new_words_only else rarity)
        return torch.stack(
            [
                (rarity * copied).sum(1).log1p() * 4,
                (rarity * related).amax(1) * 4,
                (gist * query.gist).sum(1) * 4,
                copied.sum(1) / length * 2,
                length.log() - 2,
                (query.tokens != PAD).sum(1).to(rarity.dtype).log() - 2,
            ],
            dim=1,
        )


def _gist(meanings: Tensor, rarity: Tensor) -> Tensor:
    return F.normalize(torch.bmm(rarity[:, None], meanings).squeeze(1), dim=1, eps=1e-4)
