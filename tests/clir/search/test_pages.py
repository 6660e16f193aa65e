"""Folders of documents, on model-written pages."""

import gzip

import pytest
from commands import mlcl, mlcl_error

from mlcl_plugins.clir.search.collection import find_corpus, find_queries, read_documents
from mlcl_plugins.clir.search.pages import read_page
from mlcl_plugins.files.errors import InputError

MARKDOWN = """Turn **the** [valve](https://example.org/v) &amp; wait.<!-- a draft -->
{% include note.html %}

## Sizes {#sizes}

| Size | Flow |
|---|---|
| M8 | low |

```sh
open --all <pipe>
shut
```
"""
FROM_MARKDOWN = "Turn the valve & wait.\nSizes\nSize Flow\nM8 low\nopen --all <pipe>\nshut"
MENU = "<a href=a>Home of all our pumps</a> <a href=b>Contact the team</a>"


@pytest.mark.parametrize(
    ("name", "content", "title", "text"),
    [
        (
            "a.md",
            f'---\nurl: /a\ntitle: "Valves: use"\n---\n{MARKDOWN}',
            "Valves: use",
            FROM_MARKDOWN,
        ),
        ("a.md", "---\ntitle: >-\n  Two\n  lines\n---\n# Head\nText", "Two lines", "Head\nText"),
        ("a.md", "+++\ntitle = 'Taps'\n+++\n# Taps\nText", "Taps", "Text"),
        ("a.md", "+++\ndate   = 1\ntitle  = 'Taps'\n  x = 2\n+++\nText", "Taps", "Text"),
        ("a.md", "+++\n[menu]\ntitle = 'Short'\n+++\n# Taps\nText", "Taps", "Text"),
        ("a.md", "---\nms.date: 1\n_owner: me\ntitle: Taps # new\n---\nText", "Taps", "Text"),
        ("a.md", '---\n"last change": 1\nTitle: Taps\n...\nText', "Taps", "Text"),
        ("a.md", "---\ntitle: Taps: use\n---\nText", "Taps: use", "Text"),
        ("a.md", "```\n# no heading\n```\nThe `tap`\n===\nText", "The tap", "# no heading\nText"),
        ("My notes.MD", "---\nText\n\n---\nmore", "My notes", "Text\nmore"),
        ("v1.2.txt", "a <b> *c*\n", "v1.2", "a <b> *c*"),
        ("empty.md", "", "empty", ""),
        (
            "a.html",
            f"<title>Taps &amp; valves</title><style>p {{}}</style><div>{MENU}</div>"
            "<main><nav>Up</nav><h1>Taps</h1>"
            "<p>W<b>a</b>ter\nruns<br>here<script>x()</script><p hidden>No"
            "<section id=menu><h2>Menu<a href=#menu>¶</a></h2>Open <span class=menu>File</span>",
            "Taps & valves",
            "Taps\nWater runs\nhere\nMenu\nOpen File",
        ),
        (
            "a.htm",
            f"<header><h1>Acme</h1></header><div class=sidebar>{MENU}</div><h1>Taps</h1>"
            "<ul><li>hot<li>cold</ul><footer>All rights are reserved, for ever</footer>",
            "Taps",
            "hot\ncold",
        ),
        ("a.html", "<div class=sidebar><p>All of the text</div>", "a", "All of the text"),
        ("a.html", "<title>Frames</title><frameset><frame src=b></frameset>", "Frames", ""),
    ],
)
def test_titles_and_texts(write, name, content, title, text):
    assert read_page(write(name, content))[:2] == (title, text)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.html", "<meta charset=ISO-8859-1><h1>Café</h1>“Tap”".encode("cp1252")),
        ("a.html", "<meta charset=utf-16><h1>Café</h1>“Tap”".encode("utf-16")),
        ("a.md", "---\r\ntitle: Café\r\n---\r\n“Tap”".encode("utf-8-sig")),
        ("a.md.gz", gzip.compress("# Café\n“Tap”".encode(), mtime=0)),
    ],
)
def test_files_as_they_are_saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_page(tmp_path / name)[:2] == ("Café", "“Tap”")


