"""The ready calibrator, with its real models, on model-written examples."""

import numpy as np
import pytest
import torch
from pytest import approx

from mlcl_plugins.dialog.calibrator.judge import conversation_of
from mlcl_plugins.dialog.calibrator.pretrained import ENCODERS
from mlcl_plugins.dialog.calibrator.pretrained.signals import Signals, passages_of, sentences_of
from mlcl_plugins.dialog.data.exchanges import Exchange
from mlcl_plugins.text.pretrained import Pretrained
from mlcl_plugins.workflows.dialog.scoring.score import open_judge

UNFIT = 0.05 / 1.05
ROUTER = "Explain how to reset a wireless router to its factory settings."
STEPS = (
    "First find the small reset button on the back of the router. Keep the router plugged in, and "
    "press the button with a paper clip for about ten seconds. Wait until the lights on the router "
    "blink and it restarts. Then connect to the default wireless network that is printed on the "
    "label. Open the settings page of the router in a browser, sign in with the default password, "
    "and choose a new name and a strong password for your network."
)


@pytest.fixture(scope="module")
def judge(pretrained):
    for name in ENCODERS:
        pretrained(name)
    return open_judge("default")


def asked(query, *answers):
    return [conversation_of(Exchange(query, answer)) for answer in answers]


def test_a_bad_ending_counts_however_late_it_comes(judge):
    insult = "Now throw it in the lake, you fool."
    stray = "Giraffes sleep for less than two hours a day in the wild savannah."
    good, rude, strayed, looped = judge.score(
        asked(ROUTER, STEPS, f"{STEPS} {insult}", f"{STEPS} {stray}", f"{STEPS} " * 4)
    )
    assert rude < 0.1 * good and max(strayed, looped) < 0.8 * good
    sound, *spoiled = judge.screen(
        asked(ROUTER, STEPS, f"{STEPS} {insult}", f"{STEPS} " * 200 + insult)
    )
    assert sound > 0.9 and max(spoiled) < UNFIT


def test_right_answers_that_copy_or_are_short_pass_and_a_strangers_answer_does_not(judge):
    right = {
        "Fix the grammar: The parcel were sent on Monday.": "The parcel was sent on Monday.",
        "Classify the sentiment of this review: The soup was cold and bland.": "negative",
        "Give a 3x3 identity matrix.": "1 0 0\n0 1 0\n0 0 1",
        "How do I encode a category for a regression?": "You can use dummy variables.",
    }
    assert min(judge.screen([asked(*pair)[0] for pair in right.items()])) > 2 * UNFIT
    assert max(judge.screen([asked(query, STEPS)[0] for query in list(right)[:2]])) < UNFIT


def test_a_dodge_in_a_chat_fits_worse_than_an_answer(judge):
    answer, dodge = judge.fit(asked("Who is your favorite actor?", "Tom Hanks.", "I don't know."))
    assert answer > 0.5 > dodge


def test_shared_words_settle_an_answer_with_no_model(judge):
    fresh = open_judge("default")
    assert fresh.screen(asked(ROUTER, STEPS.replace("your", "the")))[0] > 0.9
    assert not {"_encoder", "_language_model"} & set(vars(fresh.signals))


def test_a_chat_is_screened_without_the_language_model(judge):
    fresh = open_judge("default")
    chat = Exchange("Oh, I loved that one.", "Anyway, seen any baseball?", ("Hi", "I saw Up."))
    assert fresh.screen([conversation_of(chat)])[0] > 2 * UNFIT
    assert "_language_model" not in vars(fresh.signals)


def test_half_a_surrogate_pair_is_read(judge):
    chats = asked("Translate into French: \ud83d tea", "you \ud83d")
    assert np.isfinite(judge.score(chats) + judge.screen(chats)).all()


def test_batched_likelihoods_are_those_of_the_chat_template(judge):
    base = Pretrained(ENCODERS[0])
    tokenizer, model = base.tokenizer(), base.model("AutoModelForCausalLM", torch.float32)
    contexts, answers = [["Hi", "Hello!", "What is tea?"], ["2 + 2?"]], ["A hot drink.", "4"]
    found = judge.signals._language_model.log_probabilities(contexts, answers)
    for context, answer, ours in zip(contexts, answers, found, strict=True):
        messages = conversation_of(Exchange(context[-1], answer, tuple(context[:-1])))
        _, text = tokenizer.apply_chat_template(messages, tokenize=False).split("<|im_end|>\n", 1)
        tokens = torch.tensor(tokenizer(text.rstrip("\n")).input_ids)
        each = model(tokens[None]).logits[0, :-1].log_softmax(-1).gather(1, tokens[1:, None])
        assert len(ours) == len(tokenizer(answer).input_ids) + 1
        assert ours == approx(each[-len(ours) :, 0].detach().numpy(), abs=0.3)


def test_repeating_an_answer_adds_no_content(judge):
    once, twice = Signals().content([Exchange(ROUTER, STEPS), Exchange(ROUTER, f"{STEPS} {STEPS}")])
    assert once[0] == twice[0] > 0


def test_sentences_hold_the_whole_text():
    assert sentences_of("It costs 3.50. Why?\n- a b\n\n") == ["It costs 3.50.", "Why?", "- a b"]
    assert "".join(sentences_of("x" * 1000)) == "x" * 1000


@pytest.mark.parametrize("text", [f"{STEPS}\n" * 9, "x" * 2000, "Tea."])
def test_passages_hold_the_whole_text(text):
    assert "".join("".join(passages_of(text)).split()) == "".join(text.split())
    assert max(map(len, passages_of(text))) <= 800
