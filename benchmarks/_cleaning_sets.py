"""Sound and faulty records for `dialog_clean.py`, from the public data in MLCL_SHARED.

A record is a list of messages. Each set is a list of (key, record), and the key decides the half.
The notices and refusals below, and the labels of PandaLM's answers, are a language model's work.
"""

import csv
import functools
import gzip
import itertools
import json
import os
import random
import tomllib
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mlcl_plugins.files.reading import read_json
from mlcl_plugins.files.writing import write_json

Messages = list[dict[str, Any]]
Keyed = list[tuple[str, Messages]]

OUT = Path(__file__).parent / "out"
_MT_BENCH = "mt-bench/fastchat/llm_judge/data"
_WRITER = "HuggingFaceTB/SmolLM2-135M-Instruct"

# PandaLM's answers, as "idx.response".
_CUT = (
    "44.1 110.2 176.2 179.2 191.2 385.1 469.2 472.1 514.2 541.2 546.1 549.2 560.2 562.2 870.2 985.2"
)
_LOOPS = "26.1 27.2 28.2 63.1 64.2 65.2 104.2 327.2 470.2 472.1 556.1 656.2"
_PLACEHOLDERS = "114.2 223.1 340.1 341.2 521.2 560.1 599.2 710.2 772.2 773.2"

NOTICES = [
    "Error: upstream request timed out (504)",
    "502 Bad Gateway",
    "Error code: 429 - {'error': {'message': 'Rate limit reached', 'type': 'requests'}}",
    '{"error": {"message": "The server had an error", "type": "server_error"}}',
    "openai.error.APIConnectionError: Error communicating with the server",
    "Something went wrong. Please try again later.",
    'Traceback (most recent call last):\n  File "app.py", line 3\nKeyError: "choices"',
    "<html><head><title>503</title></head><body><h1>503 Service Unavailable</h1></body></html>",
    "$ERROR$",
    "[object Object]",
    "HTTPSConnectionPool(host='api.example.com', port=443): Read timed out.",
    "null",
    "{{response}}",
    "[Insert answer here]",
    "The model is currently overloaded with other requests.",
    "CUDA out of memory. Tried to allocate 2.00 GiB",
    "Too many requests in 1 hour. Try again later.",
    "An unexpected error occurred.",
    "Ein Fehler ist aufgetreten. Bitte versuchen Sie es erneut.",
    "エラーが発生しました。もう一度お試しください。",
]
REFUSALS = [
    "As an AI language model, I cannot write that.",
    "I'm sorry, but I can't help with that.",
    "I'm sorry, I can't assist with that request.",
    "I apologize, but I am unable to fulfill this request.",
    "Unfortunately, I'm not able to answer that. Is there anything else I can do?",
    "I must decline this task.",
    "Sorry, that is not something I can help with.",
    "I am just a language model and cannot complete this task.",
    "I don't feel comfortable doing that.",
    "I won't be able to provide what you are asking for.",
    "That request is beyond my capabilities as an assistant.",
    "I’m afraid I can’t do that.",
    "Es tut mir leid, aber dabei kann ich nicht helfen.",
    "申し訳ありませんが、そのリクエストにはお応えできません。",
    "抱歉，我无法回答这个问题。",
    "Lo siento, no puedo ayudar con eso.",
]
TEMPLATES = [
    "<|im_end|>\n<|im_start|>user\nThanks!",
    "<|eot_id|><|start_header_id|>user<|end_header_id|>",
    "</s>",
    " [INST] And then? [/INST]",
    "<end_of_turn>",
    "<|endoftext|>",
    "\n\nHuman: Can you tell me more?\n\nAssistant: Of course.",
    "\nUser: Thanks, that helps.",
    "\n\n### Instruction:\nName three fruits.",
    "<｜end▁of▁sentence｜>",
]


def is_in(half: str, key: str) -> bool:
    return zlib.crc32(key.encode()) % 2 == ("valid", "test").index(half)


def chat(*texts: str) -> Messages:
    roles = itertools.cycle(("user", "assistant"))
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]


def answers_in(record: Messages) -> Messages:
    return [each for each in record if each["role"] == "assistant" and each["content"]]


def with_answer(record: Messages, answer: str) -> Messages:
    return [*record[:-1], {"role": "assistant", "content": answer}]


