import gzip
import os
import sys

import pytest
from commands import mlcl, mlcl_error
from xopen import xopen

from mlcl_plugins.clir.search.runs import read_run
from mlcl_plugins.dialog.data.pairs import QualityScale
from mlcl_plugins.files import decoding, reading
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.options import ReadOptions, reading_with
from mlcl_plugins.files.reading import numbered_lines, parse_json, parse_number, read_lines

TEXT = "你好, world\n\nthe end\n"


@pytest.fixture
def named_gb18030():
    with reading_with(ReadOptions(encoding="gb18030")):
        yield


@pytest.fixture
def file(tmp_path):
    def write(content):
        (tmp_path / "f").write_bytes(content)
        return tmp_path / "f"

    return write


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_every_unicode_form_reads_alike(file, encoding, ending, zipped):
    content = TEXT.replace("\n", ending).encode(encoding)
    assert read_lines(file(gzip.compress(content) if zipped else content)) == [
        "你好, world",
        "",
        "the end",
    ]


def test_only_lf_ends_a_line(file):
    assert read_lines(file("a\rb\x85c\u2028d\x0c\ne".encode())) == ["a\rb\x85c\u2028d\x0c", "e"]


LEGACY = [
    ("cp1252", "Wo ist die Größe angegeben?\tSie steht auf der Rückseite – für 5 €."),
    ("cp932", "駅はどこですか。\tこの道をまっすぐ行って、二つ目の角を右に曲がってください。"),
    ("euc-jp", "駅はどこですか。\tこの道をまっすぐ行って、二つ目の角を右に曲がってください。"),
    ("gb18030", "今天天气很好\t我们去公园散步吧"),
    ("koi8-r", "привет\tкак дела"),
]


@pytest.mark.parametrize("lines", [1, 5000])
@pytest.mark.parametrize(("encoding", "line"), LEGACY)
def test_a_legacy_encoding_is_recognised_and_named(file, capsys, encoding, line, lines):
    assert read_lines(file(f"{line}\n".encode(encoding) * lines)) == [line] * lines
    assert "is read as" in capsys.readouterr().err


def test_a_stray_byte_does_not_garble_the_utf8_before_it(file):
    content = "Wo ist die Größe angegeben? Auf der Rückseite.\n".encode() * 30 + b"caf\xe9\n"
    with pytest.raises(InputError, match="f:31: this is not UTF-8"):
        read_lines(file(content))


def test_a_character_may_straddle_the_first_block(file):
    text = "a" * (decoding._BLOCK_BYTES - 1) + "é"
    assert read_lines(file(text.encode())) == [text]


def test_text_too_short_to_tell_needs_the_flag_which_spares_utf8_files(file, tmp_path):
    (tmp_path / "reference").write_text("こんにちは\t元気です\n", encoding="utf-8")
    responses = file("こんにちは\t元気です\n".encode("cp932"))
    command = ["dialog", "evaluate", responses, "--reference", tmp_path / "reference"]
    assert "f:1: this is not UTF-8 text" in (message := mlcl_error(*command))
    assert "--encoding" in message
    assert "100.00" in mlcl(*command, "--encoding", "cp932").stdout


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b"text\n" * 99, mtime=0)[:-9], "damaged or cut short"),
        (b"PK\x03\x04rest", "a zip archive"),
        (b"a fine first line\nnul\x00\n", "f:2: text holds no NUL"),
        ("ab\n".encode("utf-16") * 50_000 + b"\x00\xd8x\x00", "not valid UTF-16"),
    ],
    ids=range(4),
)
def test_what_is_not_text_is_refused(file, content, message):
    with pytest.raises(InputError, match=message):
        read_lines(file(content))


def test_blank_lines_at_the_end_count_only_where_the_other_file_has_them(file, tmp_path):
    (tmp_path / "g").write_text("a\nb\n")
    assert reading.read_parallel(file(b"x\n\n \n\n"), tmp_path / "g") == [["x", ""], ["a", "b"]]


