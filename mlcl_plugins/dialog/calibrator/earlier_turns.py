"""What the turns before the query add to the CNN's scores. The paper has single queries only."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mlcl_plugins.dialog.data.history import TURN_END_ID
from mlcl_plugins.dialog.data.tokens import PAD

_FEATURES, _HIDDEN = 5, 32


def split_turns(sources: Tensor, history: int = 0) -> tuple[Tensor, Tensor]:
    """What is older than the query and `history` turns, and the rest. Both are padded."""
    ends_from_here = (sources == TURN_END_ID).flip(1).cumsum(1).flip(1)
    is_older = ends_from_here > history
    starts = is_older.sum(1, keepdim=True)
    longest = int((~is_older & (sources != PAD)).sum(1).max())
    places = starts + torch.arange(longest, device=sources.device)
    older = sources.masked_fill(~is_older, PAD)[:, : max(int(starts.max()), 1)]
    return older, F.pad(sources, (0, longest), value=PAD).gather(1, places)


class EarlierTurns(nn.Module):
    """Shifts the logits by how a response matches those turns. It starts by changing nothing."""

    def __init__(self, *, matches: int, scorers: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(_FEATURES + matches, _HIDDEN)
        self.shift = nn.Linear(_HIDDEN, scorers, bias=False)
        nn.init.zeros_(self.shift.weight)

    def forward(
        self, earlier: Tensor, responses: Tensor, rarity: Tensor, cosines: Tensor, matches: Tensor
    ) -> Tensor:
        """(responses, scorers).

        Args:
            earlier: (responses, source) the turns before each one's query.
            responses, rarity: (responses, time) the tokens, and how rare each is.
            cosines: (responses,) between the gists of the response and of those turns.
            matches: (responses, matches) how it matches the query.
        """
        same = (responses[:, :, None] == earlier[:, None]) & (responses != PAD)[:, :, None]
        copied = same.any(-1)
        copied_bigrams = (same[:, 1:, 1:] & same[:, :-1, :-1]).any(-1)
        length, earlier_length = ((t != PAD).sum(1).to(rarity.dtype) for t in (responses, earlier))
        features = [
            (rarity * copied).sum(1).log1p() * 4,
            (rarity * copied).amax(1) * 4,
            copied_bigrams.sum(1) / length * 2,
            cosines * 4,
            earlier_length.log1p() - 2,
        ]
        hidden = self.hidden(torch.cat([torch.stack(features, dim=1), matches], dim=1))
        return self.shift(hidden.relu()) * (earlier_length > 0)[:, None]
