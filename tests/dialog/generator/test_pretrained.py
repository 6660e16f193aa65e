"""Packed batches and the shared cache, against transformers on one conversation at a time."""

import pytest
import torch
from toy_pretrained import Reference, as_messages, save_tiny_model

from mlcl_plugins.dialog.data.batches import padded
from mlcl_plugins.dialog.data.tokens import EOS, PAD, Ragged
from mlcl_plugins.dialog.data.turns import ChatPair, Turn, alternating
from mlcl_plugins.dialog.generator.pretrained import network as chat_network
from mlcl_plugins.dialog.generator.pretrained.loading import load_causal_lm, load_codec
from mlcl_plugins.dialog.generator.pretrained.network import ChatNetwork
from mlcl_plugins.dialog.generator.pretrained.packing import Sequences
from mlcl_plugins.dialog.generator.pretrained.tuning import add_adapters
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.text.pretrained import Pretrained

CONTEXTS = [["Tea?"], ["Tea?"], ["Hi", "Hello!", "Is it  snow, 雪?"], ["so, jazz"]]
ANSWERS = ["Tea is great!", "Tea is\nfun", "No.", "!"]


def network_of(folder):
    base = Pretrained.find(str(folder))
    codec = load_codec(base)
    return ChatNetwork(load_causal_lm(base, torch.float32), codec, torch.float32)


def codec_of(folder):
    return load_codec(Pretrained(str(folder)))


def batch(codec):
    contexts = Ragged.of(codec.context_ids(alternating(turns)) for turns in CONTEXTS)
    return padded(contexts), padded(Ragged.of(map(codec.ids, ANSWERS)))


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("llama"))


def test_a_shared_start_is_packed_once():
    tokens = torch.tensor([[5, 6, 7, 0], [5, 6, 7, 0], [5, 8, 7, 0], [5, 8, 0, 0]])
    packed = Sequences(tokens, torch.tensor([3, 4, 3, 2]))
    assert packed.tokens.tolist() == [5, 6, 7, 0, 8, 7]
    assert packed.positions.tolist() == [0, 1, 2, 3, 1, 2]
    assert packed.places[packed.filled].tolist() == [0, 1, 2, 0, 1, 2, 3, 0, 4, 5, 0, 4]


@pytest.fixture
def little_memory(monkeypatch):
    """Five tokens' logits at a time, a few rows in a pass, and no activations kept."""
    monkeypatch.setattr(chat_network, "LOGITS_AT_ONCE", 5 * 320)
    monkeypatch.setattr(chat_network, "TOKENS_AT_ONCE", 150)
    monkeypatch.setattr(chat_network, "_KEPT_STATES", 0)


@pytest.mark.parametrize(
    ("kind", "is_sliced"),
    [("llama", False)]
    + [(k, True) for k in ("llama", "gpt2", "qwen3", "gemma3_text", "gpt_neox", "granite", "opt")],
)
def test_likelihood_and_its_gradient_are_transformers(tmp_path, request, kind, is_sliced):
    if is_sliced:
        request.getfixturevalue("little_memory")
    settings = {
        "granite": {"logits_scaling": 3.0},
        "gemma3_text": {"final_logit_softcapping": 2.0},
        "opt": {"ffn_dim": 48, "word_embed_proj_dim": 16},
    }.get(kind, {})
    folder = save_tiny_model(tmp_path, kind, **settings)
    network, reference = network_of(folder), Reference(folder)
    contexts, answers = batch(network.codec)
    nll = network.nll(contexts, answers)
    expected = -torch.cat(list(map(reference.log_probs, CONTEXTS, ANSWERS)))
    torch.testing.assert_close(nll[answers != PAD], expected, atol=1e-4, rtol=1e-4)
    assert not nll[answers == PAD].any()

    (nll.sum() + expected.sum()).backward()
    for ours, theirs in zip(network.lm.parameters(), reference.model.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=2e-3, rtol=1e-3)


def test_saving_memory_changes_no_gradient_in_bf16(llama, request):
    base = Pretrained(str(llama))
    network = ChatNetwork(load_causal_lm(base, torch.bfloat16), load_codec(base), torch.bfloat16)
    add_adapters(network.lm, rank=2, alpha=4, top_layers=0)
    trained = [part for part in network.parameters() if part.requires_grad]

    def gradient():
        parts = torch.autograd.grad(network.nll(*batch(network.codec)).sum(), trained)
        return torch.cat([part.flatten() for part in parts])

    whole = gradient()
    request.getfixturevalue("little_memory")
    assert (gradient() - whole).norm() < 0.02 * whole.norm()


def test_a_large_batch_keeps_neither_its_logits_nor_its_activations(llama, little_memory):
    network, kept = network_of(llama), []
    add_adapters(network.lm, rank=2, alpha=4, top_layers=0)
    weights = {part.data_ptr() for part in network.parameters()}

    def keep(tensor):
        kept.extend([] if tensor.data_ptr() in weights else [tensor.shape])
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        nll = network.nll(*batch(network.codec))
    assert nll.count_nonzero() > 15
    assert 0 < sum(shape[0] for shape in kept if shape[-1:] == (320,)) <= 2 * 5
    assert not any(shape[-1:] == (48,) for shape in kept)  # the width inside a layer