def test_limits(file, monkeypatch):
    with pytest.raises(InputError, match="f:2: the line is longer than 16,777,216 "):
        read_lines(file(b"short\n" + b"x" * (2**24 + 1)))
    monkeypatch.setattr(decoding, "FREE_EXPANSION_BYTES", 1000)
    with pytest.raises(InputError, match="expands to more than 200 times"):
        read_lines(file(gzip.compress(b"\n" * 10**6)))
    with pytest.raises(InputError, match="nested too deeply"):
        parse_json("[" * 10**6, "f:1")


def test_numbers():
    assert [parse_number(text, "") for text in ("1,5", " −2 ", "1e-2", "．５")] == [
        1.5,
        -2,
        0.01,
        0.5,
    ]
    for text in ("", "nan", "inf", "1e999", "1_0", "1,000.5"):
        with pytest.raises(InputError, match="not a finite number"):
            parse_number(text, "f:1")


def test_the_content_tells_the_compression_and_the_name_does_not(tmp_path):
    (tmp_path / "unzipped.gz").write_text("BZh is text\n")
    assert read_lines(tmp_path / "unzipped.gz") == ["BZh is text"]


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_only_character_beyond_ascii_may_come_late(file, named_gb18030, encoding, pack):
    content = ("plain\n" * 50_000 + "天气\n").encode(encoding)
    assert read_lines(file(pack(content)))[-1] == "天气"


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
def test_a_line_of_a_pipe_comes_before_the_next_is_written(monkeypatch, named_gb18030, encoding):
    reader, writer = os.pipe()
    os.set_blocking(reader, False)  # so that waiting would end the text, and not hang the test
    with open(reader) as stdin, open(writer, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        lines = numbered_lines("-")
        for number, line in enumerate(["a", "今天天气很好", ""], 1):
            pipe.write(f"{line}\n".encode(encoding))
            assert next(lines) == (number, line)


@pytest.mark.parametrize("suffix", decoding.COMPRESSED_SUFFIXES)
def test_every_compression_is_read_and_its_damage_reported(file, tmp_path, suffix):
    with xopen(tmp_path / f"t{suffix}", "wb", threads=0) as stream:
        stream.write(TEXT.encode("utf-16"))
    content = (tmp_path / f"t{suffix}").read_bytes()
    assert read_lines(file(content)) == TEXT.splitlines()
    for damaged in (content[:-9], content[:7] + bytes(range(99, 199))):
        with pytest.raises(InputError, match="damaged or cut short"):
            read_lines(file(damaged))


def test_a_bomb_is_refused_before_its_lines_are_gone_through(file):
    lines = numbered_lines(file(gzip.compress(b"\n" * 2**20) * 300))
    with pytest.raises(InputError, match="expands to more than 200 times"):
        for number, _ in lines:
            assert number < 2**20


def test_endless_blank_lines_are_refused_even_where_they_are_no_bomb(file, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_BLANK_LINES", 10**5)
    assert len(read_lines(file((b"\n" * 10**5 + b"a") * 2))) == 2 * 10**5 + 1
    with pytest.raises(InputError, match="lines in a row are blank"):
        read_lines(file(b"a" + b" \r\n" * 10**6))


def test_a_comma_before_three_digits_is_ambiguous():
    for text in ("2,000", "-12,345", "２，０００"):
        with pytest.raises(InputError, match=r"f:1: the grade .* is ambiguous"):
            parse_number(text, "f:1", what="grade")
    clear = [parse_number(text, "") for text in ("0,125", "2,00", "2,0005", "1234,500", "2.000")]
    assert clear == [0.125, 2, 2.0005, 1234.5, 2]


def test_a_scale_tells_what_a_comma_means_if_it_can():
    five = QualityScale()
    five.check("3,500", "f:1")
    assert five.value("3,500") == 0.625
    with pytest.raises(InputError, match=r"Write 3500 or 3.5"):
        QualityScale((0, 5000)).check("3,500", "f:1")


def test_other_scores_of_a_run_tell_what_a_comma_means(file):
    run = "q Q0 a 1 2,125 x\nq Q0 b 2 {} x\n"
    assert read_run(file(run.format("0,5").encode())) == {"q": {"a": 2.125, "b": 0.5}}
    with pytest.raises(InputError, match="f:1: the score '2,125' is ambiguous"):
        read_run(file(run.format("999").encode()))