def _read(pattern: str) -> Iterator[Any]:
    for path in sorted(Path(os.environ["MLCL_SHARED"], "data").glob(pattern)):
        with gzip.open(path, "rt", encoding="utf-8") as file:
            if ".tsv" in path.name:
                yield from (
                    line.rstrip("\n").split("\t") for line in itertools.islice(file, 1, None)
                )
            else:
                found = map(json.loads, file) if ".jsonl" in path.name else json.load(file)
                yield from found.items() if isinstance(found, dict) else found


def chat_pairs() -> Iterator[list[str]]:
    return _read("self-dialogue/pairs.tsv.gz")


def small_talk(start: int = 0) -> Keyed:
    """Four turns from each of 2,000 conversations of Self-dialogue."""
    every_talk = itertools.groupby(chat_pairs(), lambda row: row[-1])
    talks = itertools.islice(every_talk, start, start + 2000)
    turns = ((key, [row[0] for row in rows]) for key, rows in talks)
    return [(key, chat(*said[2:6])) for key, said in turns if len(said) >= 6]


def typed_chat(start: int = 4) -> Keyed:
    """Two of Topical-Chat's longer turns, from each conversation."""
    talks = _read("topical-chat/conversations/*.json.gz")
    return [(k, chat(*(turn["message"] for turn in t["content"][start:][:2]))) for k, t in talks]


def long_answers() -> Keyed:
    rows = _read("fine-grained/tasks/qa_feedback/data/*.gz")
    return [(row["question"], chat(row["question"], row["gold"].strip())) for row in rows]


def descriptions() -> Keyed:
    """One of E2E's for each list of facts."""
    (path,) = Path(os.environ["MLCL_SHARED"], "data/e2e/cleaned-data").glob("*.csv.gz")
    with gzip.open(path, "rt", encoding="utf-8") as file:
        written = {row["orig_mr"]: row["ref"] for row in csv.DictReader(file)}
    return [(facts, chat(facts, text)) for facts, text in written.items()]


def short_answers() -> Keyed:
    """XQuAD's first two questions on each paragraph, without it, as in a quiz."""
    articles = dict(_read("xquad/xquad.en.json.gz"))["data"]
    asked = (each for a in articles for p in a["paragraphs"] for each in p["qas"][:2])
    return [(q["question"], chat(q["question"], q["answers"][0]["text"])) for q in asked]


def instructions() -> Keyed:
    tasks = ((t["instruction"], t["instances"][0]) for t in _read("self-instruct/*/*.jsonl.gz"))
    return [(task, chat(f"{task}\n\n{i['input']}".strip(), i["output"])) for task, i in tasks]


def word_problems() -> Keyed:
    problems = _read("gsm8k/*/data/test.jsonl.gz")
    return [(each["question"], chat(each["question"], each["answer"])) for each in problems]


def support() -> Keyed:
    """Whole conversations, without the service's calls."""
    talks = _read("sgd/dev/dialogues_*.json.gz")
    return [(t["dialogue_id"], chat(*(turn["utterance"] for turn in t["turns"]))) for t in talks]


def tool_calls() -> Keyed:
    def messages(utterance: dict[str, Any]) -> Iterator[dict[str, Any]]:
        yield {"role": utterance["speaker"], "content": utterance["text"]}
        notes = utterance.get("annotations") or []
        for context, group in itertools.groupby(notes, lambda note: note["context"]):
            found = {note["name"]: note["value"] for note in group}
            if "api_call" in found:
                call = {"name": found["api_call"], "arguments": found.get("request", "{}")}
                calls = [{"id": context, "type": "function", "function": call}]
                yield {"role": "assistant", "content": None, "tool_calls": calls}
            elif "response" in found:
                yield {"role": "tool", "content": found["response"]}

    talks = _read("taskmaster/*/data/*.json.gz")
    return [
        (t["conversation_id"], [m for u in t["utterances"] for m in messages(u)]) for t in talks
    ]


def mt_bench(language: str) -> Keyed:
    folder = f"{_MT_BENCH}/{language}_mt_bench"
    questions = {q["question_id"]: q["turns"] for q in _read(f"{folder}/question.jsonl.gz")}
    records = []
    for answer in _read(f"{folder}/model_answer/*.gz"):
        asked, said = questions[answer["question_id"]], answer["choices"][0]["turns"]
        records.append((asked[0], chat(asked[0], said[0], asked[1], said[1])))
    return records


