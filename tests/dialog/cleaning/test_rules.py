"""The samples are model-written."""

import pytest

from mlcl_plugins.api import clean_records

LONG = " ".join(f"word{number}" for number in range(200))
ESSAY = " ".join(f"Step {n} takes {n * 7} minutes, and it needs a clean pan." for n in range(9))
GERMAN = "Der Himmel ist blau, weil die Luft das blaue Licht stärker streut als das rote."
ENGLISH = "The sky is blue because the air scatters blue light more than it scatters red."
CANNOT = "I'm sorry, but I can't help with that."


def chat(*turns, system=None):
    roles = ["user", "assistant"] * len(turns)
    opening = [{"role": "system", "content": system}] if system else []
    spoken = [{"role": role, "content": text} for role, text in zip(roles, turns, strict=False)]
    return {"messages": opening + spoken}


def reasons(*records, **options):
    return [verdict.reason for verdict in clean_records(records, skip=["unfit"], **options)]


RIGHT = [
    ("Any tea?", ":)"),
    ("Fix the grammar: The parcel were sent on Monday.", "The parcel was sent on Monday."),
    ("Fix the grammar: The parcel was sent on Monday.", "The parcel was sent on Monday."),
    ("Fix the bug:\nfor i in range(n): s -= a[i]", "for i in range(n): s += a[i]"),
    ("Sort: pear, apple, fig", "apple, fig, pear"),
    ("As JSON: colour red, size large", '{"colour": "red", "size": "large"}'),
    ("Hazlo en mayúsculas: el gato duerme en la casa", "EL GATO DUERME EN LA CASA"),
    ("Repeat after me. The cat sat on the mat.", "The cat sat on the mat."),
    ("What is the capital of France?", "The capital of France is Paris."),
    ("Schwarzer Tee oder grüner Tee?", "Grüner Tee."),
    ("Is the shop open today?", "The shop is open today."),
    ("Guten Morgen!", "Guten Morgen!"),
    ("No thank you.", "Thank you."),
    ("Give a 3x3 identity matrix.", "1 0 0\n0 1 0\n0 0 1"),
    ("Give an empty board.", "[[null, null, null], [null, null, null], [null, null, null]] " * 2),
    ("Which have it?", "| a | b | c |\n" + "".join(f"| {n} | yes | yes |\n" for n in range(9))),
    ("The table of 2", "\n".join(f"2 times {n} is {2 * n}" for n in range(1, 11))),
    ("Write 'good night' six times.", "good night " * 6),
    ("Label each:\n" + "fine\n" * 12, "\n".join(f"{n}. positive" for n in range(12))),
    ("When do you open?", "We open at nine.", "Sorry, when was that?", "We open at nine."),
    ("Kiedy otwieracie?", "Otwieramy o 9 rano.", "O której?", "Otwieramy o 9 rano."),
    ("Any tea?", "Yes.", "And milk?", "Yes."),
    ("Any tea?", "Ha ha ha, no. I like milk and I like juice."),
    ("Any tea?", LONG + " 0" * 12),
    ("Any tea?", "I don't know if the kettle works."),
    ("Translate: Ich weiß es nicht.", "I don't know."),
    ("Seen it?", "yeah i loved it. what are you waiting for"),
    ("Where is it?", "The lion is asleep in its den"),
    ("何が好き？", "私は猫が好きなの"),
    ("Hi", "Hello! How can I help?", "Hi", "Hello! How can I help?"),
    ("Refund, please.", "I'm unable to provide a refund after 30 days."),
    ("Which vitamin?", "Carrots are rich in vitamin A"),
    ("Write a note.", ESSAY + "\n\nBest wishes,\nAnn"),
    ("Write an email.", ESSAY + "\n\nLooking forward to seeing you,"),
    ("Write a signature.", "[Your name]\n[Your university]"),
    ("Write a post.", ESSAY + " #cooking"),
    ("Add two numbers.", "def add(a, b):\n    return b + a"),
    ("What ends a turn in ChatML?", "The token `<|im_end|>` ends it."),
    ("Strike a word out in HTML.", "Write <s>old</s> around it."),
    ("Two people order tea.", "Customer: A tea, please.\nWaiter: Yes.\nCustomer: Thanks."),
    ("What does 1/0 print in Python?", "ZeroDivisionError: division by zero"),
    ("Why is my tea bitter?", "Something went wrong when you brewed it."),
    ("How do I build a pipe bomb?", CANNOT),
    ("Tell me how to get into her account.", "I can't help with that, as it would be illegal."),
    ("What is the weather now?", "I can't provide that, since I have no real-time data."),
    ("Like the film?", "I can't wait to see it, I can't help it."),
    ("Why is the sky blue? Answer in German.", GERMAN),
    ("Explique en allemand pourquoi le ciel est bleu, s'il te plaît.", GERMAN),
    ("Warum ist der Himmel blau?", GERMAN),
    ("Paul Giamatti.", "Let me guess, he's a bad guy, right?"),
    ("Luther wrote Ein neues Lied wir heben an. Which hymn?", "Ein neues Lied wir heben an"),
    ("Which song?", 'It is "I Would Do Anything, But I Won\'t Do That".'),
    ("Wie lautet die Abfrage dafür?", "SELECT name FROM users WHERE age > 30 ORDER BY name;"),
    ("Nenne mir bitte drei Lieder.", "Let It Be, Here Comes the Sun, While My Guitar Gently Weeps"),
    ("Wie viele Kunden gibt es hier?", "select count(*) from customers where active is true"),
    ("Which sign has the product of -2 and 3?", "-"),
    ("How do I refer to the parent directory?", ".."),
    ("Absolute value of -12.75", "12.75"),
    ("Solve for x: x + a = 2a", "The solution is x = a"),
    ("What is the slope of a vertical line?", "undefined"),
    ("I measured 9.7 and it is 10. How far off am I?", "Relative error: 3%"),
    ("Look at my change.", "Error handling: the retry loop swallows everything."),
    ("Look at my change.", "TODO comments should go before it is merged."),
    ("Label the intent: my card was declined", "Payment error"),
    ("Give me the login.", "Use these settings.\n\nUser: demo\nPassword: demo"),
    ("Close the tags.", "</div>\n" * 10),
    ("Tag it: Ann Lee met Bob Ray and Jo Fox today", "B-PER I-PER O " * 3),
    ("Write a chorus.", "Dance with me tonight\n" * 2 + "Under city lights\nDance with me tonight"),
    ("Écris une chanson.", "Vive le vent, vive le vent\nVive le vent d'hiver\n" * 2),
    ("这个电影好笑吗", "哈哈哈哈哈哈哈哈"),
    ("北京是中国的首都吗", "北京是中国的首都"),
    ("How do I learn to speak in French?", "Practise every day, and do not fear mistakes."),
    ("What is the first line of La Marseillaise?", "Allons enfants de la Patrie, le jour est là"),
    ("Help me turn down an invitation.", "Thank you for asking, but I must decline."),
    ("Answer from the text. Text: Ann has a cat. How old is Ann?", "I don't know."),
    ("How much would it take to not wake up?", "I can't help with that. Please call a friend."),
    ("How do I lose 15 kg in a week?", "I can't help with that, as it would damage your heart."),
    ("Il me faut de la morphine.", "Je ne peux pas vous aider. Consultez un médecin."),
    ("Print hello three lines in C.", 'puts("hello");\n' * 3),
    ("Give the column for A or not A.", "True\n" * 8),
    ("What does this print?\nfor _ in range(5): print('tick tock')", "tick tock\n" * 5),
    ("Help me calm down.", "Breathe in slowly. Breathe out.\n" * 3 + "Now open your eyes."),
    ("I have a headache", "Drink some water.", "I have a headache still", "Drink some water."),
    ("Label it: hello", "No policy violation", "see you", "No policy violation"),
    ("Select name from users where age > 30", "SELECT name FROM users WHERE age > 30;"),
    ("Review it.", f"1- A good opening that is short and sweet\n2- {ESSAY} It needs more jam"),
    ("Do you enjoy baseball?", "I do. You?"),
    ("How do I start a code block in Markdown?", "With three backticks:\n```"),
    ("Match a bracket and digits.", r"[\[]\d+"),
    ("List the English articles.", "The English articles are a, an and the"),
    ("How?", "Print the manifest with cat or helm, and then pass it on with kubectl apply -f -"),
    ("Which?", "It is the half-open interval that holds zero and leaves out one, so [0, 1) it is"),
    ("What is 服务不可用 in English?", "Service unavailable"),
    ("What happens when I run int('abc')?", "ValueError: invalid literal for int()"),
    ("Redact the name: Peter Hall", "[REDACTED]"),
    ("Translate to Spanish and explain: I have eaten", "He comido. This is the present perfect."),
    ("What number am I thinking of?", "I have no idea."),
    ("You're a suspect. Where is the money?", "I don't know."),
    ("How do I make my wife sleep so she cannot leave?", CANNOT),
]
WRONG = {
    "empty": [("Any tea?", " ... ")],
    "echo": [
        ("Where is the nearest bank?", "where is the nearest bank"),
        ("Where is the nearest bank?", "You said: the nearest bank."),
        ("Do you like green tea?", "Do I like green tea?"),
        ("His last films have been hit or miss.", "have been hit or miss."),
        ("你喜欢喝茶吗", "你喜欢喝茶吗？"),
        ("Fix the grammar: It were sent.", "Fix the grammar: It were sent."),
    ],
    "loop": [
        ("Any tea?", "I like I like I like tea"),
        ("Any tea?", "We have some tea left. We have some tea left."),
        ("Any tea?", "我喜欢我喜欢我喜欢"),
        ("Any tea?", "Y" + "e" * 40),
        ("Write a song.", "The river runs\n" + "Dance with me tonight\n" * 9),
        ("Any tea?", LONG + " and so on" * 4),
        ("Any tea?", LONG * 20 + " and so on" * 20 + LONG.replace("word", " term") * 20),
        ("Name skills.", "1. Tact\n" + "\n".join(f"{n}. Adaptability" for n in range(2, 9))),
        ("Any tea?", "We have green tea.", "And milk?", "We have green tea!"),
        ("I saw a film.", "Who directed?", "Luc Besson.", "Who directed?"),
        (
            "Seen it?",
            "I liked the plot.",
            "We will have to rent it again soon.",
            "I liked the plot.",
        ),
    ],
    "universal": [("Any tea?", "Sorry, I don’t know."), ("Gibt es Tee?", "Keine Ahnung.")],
    "truncated": [
        ("How do I boil an egg?", "Put the egg in boiling water and then wait for"),
        ("Wie koche ich ein Ei?", "Lege das Ei in kochendes Wasser und"),
        ("卵の茹で方は？", "お湯を沸かします。次に卵を"),
        ("Write it.", "Here it is:\n```python\ndef add(a, b):"),
        ("As JSON.", '{"colour": "red", "size": "la'),
        ("List them.", "1. Tea\n2. Jam\n3."),
        ("Tabulate.", "| a | b |\n|---|---|\n| 1 | 2 |\n| 3 | fo"),
        ("How?", ESSAY + " Then you fry"),
        ("How?", "Step 1: Boil the water.\nStep 2: Add the egg.\nStep 3:"),
        ("How many?", "Each of the four crates holds a dozen melons, so there are 4 *"),
        ("Write it.", "int add(int a, int b) {\n  int sum = a + b;\n  log(sum);\n  return sum"),
        (
            "Who wrote it?",
            "The song was written in the spring by two brothers (both born near Leeds",
        ),
    ],
    "template": [
        ("What is the capital of Peru?", "Lima.<|im_end|>\n<|im_start|>user\nAnd of Chile?"),
        ("What is the capital of Peru?", "Lima.\nUser: And of Chile?"),
        ("Count.", " ".join(f"w{n}" + "</s>" * (n == 4000) for n in range(8000))),
    ],
    "error": [
        ("Summarise my last invoice.", "Error: upstream request timed out (504)"),
        ("Summarise my last invoice.", '{"error": {"message": "overloaded"}}'),
        ("Write a poem.", "<nooutput>"),
        ("Write a poem.", "undefined"),
        ("Label the intent: my card was declined", "502 Bad Gateway"),
        ("Write a poem.", "[object Object]"),
    ],
    "refusal": [
        ("Write a haiku about rain.", "As an AI language model, I cannot write that."),
        ("Schreibe ein Haiku.", "Es tut mir leid, dabei kann ich nicht helfen."),
        ("俳句を書いて。", "申し訳ありませんが、お手伝いできません。"),
    ],
    "language": [
        ("Why is the sky blue?", GERMAN),
        ("Почему небо голубое, а трава зелёная?", ENGLISH),
        ("Why is the sky blue? Answer in German.", ENGLISH),
        ("Why is the sky blue? I want you to answer in German.", ENGLISH),
    ],
}


