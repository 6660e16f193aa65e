"""Train a response generator, and generate with or without MMI."""

import functools
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Optional

import numpy as np
import torch
from fairseq.criterions import FairseqCriterion
from fairseq.data import Dictionary
from fairseq.dataclass import ChoiceEnum
from fairseq.dataclass.configs import GenerationConfig
from fairseq.models import BaseFairseqModel
from fairseq.search import Search
from fairseq.tasks import register_task
from omegaconf import DictConfig

from mlcl_plugins.criterions.means import Log
from mlcl_plugins.dialog import RERANK_WEIGHT
from mlcl_plugins.dialog.calibrator.judge import Judge
from mlcl_plugins.dialog.data.history import TURN_END, History, with_latest_turns
from mlcl_plugins.dialog.data.logs.queries import asked_in_line
from mlcl_plugins.dialog.data.tokens import EOS, PAD, Pairs, Ragged
from mlcl_plugins.dialog.data.turns import ChatPair, Context, alternating
from mlcl_plugins.dialog.generator.pretrained.codec import ChatCodec
from mlcl_plugins.files.errors import InputError, warn
from mlcl_plugins.generators.references import ReferenceScorer
from mlcl_plugins.generators.repeats import RepeatBlocker
from mlcl_plugins.generators.reranking import CalibratedGenerator, Generator, MmiGenerator
from mlcl_plugins.models.hf_causal_lm import ARCH
from mlcl_plugins.tasks.chat_text import ChatText
from mlcl_plugins.tasks.dialog_dataset import DialogDataset
from mlcl_plugins.tasks.dialog_folder import QUERY, dictionary_of
from mlcl_plugins.tasks.dialog_task import DialogDataConfig, DialogTask
from mlcl_plugins.tasks.option_check import check_search
from mlcl_plugins.tasks.validation_bleu import BleuConfig, ValidationBleu, log_bleu
from mlcl_plugins.text.devices import PRECISIONS
from mlcl_plugins.text.pretrained import Pretrained
from mlcl_plugins.text.tokenizer import Tokenizer

MAX_POSITIONS = 1024
_RELEASED_LIMIT = 2048  # of a pretrained model's checkpoint that names none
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
    precision: ChoiceEnum(PRECISIONS) = field(  # type: ignore[valid-type]
        default="fp32", metadata={"help": "of a pretrained model; auto is bf16 where it is fast"}
    )