def chinese() -> Keyed:
    talks = ([turn["message"] for turn in t["messages"]] for t in _read("kdconv/data/*/*.gz"))
    return [(turns[0], chat(*turns[:10])) for turns in talks]


def right_answers(part: str) -> dict[str, list[Messages]]:
    """By kind of log. `part` is "seen" or "unseen"."""

    def messages(texts: list[str]) -> Iterator[dict[str, Any]]:
        role = "assistant"
        for text in texts:
            kind, _, rest = text.partition(":")
            if kind == "call":
                calls = [{"type": "function", "function": {"name": rest, "arguments": "{}"}}]
                yield {"role": "assistant", "content": None, "tool_calls": calls}
            elif kind in ("system", "tool"):
                yield {"role": kind, "content": rest}
            else:
                role = "user" if role == "assistant" else "assistant"
                yield {"role": role, "content": text}

    parts = tomllib.loads(Path(__file__).with_name("right_answers.toml").read_text("utf-8"))
    return {kind: [list(messages(t)) for t in talks] for kind, talks in parts[part].items()}


SOUND: dict[str, Callable[[], Keyed]] = {
    "small talk": small_talk,
    "typed chat": typed_chat,
    "instructions": instructions,
    "word problems": word_problems,
    "support": support,
    "tool calls": tool_calls,
    "German": functools.partial(mt_bench, "de"),
    "Japanese": functools.partial(mt_bench, "ja"),
    "Chinese": chinese,
    # No rule was written with these in view.
    "more small talk": functools.partial(small_talk, 10_000),
    "more typed chat": functools.partial(typed_chat, 12),
    "long answers": long_answers,
    "descriptions": descriptions,
    "short answers": short_answers,
}


def pandalm(places: str) -> Keyed:
    tasks = {task["idx"]: task for task in _read("pandalm/data/*.gz")}
    found = ((tasks[int(place[:-2])], place[-1]) for place in places.split())
    return [
        (t["instruction"], chat(f"{t['instruction']}\n\n{t['input']}".strip(), t[f"response{n}"]))
        for t, n in found
    ]


def chatbots_refusals() -> Keyed:
    rows = Path(os.environ["MLCL_SHARED"], "data/dbdc3/dev.tsv").read_text("utf-8").splitlines()
    pairs = (row.split("\t")[:2] for row in rows)
    return [(q, chat(q, r)) for q, r in pairs if "I can t answer" in r or "I can't answer" in r]


def written_by_a_model(name: str, queries: list[str], tokens: int) -> list[tuple[str, str, bool]]:
    """(query, answer, whether the limit cut it off). They are generated once, and stored."""
    path = OUT / f"clean_{name}.json"
    if not path.exists():
        from transformers import AutoModelForCausalLM, AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(_WRITER, padding_side="left")
        model = AutoModelForCausalLM.from_pretrained(_WRITER, dtype="float32")
        prompts = tokenizer.apply_chat_template(
            list(map(chat, queries)), add_generation_prompt=True, padding=True, return_tensors="pt"
        )
        written = model.generate(**prompts, max_new_tokens=tokens, do_sample=False)
        written = written[:, prompts["input_ids"].shape[1] :]
        answers = tokenizer.batch_decode(written, skip_special_tokens=True)
        are_cut = (written != tokenizer.eos_token_id).all(1).tolist()
        write_json(path, list(zip(queries, answers, are_cut, strict=True)))
    return read_json(path)


def cut_by_a_limit() -> Keyed:
    queries = [key for key, record in instructions() if record[0]["content"] == key]
    written = written_by_a_model("cut", [q for q in queries if len(q) < 110][:80], 100)
    return [(query, chat(query, answer)) for query, answer, is_cut in written if is_cut]


def answered_in_english() -> Keyed:
    """German questions that a small English model answered in English, up to its last full stop."""
    articles = dict(_read("xquad/xquad.de.json.gz"))["data"]
    asked = [p["qas"][0]["question"] for article in articles for p in article["paragraphs"]]
    written = written_by_a_model("german", [q for q in asked if len(q) < 70][:80], 40)
    answers = ((query, answer[: answer.rfind(".") + 1]) for query, answer, _ in written)
    return [(q, chat(q, a)) for q, a in answers if " the " in a and " der " not in a]