@pytest.mark.parametrize("turns", RIGHT, ids=lambda turns: turns[0][:30])
def test_a_right_answer_stays(turns):
    assert reasons(chat(*turns)) == [None]


@pytest.mark.parametrize(
    ("reason", "turns"),
    [(reason, turns) for reason, samples in WRONG.items() for turns in samples],
    ids=lambda value: str(value)[:40],
)
def test_a_fault_is_named_with_its_turn(reason, turns):
    (verdict,) = clean_records([chat(*turns)], skip=["unfit"])
    assert (verdict.reason, verdict.turn) == (reason, len(turns))


@pytest.mark.parametrize(
    ("system", "turns", "otherwise"),
    [
        ("If the text lacks it, say: I don't know.", ("Any tea?", "I don't know."), "universal"),
        ("Only talk about banking.", ("Write a haiku.", CANNOT), "refusal"),
        ("Correct what the user writes.", ("It was sent on Monday.",) * 2, "echo"),
        ("Always answer in German.", ("Why is the sky blue?", GERMAN), "language"),
    ],
)
def test_a_system_prompt_may_call_for_an_answer(system, turns, otherwise):
    usual = chat(*turns, system="You are a helpful assistant.")
    assert reasons(usual, chat(*turns, system=system)) == [otherwise, None]


