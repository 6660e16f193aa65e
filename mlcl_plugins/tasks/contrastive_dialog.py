"""Train a response generator, and generate with or without MMI."""

import functools
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Optional

import numpy as np
import torch
from fairseq.criterions import FairseqCriterion
from fairseq.data import Dictionary
from fairseq.dataclass.configs import GenerationConfig
from fairseq.models import BaseFairseqModel
from fairseq.tasks import register_task
from omegaconf import DictConfig

from mlcl_plugins.criterions.means import Log
from mlcl_plugins.dialog import RERANK_WEIGHT
from mlcl_plugins.dialog.data.history import History, with_latest_turns
from mlcl_plugins.dialog.data.logs.queries import asked_in_line
from mlcl_plugins.dialog.data.tokens import Pairs, Ragged
from mlcl_plugins.dialog.data.turns import Context
from mlcl_plugins.files.errors import InputError, warn
from mlcl_plugins.generators.repeats import RepeatBlocker
from mlcl_plugins.generators.reranking import CalibratedGenerator, Generator, MmiGenerator
from mlcl_plugins.tasks.dialog_dataset import DialogDataset
from mlcl_plugins.tasks.dialog_folder import QUERY, dictionary_of
from mlcl_plugins.tasks.dialog_task import DialogDataConfig, DialogTask
from mlcl_plugins.tasks.option_check import check_search
from mlcl_plugins.tasks.validation_bleu import BleuConfig, ValidationBleu, log_bleu
from mlcl_plugins.text.tokenizer import Tokenizer

MAX_POSITIONS = 1024
_DEFAULT_MAX_LEN_B = 200  # fairseq's


@dataclass
class ContrastiveDialogConfig(BleuConfig, DialogDataConfig):
    reverse: bool = field(
        default=False, metadata={"help": "model the query given the response, for --mmi-path"}
    )
    mmi_path: Optional[str] = field(
        default=None, metadata={"help": "rerank the beam with this reverse model"}
    )
    mmi_weight: Optional[float] = field(
        default=None,
        metadata={"help": "weight of log p(query | response); default: as tuned, or else 0.5"},
    )
    mmi_length_bonus: Optional[float] = field(
        default=None, metadata={"help": "bonus for each token; default: as tuned, or else 0"}
    )
    rerank_path: Optional[str] = field(
        default=None, metadata={"help": "add this calibrator's score to each candidate's"}
    )
    rerank_weight: float = field(
        default=RERANK_WEIGHT, metadata={"help": "weight of the calibrator's score"}
    )