@pytest.fixture
def folder(tmp_path):
    names = "b/My tap.md", "a.html", "documents.txt", "topics.txt", "logo.png", ".git/x.md", ".y.md"
    for name in (*names, "run/report.html", "run/mlcl.json"):
        (tmp_path / "help" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "help" / name).write_text("Taps, and valves.")
    (tmp_path / "help/loop").symlink_to(tmp_path / "help")
    return tmp_path / "help"


def ids(folder):
    return [key for _, key, *_ in read_documents(find_corpus(folder))]


def test_an_id_is_the_path_below_the_folder(folder):
    assert ids(folder) == ["a.html", "b/My%20tap.md", "documents.txt", "topics.txt"]
    assert not find_queries(folder)


def test_queries_and_judgements_are_no_documents(folder):
    (folder / "qrels.txt").write_text("1 0 a.html 1")
    assert ids(folder) == ["a.html", "b/My%20tap.md", "documents.txt"]


@pytest.mark.parametrize("name", ["corpus.tsv", "documents.txt"])
def test_a_table_of_documents_outranks_the_pages(folder, name):
    (folder / "documents.txt").unlink()
    (folder / name).write_text("id\ttext\n7\tA pump.")
    assert ids(folder) == ["7"]


def test_a_folder_without_documents(tmp_path):
    with pytest.raises(InputError, match="no Markdown, HTML or text files"):
        find_corpus(tmp_path)


@pytest.mark.parametrize(
    "spoil", [lambda p: p.write_bytes(b"PK\3\4"), lambda p: p.symlink_to("no")]
)
def test_a_bad_file_stops_the_command_or_is_passed_over(folder, write, spoil):
    spoil(folder / "bad.md")
    clicks = write("clicks.tsv", "query\tdocument", *(f"Hahn {n}\tb/My tap.md" for n in range(9)))
    command = "clir", "gather", folder, "--clicks", clicks, "--out", folder / "queries"
    message = mlcl_error(*command)
    assert str(folder / "bad.md") in message and "--skip-bad" in message
    told = mlcl(*command, "--skip-bad").stderr
    assert told.count("bad.md") == 1 and "with clicks" in told


@pytest.mark.parametrize(
    ("declared", "encoding", "text"),
    [("Shift_JIS", "cp932", "①髙橋"), ("gb2312", "gbk", "朱镕基"), ("undefined", "utf-8", "é")],
)
def test_a_declared_encoding_is_read_as_browsers_read_it(tmp_path, declared, encoding, text):
    (tmp_path / "a.html").write_bytes(f"<meta charset={declared}><p>{text}".encode(encoding))
    assert read_page(tmp_path / "a.html")[:2] == ("a", text)


def test_a_template_tag_in_code_is_text(write):
    page = write("a.md", "{% raw %}Write `{% if x %}`:", "```", "{{< figure >}}", "```{% endraw %}")
    assert read_page(page)[1].startswith("Write {% if x %}:\n{{< figure >}}")
    assert "raw" not in read_page(page)[1]


def test_drafts_are_left_out(write, capsys):
    write("pages/a.md", "---", "draft: true", "---", "Next year's prices")
    write("pages/b.md", "+++", "published = false", "+++", "Next year's prices")
    write("pages/_drafts/d.html", "Next year's prices")
    write("pages/node_modules/theme/README.md", "A theme")
    folder = write("pages/c.md", "---", "draft: false", "---", "Prices").parent
    assert [record.id for record in read_documents(folder)] == ["c.md"]
    printed = capsys.readouterr().err
    assert "3 unpublished page(s) are left out: '_drafts/d.html', 'a.md', 'b.md'" in printed