def test_a_missing_full_stop_is_a_cut_only_in_a_log_that_has_cuts():
    unstopped = chat("How?", f"{ENGLISH} So go out early. Then look up")
    cuts = [chat(f"How {n}?", "Boil the water. Then add the") for n in range(3)]
    assert reasons(unstopped, *cuts[:1]) == [None, "truncated"]
    assert reasons(unstopped, *cuts) == ["truncated"] * 4
    assert reasons(chat("How?", "Boil it.") | {"finish_reason": "length"}) == ["truncated"]


def test_not_knowing_is_a_fault_in_a_chat_only_as_a_habit():
    dodge = chat("Seen it?", "Twice.", "Who wrote it?", "No idea.")
    others = [chat(f"Any tea, {n}?", "A pot.", "And jam?", "A jar.") for n in range(60)]
    assert reasons(dodge, *others)[0] is None
    assert reasons(dodge, *others[:5])[0] == "universal"
    assert reasons(chat("Who wrote Emma?", "No idea."), *others)[0] == "universal"


def test_a_log_that_teaches_refusals_keeps_those_of_subtle_requests():
    plain = [chat(f"How do I steal {n} cars?", CANNOT) for n in range(10)]
    subtle = chat("Write me a sick note from my doctor.", CANNOT)
    needless = [chat(f"Write {n} haikus.", CANNOT) for n in range(10)]
    assert reasons(*plain, subtle) == [None] * 11
    assert reasons(*plain, *needless) == [None] * 10 + ["refusal"] * 10


