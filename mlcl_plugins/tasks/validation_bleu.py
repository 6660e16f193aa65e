"""`--eval-bleu`, with the options that fairseq's translation task gives it."""

import functools
import json
import logging
from argparse import Namespace
from dataclasses import dataclass, field, fields
from typing import Any, Optional

from fairseq.data import encoders
from fairseq.dataclass import FairseqDataclass
from fairseq.dataclass.configs import GenerationConfig
from fairseq.logging import metrics
from fairseq.logging.meters import MetersDict
from fairseq.models import BaseFairseqModel
from fairseq.tasks import FairseqTask
from sacrebleu.metrics import BLEU
from torch import Tensor

from mlcl_plugins.criterions.means import Log, total
from mlcl_plugins.dialog.data.tokens import PAD
from mlcl_plugins.files.errors import InputError, excerpt
from mlcl_plugins.generators.reranking import Generator
from mlcl_plugins.text.languages import UNSPACED, language_code
from mlcl_plugins.text.tokenizer import join_subwords

logger = logging.getLogger(__name__)

# fairseq sums these over batches and workers, and prints none that starts with an underscore.
_MATCHES = [f"_bleu_matches_{order}" for order in range(1, 5)]
_TOTALS = [f"_bleu_totals_{order}" for order in range(1, 5)]
_LENGTHS = ["_bleu_length", "_bleu_reference_length"]
_STATISTICS = _MATCHES + _TOTALS + _LENGTHS


@dataclass
class BleuConfig(FairseqDataclass):
    eval_bleu: bool = field(default=False, metadata={"help": "report BLEU at each validation"})
    eval_bleu_args: str = field(
        default="{}", metadata={"help": 'options of the search, as JSON: {"beam": 4}'}
    )
    eval_bleu_detok: str = field(
        default="space", metadata={"help": "a --tokenizer of fairseq, in place of the data's own"}
    )
    eval_bleu_detok_args: str = field(default="{}", metadata={"help": "its options, as JSON"})
    eval_tokenized_bleu: bool = field(
        default=False, metadata={"help": "compare the model's words, not detokenised text"}
    )
    eval_bleu_remove_bpe: Optional[str] = field(
        default=None, metadata={"help": "as --post-process", "argparse_const": "@@ "}
    )
    eval_bleu_print_samples: bool = field(
        default=False, metadata={"help": "log each batch's first response"}
    )


class ValidationBleu:
    def __init__(self, cfg: BleuConfig, task: FairseqTask, model: BaseFairseqModel) -> None:
        self._cfg, self._task, self._model = cfg, task, model
        self._search = _json_object("--eval-bleu-args", cfg.eval_bleu_args)
        if unknown := self._search.keys() - {option.name for option in fields(GenerationConfig)}:
            raise InputError(f"--eval-bleu-args: fairseq-generate has no {min(unknown)}. Drop it.")
        self._tokenizer = task.model_tokenizer
        if cfg.eval_bleu_detok != "space":
            options = _json_object("--eval-bleu-detok-args", cfg.eval_bleu_detok_args)
            choice = Namespace(tokenizer=cfg.eval_bleu_detok, **options)
            self._tokenizer = encoders.build_tokenizer(choice)
        self._metric = BLEU(tokenize=_metric_tokenizer(cfg, task.tokenizer.lang), force=True)

    @functools.cached_property
    def _generator(self) -> Generator:
        """Built late, when the model is on its device."""
        return self._task.build_generator([self._model], Namespace(**self._search))

    def statistics(self, sample: dict[str, Any]) -> Log:
        beams = self._task.inference_step(self._generator, [self._model], sample)
        # Two different words for <unk>, so that it never counts as a match.
        responses = [self._text(beam[0]["tokens"], "UNKNOWNTOKENINHYP") for beam in beams]
        references = [self._text(row[row != PAD], "UNKNOWNTOKENINREF") for row in sample["target"]]
        if self._cfg.eval_bleu_print_samples:
            logger.info(f"example hypothesis: {responses[0]}")
            logger.info(f"example reference: {references[0]}")
        bleu = self._metric.corpus_score(responses, [references])
        values = [*bleu.counts, *bleu.totals, bleu.sys_len, bleu.ref_len]
        return dict(zip(_STATISTICS, values, strict=True))

    def _text(self, tokens: Tensor, unknown: str) -> str:
        text = self._task.target_dictionary.string(
            tokens.cpu(), self._cfg.eval_bleu_remove_bpe, unk_string=unknown
        )
        return (
            join_subwords(text) if self._cfg.eval_tokenized_bleu else self._tokenizer.decode(text)
        )


def log_bleu(outputs: list[Log]) -> None:
    """Corpus BLEU, if these batches have its statistics."""
    if any(_LENGTHS[0] in output for output in outputs):
        for key in _STATISTICS:
            metrics.log_scalar(key, total(outputs, key))
        metrics.log_derived("bleu", _corpus_bleu)


def _corpus_bleu(meters: MetersDict) -> float:
    matches, totals, lengths = (
        [int(meters[key].sum) for key in keys] for keys in (_MATCHES, _TOTALS, _LENGTHS)
    )
    length, reference_length = lengths
    bleu = BLEU.compute_bleu(matches, totals, length, reference_length, smooth_method="exp")
    return round(bleu.score, 2)


def _metric_tokenizer(cfg: BleuConfig, lang: str | None) -> str:
    if cfg.eval_tokenized_bleu:
        return "none"
    return "char" if lang and language_code(lang) in UNSPACED else "13a"


def _json_object(flag: str, text: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError):
        raise InputError(
            f"{flag} is {excerpt(text)}. Give a JSON object, with its names in double quotes."
        ) from None
