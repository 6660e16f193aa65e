from commands import mlcl
from toy_dialog import write_table


def test_explain_shows_every_token_and_keeps_text_as_text(toy, tmp_path):
    table = write_table(tmp_path / "t", [("<script>tea", "tea is great"), ("hm", "")])
    mlcl("dialog", "explain", toy.model, toy.calibrator, table, "--out", tmp_path / "f.html")
    page = (tmp_path / "f.html").read_text()
    assert "&lt;script&gt;tea" in page
    assert page.count('class="token"') == 3
