"""The hidden states in which a frozen causal language model reads responses."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mlcl_plugins.dialog.data.blocks import batched
from mlcl_plugins.text.devices import best_device
from mlcl_plugins.text.pretrained import Pretrained, layers_of

CONTEXT_TOKENS, RESPONSE_TOKENS = 128, 64
POOLS = 3
_DEPTHS = (8 / 15, 2 / 3)  # layers 16 and 20 of 30: later ones are about the next word alone
_RESPONSES_IN_A_ROW = 10
_BATCH_TOKENS = {"cpu": 768, "cuda": 8192}


class _Window(NamedTuple):
    tokens: list[int]
    place: int  # of its response in the result
    share: float  # of that response


class _Row(NamedTuple):
    """One context and then several windows, each of which sees the context and itself."""

    context: list[int]
    windows: list[_Window]

    @property
    def size(self) -> int:
        return len(self.context) + sum(len(window.tokens) for window in self.windows)


class LanguageModel:
    """Reads a chat as lines, "A: query" and "B: response". `cut` counts overlong contexts."""

    def __init__(self, base: Pretrained, dtype: torch.dtype) -> None:
        self._tokenizer, self.model = base.tokenizer(), base.model("AutoModel", dtype)
        self._device, self.cut = best_device(), 0
        self._states: list[Tensor] = []
        self._tap_and_cut_layers()
        self.model.to(self._device)
        start = self._tokenizer.eos_token_id
        self._start = [] if start is None else [start]
        (self._hand_over,) = self._encode(["\nA:"])

    @torch.inference_mode()
    def states(
        self, contexts: Sequence[tuple[str, ...]], responses: Sequence[str], *, whole: bool = False
    ) -> np.ndarray:
        """(responses, POOLS, hidden): the mean over its tokens, its end, the next turn's start.

        It reads a response's first window of tokens, or with `whole` takes the mean of them all.
        """
        found = np.zeros((len(responses), POOLS, self.model.config.hidden_size), np.float32)
        rows = list(self._rows(contexts, responses, whole))
        for places in batches_by_size([row.size for row in rows]):
            batch = [rows[place] for place in places]
            windows = [window for row in batch for window in row.windows]
            for window, states in zip(windows, self._read(batch), strict=True):
                found[window.place] += window.share * states
        return found

    def _rows(
        self, contexts: Sequence[tuple[str, ...]], responses: Sequence[str], whole: bool
    ) -> Iterator[_Row]:
        places: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for place, context in enumerate(contexts):
            places[context].append(place)
        answers = self._encode([f" {response}" for response in responses])
        scripts = self._encode([_script(context) for context in places])
        for script, sharing in zip(scripts, places.values(), strict=True):
            self.cut += len(sharing) * (len(script) > CONTEXT_TOKENS)
            windows = []
            for place in sharing:
                read = answers[place] if whole else answers[place][:RESPONSE_TOKENS]
                for tokens in list(batched(read, RESPONSE_TOKENS)) or [[]]:
                    share = len(tokens) / len(read) if read else 1
                    windows.append(_Window(tokens + self._hand_over, place, share))
            for some in batched(windows, _RESPONSES_IN_A_ROW):
                yield _Row(self._start + script[-CONTEXT_TOKENS:], some)

    def _read(self, rows: list[_Row]) -> np.ndarray:
        """Run a batch whose first row is its longest."""
        width = rows[0].size
        tokens, positions, parts = np.zeros((3, len(rows), width), np.int64)
        spans = []  # of each response in the flattened batch: start, end of its text, end
        for index, row in enumerate(rows):
            end = 0
            for part, piece in enumerate([row.context, *(w.tokens for w in row.windows)]):
                start, end = end, end + len(piece)
                tokens[index, start:end], parts[index, start:end] = piece, part
                positions[index, start:end] = np.arange(len(piece)) + bool(part) * len(row.context)
                if part:
                    spans.append(index * width + np.array([start, end - len(self._hand_over), end]))
        on_device = [torch.from_numpy(part).to(self._device) for part in (tokens, positions, parts)]
        states = self._forward(*on_device).flatten(0, 1)
        starts, text_ends, ends = torch.from_numpy(np.array(spans)).to(self._device).T
        sums = F.pad(states.cumsum(0), (0, 0, 1, 0))
        means = (sums[text_ends] - sums[starts]) / (text_ends - starts).clamp(min=1)[:, None]
        return torch.stack([means, states[text_ends], states[ends - 1]], dim=1).cpu().numpy()

    def _forward(self, tokens: Tensor, positions: Tensor, parts: Tensor) -> Tensor:
        """(rows, width, hidden). Part 0 of a row is its context."""
        visible = ((parts[:, :, None] == parts[:, None]) | (parts[:, None] == 0)).tril()
        self._states.clear()
        # Embeddings in fp32 keep the residual stream in fp32, where autocast rounds the rest.
        self.model(
            inputs_embeds=self.model.get_input_embeddings()(tokens).float(),
            position_ids=positions,
            attention_mask=torch.where(visible[:, None], 0.0, -torch.inf),
            use_cache=False,
        )
        return torch.stack([F.rms_norm(s.float(), s.shape[-1:]) for s in self._states]).mean(0)

    def _tap_and_cut_layers(self) -> None:
        layers = layers_of(self.model)
        depths = {max(round(share * len(layers)), 1) for share in _DEPTHS}
        for depth in depths:
            layers[depth - 1].register_forward_hook(self._keep_state)
        del layers[max(depths) :]

    def _keep_state(self, layer: nn.Module, inputs: Any, output: Tensor | tuple) -> None:
        self._states.append(output[0] if isinstance(output, tuple) else output)

    def _encode(self, texts: list[str]) -> list[list[int]]:
        return self._tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]


def batches_by_size(sizes: Sequence[int]) -> Iterator[list[int]]:
    """The places of rows with these many tokens, longest first, in batches that suit the device."""
    places, start = sorted(range(len(sizes)), key=lambda place: -sizes[place]), 0
    while start < len(places):
        count = max(_BATCH_TOKENS[best_device().type] // sizes[places[start]], 1)
        yield places[start : start + count]
        start += count


def is_causal(base: Pretrained) -> bool:
    kinds = base.config().architectures or []
    return any(kind.endswith(("ForCausalLM", "LMHeadModel")) for kind in kinds)


def _script(turns: tuple[str, ...]) -> str:
    lines = (f"{'BA'[(len(turns) - place) % 2]}: {turn}\n" for place, turn in enumerate(turns))
    return "".join(lines) + "B:"