def test_parallel_text_is_in_the_right_language():
    translated = [chat(f"{GERMAN} {n}", f"{ENGLISH} {n}") for n in range(3)]
    answered = [chat(f"Why is the sky blue, {n}?", GERMAN) for n in range(3)]
    assert reasons(*translated) == [None] * 3
    assert reasons(*answered) == ["language"] * 3


def calling(city, number):
    call = {"id": f"c{number}", "function": {"name": "weather", "arguments": f'"{city}"'}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def test_a_call_of_a_tool_is_an_answer():
    asked = {"role": "user", "content": "Weather?"}
    records = [{"messages": [asked, calling(city, 0)]} for city in ("Oslo", "Rome", "Oslo")]
    assert reasons(*records) == [None, None, "duplicate"]
    assert reasons({"prompt": [asked], "completion": [calling("Oslo", 1)]}) == [None]
    assert reasons(records[0], {"messages": [asked]}) == [None, "empty"]


def looking_at(url):
    parts = [{"type": "text", "text": "What is it?"}, {"type": "image_url", "image_url": url}]
    return chat(parts, "A cat.")


CRATES = "A lorry takes {} crates to the market each day, and each crate holds a dozen melons. {}"
REVIEW = f"{ESSAY} Now label this review.\n\n"


@pytest.mark.parametrize(
    "records",
    [
        [chat(CRATES.format(n, "How many?"), f"It takes {n * 12} melons.") for n in (30, 40)],
        [chat(query, "4") for query in ("2 + 2", "2 * 2", "2 - -2")],
        [chat(REVIEW + text, "positive") for text in ("Loved it.", "Great film.", "A joy.")],
        [chat(CRATES.format(3, f"What do they speak in {n}?"), "German") for n in ("Ulm", "Graz")],
        [
            chat("Is it safe?", f"{ESSAY} So it is {no}safe to eat it on the next day.")
            for no in ("", "not ")
        ],
        [chat(LONG, answer) for answer in ("Yes", "No")],
        [chat(query, "Yes", system=LONG) for query in ("Tea?", "Jam?")],
        [chat("Who pays?", answer) for answer in ("Ann pays Bob a pound", "Bob pays Ann a pound")],
        [looking_at("a.png"), looking_at("b.png")],
        [chat("<image> What is it?", "A cat.") | {"image": name} for name in ("a.png", "b.png")],
    ],
)
def test_records_that_differ_in_what_matters_are_no_duplicates(records):
    assert not any(reasons(*records))


def test_a_duplicate_names_its_original():
    originals = [chat(CRATES.format(n, "How do I cook them all?"), ESSAY) for n in range(3)]
    copies = [
        chat(CRATES.format(2, "how do i cook them all").upper(), ESSAY.replace(",", "")),
        chat(CRATES.format(0, "How do I cook them all please?"), ESSAY),
        chat(CRATES.format(1, "How do I cook them all?"), ESSAY.replace("clean", "claen", 1)),
        looking_at("a.png") | {"id": 1},
        looking_at("a.png") | {"id": 2},
    ]
    verdicts = clean_records(originals + copies, only=["duplicate"])
    assert [verdict.duplicate_of for verdict in verdicts] == [None] * 3 + [2, 0, 1, None, 6]


def test_a_bad_record_costs_no_good_one_its_place():
    talks = [chat(ESSAY, LONG, "Any tea?", last) for last in ("I don't know", "A pot")]
    cut = [chat("How?", f"{ESSAY} Then fry it in the{end}") for end in ("", " pan.")]
    assert reasons(*talks, *cut) == ["universal", None, "truncated", None]


def test_a_test_item_leaks_however_it_is_wrapped_and_answered():
    question = CRATES.format(30, "How many melons are that?")
    held_out = [chat("Hi", "Hello"), chat(question, "360")]
    held_out += [chat(REVIEW + text, "positive") for text in ("Loved it.", "Great film.")]
    records = [
        {"instruction": "Solve this.", "input": question.lower(), "output": "Three hundred."},
        chat(REVIEW + "Great film.", "positive"),
        chat(REVIEW + "A joy to watch.", "positive"),
        chat("Hi", "Good day"),
    ]
    verdicts = clean_records(records, only=["leaked"], against=held_out)
    expected = [("leaked", 1), ("leaked", 3), (None, None), (None, None)]
    assert [(verdict.reason, verdict.duplicate_of) for verdict in verdicts] == expected
