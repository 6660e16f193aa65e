"""Tiny random language models in transformers' format, and what transformers makes of a chat."""

import json

import torch
from toy_dialog import GENERATOR, toy_pairs

CHATML = (
    "{% if messages[0].role != 'system' %}<|start|>system\nBe kind.<|end|>\n{% endif %}"
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
TOOL = {"type": "function", "function": {"name": "brew"}}


def order(number, words=60):
    """A model-written record with three targets: a call, indented code and a long answer."""
    call = {"type": "function", "function": {"name": "brew", "arguments": {"cups": number}}}
    messages = [
        {"role": "user", "content": f"Tea for {number}?"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": "ok"},
        {"role": "assistant", "content": f"    x = {number}\n"},
        {"role": "user", "content": "yes"},
        {"role": "assistant", "content": "Bad.", "weight": 0},
        {"role": "user", "content": "more"},
        {"role": "assistant", "content": " ".join(["tea"] * words)},
    ]
    return {"messages": messages, "tools": [TOOL]}


def log_of(folder, records):
    (folder / "log.jsonl").write_text("\n".join(map(json.dumps, records)))
    return folder / "log.jsonl"


def save_tiny_model(folder, kind="llama", template=CHATML, **settings):
    """Its ids 0 to 2 are control tokens, and 3 is a character: all clash with fairseq's."""
    from tokenizers import ByteLevelBPETokenizer
    from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

    pieces = ByteLevelBPETokenizer()
    texts = [" ".join(pair) for pair in toy_pairs()]
    controls = ["</s>", "<|end|>", "<|start|>"]
    pieces.train_from_iterator(texts, 310, special_tokens=controls, show_progress=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, eos_token="</s>")
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    sizes = {
        **{"vocab_size": 320, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2},
        **{"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8},
        **{"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None, "initializer_range": 0.2},
    }
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **sizes | settings)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


def save_tiny_encoder(folder, **prompts):
    """A sentence encoder that reads 32 tokens."""
    from sentence_transformers import SentenceTransformer

    plain = save_tiny_model(
        folder / "plain", template=None, num_hidden_layers=1, max_position_embeddings=32
    )
    encoder = SentenceTransformer(str(plain), device="cpu", prompts=prompts)
    encoder.tokenizer.pad_token = "</s>"
    encoder.save(str(folder), create_model_card=False)
    return folder


def causal(base):
    """The options of fairseq-train."""
    return [*GENERATOR, "--arch", "hf_causal_lm", "--pretrained", base]


def as_messages(turns):
    roles = ("assistant", "user")
    return [{"role": roles[(len(turns) - n) % 2], "content": t} for n, t in enumerate(turns)]


class Reference:
    """One unpadded conversation at a time, through transformers alone."""

    def __init__(self, source):
        from transformers import AutoModelForCausalLM, AutoTokenizer

        self.tokenizer = AutoTokenizer.from_pretrained(source)
        self.model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)

    def prompt(self, turns):
        return self.tokenizer.apply_chat_template(as_messages(turns), add_generation_prompt=True)[
            "input_ids"
        ]

    def log_probs(self, turns, response, end="<|end|>"):
        prompt = self.prompt(turns)
        answer = self.tokenizer(response + end, add_special_tokens=False)["input_ids"]
        logits = self.model(torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1]
        return logits.log_softmax(-1)[range(len(answer)), answer]

    def greedy(self, turns, **options):
        prompt = self.prompt(turns)
        tokens = self.model.generate(torch.tensor([prompt]), **options)[0, len(prompt) :]
        return self.tokenizer.decode(tokens, skip_special_tokens=True).strip()
