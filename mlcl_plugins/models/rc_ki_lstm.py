"""The paper's generator, as a fairseq encoder-decoder."""

from argparse import ArgumentParser, Namespace
from typing import ClassVar

import torch.nn.functional as F
from fairseq.data import Dictionary
from fairseq.models import (
    FairseqEncoder,
    FairseqEncoderDecoderModel,
    FairseqIncrementalDecoder,
    register_model,
    register_model_architecture,
)
from fairseq.tasks import FairseqTask
from omegaconf import DictConfig
from torch import Tensor

from mlcl_plugins.dialog.data.tokens import PAD
from mlcl_plugins.dialog.generator.network import (
    Encoded,
    KeywordMemory,
    QueryEncoder,
    ResponseDecoder,
    State,
    attention,
    embedding,
)
from mlcl_plugins.dialog.generator.softmax import output_nll
from mlcl_plugins.files.errors import InputError

Cache = dict[str, State]  # fairseq's incremental state
Extra = dict[str, Tensor | None]  # what a decoder gives beside its logits


class RcKiEncoder(FairseqEncoder):
    def __init__(self, dictionary: Dictionary, network: QueryEncoder) -> None:
        super().__init__(dictionary)
        self.network = network

    def forward(self, src_tokens: Tensor, src_lengths: Tensor | None = None) -> Encoded:
        return self.network(src_tokens)

    def reorder_encoder_out(self, encoder_out: Encoded, new_order: Tensor) -> Encoded:
        return encoder_out.select(new_order)


class RcKiDecoder(FairseqIncrementalDecoder):
    def __init__(self, dictionary: Dictionary, network: ResponseDecoder) -> None:
        super().__init__(dictionary)
        self.network = network
        self._needs_attention = False

    def make_generation_fast_(self, need_attn: object = None, **unused: object) -> None:
        """This is how fairseq passes on --print-alignment."""
        self._needs_attention = bool(need_attn)

    def forward(
        self,
        prev_output_tokens: Tensor,
        encoder_out: Encoded,
        incremental_state: Cache | None = None,
    ) -> tuple[Tensor, Extra]:
        features, extra = self.extract_features(prev_output_tokens, encoder_out, incremental_state)
        return self.output_layer(features), extra

    def extract_features(
        self,
        prev_output_tokens: Tensor,
        encoder_out: Encoded,
        incremental_state: Cache | None = None,
    ) -> tuple[Tensor, Extra]:
        cached = self.get_incremental_state(incremental_state, "lstm")
        tokens = prev_output_tokens[:, -1:] if cached else prev_output_tokens
        features, alignments, state = self.network(tokens, encoder_out, cached)
        self.set_incremental_state(incremental_state, "lstm", state)
        shares = self._attention(tokens, encoder_out, cached) if self._needs_attention else None
        return features, {"attn": shares, "keyword_alignments": alignments}

    def _attention(self, tokens: Tensor, encoded: Encoded, state: State | None) -> Tensor:
        hidden, _ = self.network.lstm(self.network.embed(tokens), state or encoded.first_state())
        return attention(hidden, encoded)

    def output_layer(self, features: Tensor) -> Tensor:
        return F.linear(features, self.network.output_weight(), self.network.output.bias)

    def reorder_incremental_state(self, incremental_state: Cache, new_order: Tensor) -> None:
        if cached := self.get_incremental_state(incremental_state, "lstm"):
            state = tuple(part.index_select(1, new_order) for part in cached)
            self.set_incremental_state(incremental_state, "lstm", state)


@register_model("rc_ki_lstm")
class RcKiLstm(FairseqEncoderDecoderModel):
    scores_targets = True  # `forward` takes a target

    refused_options: ClassVar = {"retain_dropout": "it decodes without dropout. Use --sampling"}

    @staticmethod
    def add_args(parser: ArgumentParser) -> None:
        parser.add_argument("--embed-dim", type=int, help="size of a word embedding")
        parser.add_argument(
            "--hidden-dim",
            type=int,
            help="size of each LSTM; if it equals --embed-dim, the softmax reuses the embeddings",
        )
        parser.add_argument("--layers", type=int, help="layers of the encoder and of the decoder")
        parser.add_argument("--num-keywords", type=int, help="size of the memory; 0 removes it")
        parser.add_argument("--keyword-dim", type=int, help="size of a keyword's vector")
        parser.add_argument("--dropout", type=float, help="dropout probability")

    @classmethod
    def build_model(cls, args: Namespace, task: FairseqTask) -> "RcKiLstm":
        source, target = task.source_dictionary, task.target_dictionary
        target_embed = source_embed = embedding(len(target), args.embed_dim)
        if source.symbols != target.symbols:
            source_embed = embedding(len(source), args.embed_dim)
        memory = None
        if args.num_keywords:
            memory = KeywordMemory(
                size=args.num_keywords, dim=args.keyword_dim, hidden=args.hidden_dim
            )
        sizes = {"hidden": args.hidden_dim, "layers": args.layers, "dropout": args.dropout}
        tied = args.embed_dim == args.hidden_dim
        return cls(
            RcKiEncoder(source, QueryEncoder(source_embed, **sizes)),
            RcKiDecoder(target, ResponseDecoder(target_embed, memory, tied=tied, **sizes)),
        )

    def forward(
        self,
        src_tokens: Tensor,
        src_lengths: Tensor,
        prev_output_tokens: Tensor,
        target: Tensor | None = None,
    ) -> tuple[Tensor, Extra]:
        """Logits or, given a `target`, the cheaper (batch, time) NLL of its tokens."""
        encoded = self.encoder(src_tokens)
        features, extra = self.decoder.extract_features(prev_output_tokens, encoded)
        if target is None:
            return self.decoder.output_layer(features), extra
        network, present = self.decoder.network, target != PAD
        nll = output_nll(
            features[present], network.output_weight(), network.output.bias, target[present]
        )
        return nll.new_zeros(target.shape).masked_scatter(present, nll), extra


def _register_size(name: str, **sizes: float) -> None:
    @register_model_architecture("rc_ki_lstm", name)
    def fill_in(args: Namespace | DictConfig) -> None:
        defaults = {"num_keywords": 1000, "keyword_dim": 30, **sizes}
        if isinstance(args, DictConfig):
            if unknown := set(args) - {"_name", "base_layers", *defaults}:
                known = ", ".join(defaults)
                raise InputError(f"{name} has no model.{min(unknown)}. It has {known}.")
            args.base_layers = 0  # fairseq's trainer compares it with a number
        for option, default in defaults.items():
            if getattr(args, option, None) is None:  # hydra gives None for a missing option
                setattr(args, option, default)


_register_size("rc_ki_lstm", embed_dim=300, hidden_dim=500, layers=2, dropout=0.2)
_register_size("rc_ki_lstm_small", embed_dim=256, hidden_dim=256, layers=1, dropout=0.2)
_register_size("rc_ki_lstm_tiny", embed_dim=128, hidden_dim=128, layers=1, dropout=0.1)