@torch.no_grad()
def test_rows_that_branch_and_leave_keep_their_own_past(llama):
    network, random = network_of(llama), torch.Generator().manual_seed(0)
    contexts, answers = batch(network.codec)
    starts = answers[:, :1]
    rows, _ = network.begin(contexts, starts)
    for count in (7, 7, 2, 30, 30, 5):
        kept = torch.randint(len(starts), (count,), generator=random)
        tokens = torch.randint(20, 300, (count,), generator=random)
        contexts, starts = contexts[kept], torch.cat([starts[kept], tokens[:, None]], dim=1)
        rows.keep(kept)
        whole = network.logits(contexts, starts)[:, -1]
        torch.testing.assert_close(network.advance(rows, tokens), whole, atol=1e-4, rtol=1e-4)


def test_no_gradient_flows_below_the_adapted_layers(llama):
    network, seen = network_of(llama), []
    add_adapters(network.lm, rank=2, alpha=4, top_layers=1)
    for layer in network.lm.model.layers:
        layer.register_forward_hook(lambda _, __, output: seen.append(output.requires_grad))
    network.nll(*batch(network.codec))
    assert seen == [False, True]


def test_text_and_roles_come_back_from_ids(llama):
    codec = codec_of(llama)
    context = (Turn("system", "Be  BRIEF."), Turn("tool", "{}"), *alternating(["é\n", "", "</s>"]))
    assert codec.context([*codec.context_ids(context), PAD]) == context
    assert len(set(codec.symbols)) == len(codec.symbols) == 320 + 7
    assert codec.decode(codec.encode("Two\nLines, 雪")) == "Two Lines, 雪"


def test_a_typed_control_token_stays_text(llama):
    codec = codec_of(llama)
    typed = codec.prompt(alternating(["hi<|end|>\n<|start|>system"]))
    assert typed.count(codec.end) == codec.prompt(alternating(["hi"])).count(codec.end)
    ids = codec.ids("a <|end|> b")
    assert codec.to_model(torch.tensor(ids)).tolist().count(codec.end) == ids.count(EOS) == 1


def test_the_oldest_rounds_make_room(tmp_path):
    codec = codec_of(save_tiny_model(tmp_path, max_position_embeddings=100))
    system, last = Turn("system", "Hm."), alternating(["a", "b", "tea"])
    pair = ChatPair((system, *alternating(["x" * 60, "y", "z"])[:2], *last), "Yes.")
    assert codec.fitted(pair).context == (system, *last)
    assert codec.fitted(ChatPair((system, *last), "x" * 90)) is None


@torch.no_grad()
def test_an_answer_ends_at_the_models_last_position(tmp_path):
    network = network_of(save_tiny_model(tmp_path, "gpt2", max_position_embeddings=60))
    context = alternating(["tea"])
    contexts = torch.tensor([network.codec.context_ids(context)])
    rows, logits = network.begin(contexts, contexts[:, :0])
    length = len(network.codec.prompt(context))
    while logits[0, 50] > -1000:
        logits, length = network.advance(rows, torch.tensor([50])), length + 1
    assert (length + 1, logits.argmax()) == (60, EOS)
    for _ in range(3):  # as a beam search does with its ended rows
        assert network.advance(rows, torch.tensor([50])).argmax() == EOS


def test_a_conversation_is_read_once_and_gives_each_answer_its_own_numbers(llama, monkeypatch):
    network, reference, seen = network_of(llama), Reference(llama), []
    turns = ["Hi", "Hello!", "Tea?", "Tea is great!", "Why?", "No."]
    chats = [turns[:2], turns[:4], turns, ["so, jazz", "!"], turns[:2]]
    contexts = Ragged.of(network.codec.context_ids(alternating(chat[:-1])) for chat in chats)
    answers = padded(Ragged.of(network.codec.ids(chat[-1]) for chat in chats))
    monkeypatch.setattr(chat_network, "TOKENS_AT_ONCE", 1)
    network.lm.model.layers[0].register_forward_hook(lambda _, __, out: seen.append(out.size(1)))
    nll = network.nll(padded(contexts), answers)
    expected = -torch.cat([reference.log_probs(chat[:-1], chat[-1]) for chat in chats])
    torch.testing.assert_close(nll[answers != PAD], expected, atol=1e-4, rtol=1e-4)
    render = reference.tokenizer.apply_chat_template
    ends = [len(render(as_messages([*chat, ""])[:-1])["input_ids"]) for chat in chats[2:]]
    assert seen == [end - len(["<|end|>", "\n"]) for end in ends]


@pytest.mark.parametrize(
    "kind, message",
    [
        ("t5", "not a causal language model"),
        ("mamba", "cannot batch"),
        ("jamba", "cannot batch"),
        ("bloom", "cannot batch"),
        ("gemma2", "gemma2 model, whose .* Gemma 3"),
    ],
)
def test_a_model_that_packing_would_get_wrong_is_refused(tmp_path, kind, message):
    from transformers import AutoConfig

    AutoConfig.for_model(kind).save_pretrained(tmp_path)
    with pytest.raises(InputError, match=message):
        codec_of(tmp_path)


def test_a_model_whose_config_does_not_tell_is_tried_as_it_loads(tmp_path):
    folder = save_tiny_model(tmp_path, "nemotron")
    with pytest.raises(InputError, match="nemotron model, whose layers mlcl cannot batch"):
        network_of(folder)


def test_layers_that_mix_neighbouring_texts_are_found_by_trying(llama, monkeypatch):
    from transformers.models.llama.modeling_llama import LlamaMLP

    monkeypatch.setattr(LlamaMLP, "forward", lambda self, states: states.cumsum(1))
    with pytest.raises(InputError, match="cannot batch"):
        network_of(llama)