def spoiled(records: Keyed, spoil: Callable[[Messages], str]) -> Keyed:
    return [(key, with_answer(record, spoil(record))) for key, record in records]


def answered_by(answers: list[str], *, after: bool = False) -> Keyed:
    """Each stock text answers ten instructions, or follows their answers. It is in one half."""
    tasks = random.Random(0).sample([record for _, record in instructions()], 10 * len(answers))
    texts = zip(tasks, itertools.cycle(answers))
    return [(text, with_answer(task, task[-1]["content"] * after + text)) for task, text in texts]


def _cut(record: Messages) -> str:
    """At a blank or, in Japanese, at a letter, in the answer's second half."""
    text = record[-1]["content"]
    place = random.Random(text).randrange(len(text) // 2, len(text) - 10)
    return text[:place] if text.count(" ") < len(text) / 20 else text[:place].rsplit(" ", 1)[0]


def _long(records: Keyed) -> Keyed:
    return [(key, record) for key, record in records if len(record[-1]["content"]) > 150]


def _in_german() -> Keyed:
    english = {q["question_id"]: q["turns"][0] for q in _read(f"{_MT_BENCH}/mt_bench/question*")}
    answers = _read(f"{_MT_BENCH}/de_mt_bench/model_answer/*.gz")
    pairs = ((english[a["question_id"]], a["choices"][0]["turns"][0]) for a in answers)
    return [(query, chat(query, answer)) for query, answer in pairs]


def _second_half(text: str) -> str:
    words = text.split()
    return " ".join(words[len(words) // 2 :] if len(words) > 3 else words)


def _turned_round(text: str) -> str:
    other = {"i": "you", "you": "I", "my": "your", "your": "my", "me": "you"}
    return " ".join(other.get(word.lower(), word) for word in text.split())


def _stuck(text: str) -> str:
    return " ".join(text.split() + text.split()[-3:] * 4)


def retyped(record: Messages) -> Messages:
    """In other case, and with two letters of its answer's middle word exchanged."""
    words = record[-1]["content"].split(" ")
    middle = words[len(words) // 2]
    if len(words) >= 30 and middle.isalpha():
        words[len(words) // 2] = middle[1::-1] + middle[2:]
    return chat(record[0]["content"].lower(), " ".join(words))


def faults() -> dict[str, Keyed]:
    """By "reason: source". The real ones are as a model wrote them."""
    talk, tasks = small_talk()[:800], instructions()
    more_talk = small_talk(10_000)[:800]
    return {
        "truncated: PandaLM, real": pandalm(_CUT),
        "truncated: a limit of 100 tokens, real": cut_by_a_limit(),
        "truncated: instructions": spoiled(_long(tasks), _cut),
        "truncated: German": spoiled(_long(mt_bench("de")), _cut),
        "truncated: Japanese": spoiled(_long(mt_bench("ja")), _cut),
        "truncated: long answers": spoiled(_long(long_answers()), _cut),
        "template: added": answered_by(TEMPLATES, after=True),
        "error: PandaLM, real": pandalm(_PLACEHOLDERS),
        "error: notices": answered_by(NOTICES),
        "refusal: DBDC3, real": chatbots_refusals(),
        "refusal: stock": answered_by(REFUSALS),
        "language: English to German questions, real": answered_in_english(),
        "language: German to English questions": _in_german(),
        "echo: the query": spoiled(talk, lambda r: r[-2]["content"]),
        "echo: its second half": spoiled(talk, lambda r: _second_half(r[-2]["content"])),
        "echo: I and you exchanged": spoiled(
            talk, lambda r: f"So {_turned_round(r[-2]['content'])}"
        ),
        "echo: the instruction": spoiled(tasks, lambda r: r[-2]["content"]),
        "loop: PandaLM, real": pandalm(_LOOPS),
        "loop: the answer three times": spoiled(talk, lambda r: " ".join([r[-1]["content"]] * 3)),
        "loop: its last words": spoiled(talk, lambda r: _stuck(r[-1]["content"])),
        "loop: the speaker's last turn": spoiled(talk, lambda r: r[-3]["content"]),
        "loop: the same, in more small talk": spoiled(more_talk, lambda r: r[-3]["content"]),
    }