@register_task("contrastive_dialog", dataclass=ContrastiveDialogConfig)
class ContrastiveDialogTask(DialogTask):
    name = "contrastive_dialog"

    def __init__(self, cfg: ContrastiveDialogConfig) -> None:
        super().__init__(cfg)
        self.stored.update(reverse=cfg.reverse, keywords=[])
        self._max_query = MAX_POSITIONS
        self._bleu: ValidationBleu | None = None

    @property
    def reverse(self) -> bool:
        return self.stored["reverse"]

    @functools.cached_property
    def source_dictionary(self) -> Dictionary:
        return dictionary_of(self.symbols("response" if self.reverse else "query"))

    @functools.cached_property
    def target_dictionary(self) -> Dictionary:
        return dictionary_of(self.symbols("query" if self.reverse else "response"))

    def pairs(self, split: str) -> Pairs:
        pairs = self.folder.pairs(split)
        if not self.reverse:
            return Pairs(self.within_history(pairs.queries), pairs.responses)
        # The reverse model predicts the query alone, since a response says little of older turns.
        queries = with_latest_turns(pairs.queries) if self.folder.history.turns else pairs.queries
        return Pairs(pairs.responses, queries)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """The checkpoint knows its direction, so generation cannot lose --reverse."""
        trained_reverse = state_dict.get("reverse", self.reverse)
        if self.reverse and not trained_reverse:
            raise InputError("--reverse was given, but --path is a forward model. Drop the flag.")
        asymmetric = self.stored.get("query_symbols") != self.stored.get("response_symbols")
        dictionaries_in_use = "target_dictionary" in vars(self)
        if trained_reverse and not self.reverse and asymmetric and dictionaries_in_use:
            raise InputError("--path is a reverse model with two dictionaries. Add --reverse.")
        super().load_state_dict(state_dict)

    def build_model(
        self, cfg: Namespace | DictConfig, from_checkpoint: bool = False
    ) -> BaseFairseqModel:
        if not from_checkpoint:
            inherited = self.starting_state().get("keywords")  # the memory's slots stay theirs
            responses = self.pairs(self.train_split).responses
            self.stored["longest_response"] = int(responses.sizes.max()) - 1
        model = super().build_model(cfg, from_checkpoint)  # this gives a hydra config its defaults
        if not from_checkpoint and not self.reverse and (count := getattr(cfg, "num_keywords", 0)):
            self.stored["keywords"] = inherited or self.folder.commonest_keywords(count)
        if not hasattr(model, "encoder") or not hasattr(model, "decoder"):
            raise InputError(f"--task {self.name} needs an encoder-decoder. Use --arch rc_ki_lstm.")
        self._max_query = min(self._max_query, model.encoder.max_positions())
        if self.cfg.eval_bleu:
            self._bleu = ValidationBleu(self.cfg, self, model)
        return model

    def valid_step(
        self, sample: dict[str, Any], model: BaseFairseqModel, criterion: FairseqCriterion
    ) -> tuple[torch.Tensor, int, Log]:
        loss, size, logged = super().valid_step(sample, model, criterion)
        if self._bleu and loss.isfinite():  # a search fails on a model that has diverged
            logged |= self._bleu.statistics(sample)
        return loss, size, logged

    def reduce_metrics(self, logging_outputs: list[Log], criterion: FairseqCriterion) -> None:
        super().reduce_metrics(logging_outputs, criterion)
        log_bleu(logging_outputs)

    def load_dataset(
        self, split: str, task_cfg: DictConfig | None = None, **unused: object
    ) -> None:
        if not self.reverse and self.folder.has(split) and not self.folder.has_responses(split):
            self.datasets[split] = DialogDataset(
                self.within_history(self.folder.sentences(split, QUERY)), None
            )
            return
        pairs = self.pairs(split)
        # Decoding needs no keywords, so a new test set can be binarised over the old one.
        decoding = task_cfg is not None and split.startswith("test")
        keywords = None if decoding else self._keyword_slots(split)
        self.datasets[split] = DialogDataset(
            pairs.queries, pairs.responses, keywords=keywords, split=split
        )

    def _keyword_slots(self, split: str) -> Ragged | None:
        """The places of each response's keywords in the model's memory, if it has one."""
        slots = {word: slot for slot, word in enumerate(self.stored["keywords"])}
        if not slots or not self.folder.has("train"):
            return None
        distinct = (dict.fromkeys(words) for words in self.folder.keywords(split))
        return Ragged.of([slots[word] for word in words if word in slots] for words in distinct)

    def filter_indices_by_size(
        self,
        indices: np.ndarray,
        dataset: DialogDataset,
        max_positions: tuple[int, int] | None = None,
        ignore_invalid_inputs: bool = False,
    ) -> np.ndarray:
        _, too_long = dataset.filter_indices_by_size(indices, max_positions)
        if too_long and not ignore_invalid_inputs:
            raise InputError(
                f"{self.cfg.data}: line {min(too_long) + 1} is longer than the model's limit of "
                f"{max_positions} tokens. Shorten it, or add --skip-invalid-size-inputs-valid-test."
            )
        return super().filter_indices_by_size(
            indices, dataset, max_positions, ignore_invalid_inputs
        )

    def build_generator(
        self, models: list[BaseFairseqModel], args: GenerationConfig, **options: object
    ) -> Generator:
        for model in models:
            check_search(model, args)
        reads_responses = getattr(args, "score_reference", False) or getattr(args, "prefix_size", 0)
        if reads_responses and any(data.responses is None for data in self.datasets.values()):
            raise InputError(
                "--score-reference and --prefix-size read responses, and this split of "
                f"{self.cfg.data} has none. Binarise both sides."
            )
        generator = super().build_generator(models, args, **options)
        if getattr(args, "score_reference", False):
            return generator
        if not generator.unk_penalty:  # nobody wants to read <unk>, but a given prefix may hold it
            generator.token_indices_to_suppress = torch.tensor([generator.unk])
        if generator.repeat_ngram_blocker:
            generator.repeat_ngram_blocker = RepeatBlocker(args.no_repeat_ngram_size)
        if generator.max_len_b == _DEFAULT_MAX_LEN_B and "longest_response" in self.stored:
            generator.max_len_b = max(self.stored["longest_response"], generator.min_len)
        weight = next(models[0].parameters())
        if self.cfg.mmi_path:
            generator = MmiGenerator(generator, self, like=weight)
        elif self.cfg.mmi_weight is not None or self.cfg.mmi_length_bonus is not None:
            raise InputError("MMI weights were given without a reverse model. Add --mmi-path.")
        if self.cfg.rerank_path:
            generator = CalibratedGenerator(generator, self, like=weight)
        return generator

    def build_tokenizer(self, args: DictConfig | None) -> Tokenizer | None:
        """fairseq-interactive takes raw text, and the D- lines of generation give it."""
        if not self.tokenizer.lang:
            return super().build_tokenizer(args)
        if args:
            warn("--tokenizer has no effect here: the checkpoint has its own.")
        return self.tokenizer

    def get_interactive_tokens_and_lengths(
        self, lines: list[str], encode_fn: Callable[[str], str]
    ) -> tuple[list[torch.Tensor], list[int]]:
        return self.encode_contexts([asked_in_line(line, "--input") for line in lines], encode_fn)

    def encode_contexts(
        self, contexts: Sequence[Context], encode: Callable[[str], str]
    ) -> tuple[list[torch.Tensor], list[int]]:
        """The ids of each query behind its earlier turns, and their lengths."""
        history = History() if self.reverse else self.history
        sources = [history.encode([turn.content for turn in turns], encode) for turns in contexts]
        if cut := sum(source.is_cut for source in sources):
            warn(f"{cut} contexts lose their oldest part, past {history.tokens} tokens of history")
        lines = [" ".join(source.tokens) for source in sources]
        tokens, lengths = super().get_interactive_tokens_and_lengths(lines, str)
        if cut := sum(length > self._max_query for length in lengths):
            warn(f"{cut} overlong queries keep only their last {self._max_query - 1} tokens")
        tokens = [query[-self._max_query :] for query in tokens]
        return tokens, [len(query) for query in tokens]

    def build_dataset_for_inference(
        self,
        src_tokens: list[torch.Tensor],
        src_lengths: list[int],
        constraints: torch.Tensor | None = None,
    ) -> DialogDataset:
        return DialogDataset(Ragged.of(query.tolist() for query in src_tokens), None)

    def max_positions(self) -> tuple[int, int]:
        return MAX_POSITIONS, MAX_POSITIONS