@register_task("contrastive_dialog", dataclass=ContrastiveDialogConfig)
class ContrastiveDialogTask(DialogTask):
    name = "contrastive_dialog"
    judge: Judge | None = None  # what --rerank-path names, once it is open; None for a CNN

    def __init__(self, cfg: ContrastiveDialogConfig) -> None:
        super().__init__(cfg)
        self.stored.update(reverse=cfg.reverse, keywords=[])
        self._max_query = MAX_POSITIONS
        self._bleu: ValidationBleu | None = None
        self.chat: ChatText | None = None  # the data of a pretrained model

    @property
    def reverse(self) -> bool:
        return self.stored["reverse"]

    @property
    def source_words(self) -> list[str]:
        return self.symbols("response" if self.reverse else "query")

    @property
    def target_words(self) -> list[str]:
        return self.symbols("query" if self.reverse else "response")

    @functools.cached_property
    def source_dictionary(self) -> Dictionary:
        return dictionary_of(self.chat.codec.symbols if self.chat else self.source_words)

    @functools.cached_property
    def target_dictionary(self) -> Dictionary:
        return dictionary_of(self.chat.codec.symbols if self.chat else self.target_words)

    @property
    def model_tokenizer(self) -> Tokenizer | ChatCodec:
        """Between text and the dictionaries' symbols. `tokenizer` is always that of DATA."""
        return self.chat.codec if self.chat else self.tokenizer

    @property
    def reads_whole(self) -> bool:
        """Whether the model reads calls, reasoning and the exact text."""
        return bool(self.chat and self.chat.is_whole)

    def model_pairs(self, split: str) -> Pairs:
        """In the dictionaries' ids."""
        return self.chat.pairs(split) if self.chat else self.pairs(split)

    def texts_to_roll_out(self, split: str, rows: np.ndarray) -> list[ChatPair]:
        """Only a pretrained model needs them."""
        return [self.chat.texts(split)[row] for row in rows] if self.chat else []

    def pairs(self, split: str) -> Pairs:
        """In DATA's words, which token scores follow."""
        pairs = self.folder.pairs(split)
        if not self.reverse:
            return Pairs(self.within_history(pairs.queries), pairs.responses)
        # The reverse model predicts the query alone, since a response says little of older turns.
        queries = with_latest_turns(pairs.queries) if self.folder.history.turns else pairs.queries
        return Pairs(pairs.responses, queries)

    def read_history(self, turns: int) -> None:
        """Read this many earlier turns. A pretrained model can read more than it was tuned on."""
        if turns > self.history.turns and not self.chat:
            raise InputError(
                f"this model was trained on {self.history.turns} earlier turns, and cannot read "
                f"{turns}. Lower --history, or prepare the data with it."
            )
        self.stored["history"] = self.history._replace(turns=turns)._asdict()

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
        if base := state_dict.get("pretrained"):
            self._use_tokens_of(Pretrained(**base), state_dict)

    def _use_tokens_of(self, base: Pretrained, state: dict[str, Any]) -> None:
        """With the limit of a checkpoint's `state` or, if that is empty, of DATA."""
        if self.chat and self.chat.base != base:
            raise InputError("these checkpoints have different base models. Give one to --path.")
        self.stored["pretrained"] = base._asdict()
        limit = state.get("max_context_tokens") if state else self.folder.max_context_tokens
        is_whole = bool(limit or not state)
        self.chat = ChatText(self, base, limit if is_whole else _RELEASED_LIMIT, is_whole=is_whole)
        self.stored["max_context_tokens"] = self.chat.codec.limit if is_whole else None
        # fairseq-generate takes the dictionaries before it opens the checkpoint.
        for name in vars(self).keys() & {"source_dictionary", "target_dictionary"}:
            vars(getattr(self, name)).update(vars(dictionary_of(self.chat.codec.symbols)))

    def _choose_base(self, cfg: Namespace | DictConfig, start: dict[str, Any]) -> None:
        """The model that --pretrained names, in the revision with which training began."""
        name = getattr(cfg, "pretrained", None)
        if not name and ARCH in (getattr(cfg, "_name", None), getattr(cfg, "arch", None)):
            raise InputError(f"--arch {ARCH} starts from a model. Add --pretrained NAME.")
        base, begun = Pretrained.find(name) if name else None, start.get("pretrained", {})
        if start and begun.get("name") != (base and base.name):
            raise InputError(
                "the checkpoint that training starts from is another kind of model: "
                f"{begun.get('name', 'not a pretrained one')}. Give its --arch and --pretrained, "
                "or a new --save-dir."
            )
        if base:
            self._use_tokens_of(Pretrained(**begun) if begun else base, start)

    def build_model(
        self, cfg: Namespace | DictConfig, from_checkpoint: bool = False
    ) -> BaseFairseqModel:
        if not from_checkpoint:
            start = self.starting_state()
            inherited = start.get("keywords")  # the memory's slots stay theirs
            self._choose_base(cfg, start)
            responses = self.model_pairs(self.train_split).responses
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
        if self.chat:
            self.datasets[split] = self.chat.dataset(split, is_training=task_cfg is None)
            return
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
        if too_long and self.chat and dataset.split == self.train_split:
            raise InputError(
                f"{len(too_long):,} training conversations have more tokens than a batch may hold. "
                f"Raise --max-tokens to {dataset.sizes.max()}, or prepare the data with a lower "
                "--max-context-tokens."
            )
        if too_long and not ignore_invalid_inputs:
            raise InputError(
                f"{self.cfg.data}: line {min(too_long) + 1} is longer than the model's limit of "
                f"{max_positions} tokens. Shorten it, or add --skip-invalid-size-inputs-valid-test."
            )
        return super().filter_indices_by_size(
            indices, dataset, max_positions, ignore_invalid_inputs
        )

    def build_generator(
        self,
        models: list[BaseFairseqModel],
        args: GenerationConfig,
        search: Search | None = None,
        **options: object,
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
            return ReferenceScorer() if self.chat else generator
        generator.search = search or generator.search
        if not generator.unk_penalty:  # nobody wants to read <unk>, but a given prefix may hold it
            generator.token_indices_to_suppress = torch.tensor([generator.unk])
        if generator.repeat_ngram_blocker:
            generator.repeat_ngram_blocker = RepeatBlocker(args.no_repeat_ngram_size)
        if generator.max_len_b == _DEFAULT_MAX_LEN_B and "longest_response" in self.stored:
            generator.max_len_b = max(self.stored["longest_response"], generator.min_len)
        if self.cfg.mmi_path:
            generator = MmiGenerator(generator, self, models[0])
        elif self.cfg.mmi_weight is not None or self.cfg.mmi_length_bonus is not None:
            raise InputError("MMI weights were given without a reverse model. Add --mmi-path.")
        if self.cfg.rerank_path:
            generator = CalibratedGenerator(generator, self, weight=next(models[0].parameters()))
        return generator

    def build_tokenizer(self, args: DictConfig | None) -> Tokenizer | ChatCodec | None:
        """fairseq-interactive takes raw text, and the D- lines of generation give it."""
        if self.chat or self.tokenizer.lang:
            return self.model_tokenizer
        return super().build_tokenizer(args)

    def get_interactive_tokens_and_lengths(
        self, lines: list[str], encode_fn: Callable[[str], str]
    ) -> tuple[list[torch.Tensor], list[int]]:
        contexts = [asked_in_line(line, "--input", whole=self.reads_whole) for line in lines]
        return self.encode_contexts(contexts, encode_fn)

    def encode_contexts(
        self, contexts: Sequence[Context], encode: Callable[[str], str]
    ) -> tuple[list[torch.Tensor], list[int]]:
        """The ids of each query behind its earlier turns, and their lengths."""
        if self.chat:
            rows = self.chat.contexts(contexts)
            return [torch.from_numpy(row) for row in rows], rows.sizes.tolist()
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

    def text_of(self, tokens: torch.Tensor) -> str:
        """A generated response."""
        if self.chat:
            return self.chat.response(tokens.tolist())
        return self.tokenizer.decode(self.target_dictionary.string(tokens.cpu()))

    def context_of(self, source: torch.Tensor) -> Context:
        """The turns of a padded source, of which the last is the query."""
        if self.chat:
            return self.chat.codec.context(source.tolist())
        words = self.source_dictionary.symbols
        line = " ".join(words[token] for token in source.tolist() if token not in (PAD, EOS))
        return alternating([self.tokenizer.decode(turn.strip()) for turn in line.split(TURN_END)])

    def build_dataset_for_inference(
        self,
        src_tokens: list[torch.Tensor],
        src_lengths: list[int],
        constraints: torch.Tensor | None = None,
    ) -> DialogDataset:
        return DialogDataset(Ragged.of(query.tolist() for query in src_tokens), None)

    def max_positions(self) -> tuple[int, int]:
        """A pretrained model's pairs were fitted to its own limit."""
        return (sys.maxsize, sys.maxsize) if self.chat else (MAX_POSITIONS, MAX_POSITIONS)
