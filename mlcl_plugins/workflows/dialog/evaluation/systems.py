"""The systems that recipes/compare.sh trains and its report shows."""

from dataclasses import dataclass
from typing import Literal

# What a system's token weights are made from. `rollouts` are used as `mlcl dialog weigh` stored
# them; the last four go through `mlcl dialog reweigh`, with the system's name as the kind.
Weights = Literal["none", "rollouts", "corpus", "vectors", "calibrator", "scores"]
# `s2s` is likelihood without the keyword memory, `paper` is Eq. 12, and `token` is the default
# without the pairs' contrast.
Loss = Literal["plain", "s2s", "paper", "default", "token", "dft"]


@dataclass(frozen=True)
class System:
    label: str
    weights: Weights
    loss: Loss
    needs_ratings: bool = False
    is_control: bool = False

    @property
    def is_calibrated(self) -> bool:
        """Whether it starts from the recipe's own scores."""
        return self.weights in ("rollouts", "scores")


SYSTEMS = {
    "s2s": System("S2S", "none", "s2s"),
    "rw": System("S2S-RW", "corpus", "s2s"),
    "cn": System("S2S-CN", "calibrator", "s2s"),
    "gt": System("S2S-GT", "corpus", "s2s", needs_ratings=True),
    "df": System("S2S-DF", "vectors", "s2s"),
    "df+": System("S2S-DF+", "corpus", "s2s", needs_ratings=True),
    "eq12": System("Eq. 12", "rollouts", "paper"),
    "plain": System("Plain", "none", "plain"),
    "default": System("Default", "rollouts", "default"),
    "eq12-no-ki": System("Eq. 12 without KI", "rollouts", "s2s"),
    "eq12-no-rc": System("Eq. 12 without RC", "none", "paper"),
    "ns": System("Negative sampling alone", "scores", "default"),
    "pt": System("Pointwise alone", "scores", "default"),
    "pair": System("Pairwise alone", "scores", "default"),
    "sentence": System("One weight a sentence", "scores", "default"),
    "pairs": System("Pair weights alone", "scores", "default"),
    "token": System("Token weights alone", "rollouts", "token"),
    "constant": System("Constant weights", "scores", "default", is_control=True),
    "shuffled": System("Shuffled weights", "scores", "default", is_control=True),
    "rarity": System("Word rarity", "corpus", "default", is_control=True),
    "filtered": System("The worst pairs dropped", "scores", "default", is_control=True),
    "dft": System("DFT", "none", "dft", is_control=True),
}
OURS = ("plain", "default")
CONTROLS = tuple(name for name, system in SYSTEMS.items() if system.is_control)
NEED_RATINGS = tuple(name for name, system in SYSTEMS.items() if system.needs_ratings)
REWEIGHED = tuple(name for name, s in SYSTEMS.items() if s.weights not in ("none", "rollouts"))
TRAINING_ORDER = (*OURS, *(name for name in SYSTEMS if name not in OURS))
DEFAULT_SYSTEMS = tuple(name for name in TRAINING_ORDER if name not in ("pairs", "filtered", "dft"))
TABLES = {
    "Baselines (Table 2)": ("s2s", "rw", "cn", "gt", "df", "df+", "eq12", *OURS),
    "The paper's ablations (Table 4); S2S is without both": (
        "eq12",
        "eq12-no-ki",
        "eq12-no-rc",
        "s2s",
    ),
    "Ablations of the default": ("default", "ns", "pt", "pair", "sentence", "pairs", "token"),
    "Controls": ("default", *CONTROLS),
}
