"""Markdown, HTML and text files as documents: title, text and fields, without menus or markup."""

import codecs
import functools
import json
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mlcl_plugins.clir.search.fields import Fields, storable
from mlcl_plugins.files.decoding import Text, open_bytes
from mlcl_plugins.files.errors import InputError, warn
from mlcl_plugins.files.folders import ending, files_below
from mlcl_plugins.files.reading import lines_of

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from selectolax.lexbor import LexborNode

_FRONT_MATTER = re.compile(
    r"""
    \s* (?P<fence> --- | \+\+\+ ) [ \t]* \n
    (?P<source>
        (?: \#.*\n | \n )*
        # A key or a table of TOML comes first, since --- is also a rule above ordinary text.
        (?: ["']? \w[\w .-]*+ ["']? [ \t]* [:=] | \[+ [\w.]+ \]+ (?=\n) )
        (?s: .*? ) \n
    )
    (?: (?P=fence) | \.\.\. ) [ \t]* \n
    """,
    re.VERBOSE,
)
_FRONT_TITLE = re.compile(r"^title ?[:=][ \t]*(?:[>|][-+]?$)?(.*(?:\n[ \t].*)*)", re.I | re.M)
# The template tags of Jekyll and Hugo, the fences of notes, and a heading's own anchor.
_SITE_MARKUP = re.compile(
    r"(?P<code>```(?s:.*?)```|`[^`\n]+`)"  # in which they are text
    r"|\{%[^{}]*%\}|\{\{[<%][^{}]*[>%]\}\}|^(?::::|!!!) ?\w*|\{#[\w-]+\}$",
    re.M,
)
_CHARSET = re.compile(rb"<meta[^<>]*charset\s*=\s*[\"']?([\w-]+)", re.IGNORECASE)
# Pages that declare these encodings use the larger ones, since browsers take them so.
_AS_IN_BROWSERS = {"ascii": "cp1252", "iso8859-1": "cp1252", "shift_jis": "cp932"}
_AS_IN_BROWSERS |= {"euc_kr": "cp949", "gb2312": "gb18030", "gbk": "gb18030"}

_NO_TEXT = (
    "script, style, noscript, template, svg, iframe, select, nav, "
    "[hidden]:not([hidden=until-found]):not([role=tabpanel]), "
    "[role=navigation], [role=search], [role=banner], [role=contentinfo], .headerlink"
)
# Older pages mark their menus only by names like these, which a page's wrapper may have too.
_MENU_CLASSES = (
    ":is(div, ol, table, ul):is(.breadcrumb, .breadcrumbs, .footer, .menu, .nav, .navbar, "
    ".navfooter, .navheader, .navigation, .sidebar, .toc)"
)
# Inside a page's main part, these would be notes, its title or its sections.
_AROUND_MAIN = "aside, footer, header"
_MENU_IDS = "div.header, :is(div, ul):is(#footer, #menu, #nav, #navigation, #sidebar, #toc)"
_PERMALINKS = {"#", "¶", "§"}
_HEADINGS = "h1, h2, h3, h4, h5, h6"
_BLOCKS = (
    f"{_HEADINGS}, address, article, aside, blockquote, br, button, caption, dd, details, div, dt, "
    "figcaption, footer, header, hr, li, p, pre, section, summary, tr"
)
_BREAK = "\u2029"  # between blocks, since a line break in HTML is only a blank


class Page(NamedTuple):
    title: str
    text: str
    fields: Fields

    @property
    def is_draft(self) -> bool:
        """Site generators do not publish a page with such front matter."""
        marks = {name.lower(): str(value).lower() for name, value in self.fields.items()}
        return marks.get("draft") == "true" or marks.get("published") == "false"


def page_files(folder: Path) -> list[Path]:
    """The packages that build a site have pages too, which are no part of it."""
    files = files_below(folder, skipped=["node_modules"])
    return [path for path in files if ending(path) in _READERS]


def read_page(path: Path) -> Page:
    """Its title is the file's name, if it has no other."""
    if not path.is_file():
        raise InputError(f"{path} is a broken link, or no ordinary file. Remove it.")
    page = _READERS[ending(path)](path)
    return page._replace(title=page.title or path.name[: path.name.lower().rindex(ending(path))])


def _content(path: Path, encoding: str | None = None) -> str:
    return "".join(f"{line}\n" for _, line in lines_of(Text(path, encoding)))


def _plain_text(path: Path) -> Page:
    return Page("", _content(path).strip(), {})


def _markdown(path: Path) -> Page:
    from selectolax.lexbor import LexborHTMLParser

    content, title = _content(path), ""
    fields: Fields = {}
    if front := _FRONT_MATTER.match(content):
        content = content[front.end() :]
        title, fields = _front_matter(front["fence"], front["source"], path)
    page = LexborHTMLParser(_markdown_parser().render(_SITE_MARKUP.sub(r"\g<code>", content)))
    title, text = _titled_text(_without(page.body, _NO_TEXT), title) if page.body else (title, "")
    return Page(title, text, fields)


def _front_matter(fence: str, source: str, path: Path) -> tuple[str, Fields]:
    """The title and the fields. YAML's values stay text, so 1.10 is not 1.1, nor `no` false."""
    import yaml

    try:
        if fence == "+++":
            values = json.loads(json.dumps(tomllib.loads(source), default=str))  # dates as text
        else:
            values = yaml.load(source, yaml.BaseLoader)
    except (yaml.YAMLError, tomllib.TOMLDecodeError, RecursionError):
        values = None
    if not isinstance(values, dict):
        language = "TOML" if fence == "+++" else "YAML"
        warn(f"{path}: its front matter is no valid {language}, so it has no fields. Correct it.")
        named = _FRONT_TITLE.search(source)  # the usual fault is a colon in the title
        return _unquoted(" ".join(named[1].split())) if named else "", {}
    titles = [values.pop(name) for name in list(values) if name.lower() == "title"]
    title = next((str(title) for title in titles if not isinstance(title, list | dict)), "")
    return " ".join(title.split()), storable(values)


@functools.cache
def _markdown_parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt().enable(["table", "strikethrough"])


def _unquoted(value: str) -> str:
    quoted = re.fullmatch(r"""(["'])(.*)\1""", value)
    return quoted[2].replace('\\"', '"').replace("''", "'") if quoted else value


def _html(path: Path) -> Page:
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(_content(path, _declared_encoding(path)))
    title = _words(page.css_first("head title"))
    canonical = page.css_first("link[rel~=canonical i]")
    fields = storable({"url": canonical and canonical.attributes.get("href")})
    if not (body := page.body):  # a set of frames
        return Page(title, "", fields)
    articles = body.css("article")
    main = body.css_first("main, [role=main]") or (articles[0] if len(articles) == 1 else None)
    content = _without(main or body, _NO_TEXT)
    for link in content.css("a[href^='#']"):
        if _words(link) in _PERMALINKS:
            link.decompose()
    heading = _words(content.css_first("h1"))  # it may go with the header that it is in
    if not main:
        _without(content, _AROUND_MAIN)
    _drop_menus(content, _MENU_CLASSES if main else f"{_MENU_CLASSES}, {_MENU_IDS}")
    title, text = _titled_text(content, title or _words(content.css_first("h1")) or heading)
    return Page(title, text, fields)


def _drop_menus(content: "LexborNode", selector: str) -> None:
    """An element with most of the text is a wrapper, unless most of its text is in links."""
    size = len(_words(content))
    for menu in reversed(content.css(selector)):
        own, linked = len(_words(menu)), sum(len(_words(link)) for link in menu.css("a"))
        if menu.mem_id != content.mem_id and (2 * own < size or 2 * linked > own):
            menu.decompose()


def _declared_encoding(path: Path) -> str | None:
    with open_bytes(path) as stream:
        declared = _CHARSET.search(stream.read(1024))  # as far as a browser looks
    name = declared[1].decode().lower() if declared else "utf-8"
    if name.startswith("utf"):  # Unicode's forms are told by their bytes
        return None
    try:
        name = codecs.lookup(name).name
        "".encode(name)  # not every codec is for text
    except (LookupError, UnicodeError):
        return None
    return _AS_IN_BROWSERS.get(name, name)


def _without(root: "LexborNode", selector: str) -> "LexborNode":
    for node in reversed(root.css(selector)):  # the inner ones first
        if node.mem_id != root.mem_id:
            node.decompose()
    return root


def _words(node: "LexborNode | None") -> str:
    return " ".join(node.text().split()) if node else ""


def _titled_text(root: "LexborNode", title: str) -> tuple[str, str]:
    """Without a `title` the first heading is one. The text has a line for each block."""
    heading = root.css_first(_HEADINGS)
    title = title or _words(heading)
    if heading and _words(heading) == title:
        heading.decompose()
    for cell in root.css("td, th"):
        cell.insert_after(" ")
    for block in root.css(_BLOCKS):
        block.insert_before(_BREAK)
        block.insert_after(_BREAK)
    for code in reversed(root.css("pre")):
        code.replace_with(code.text().replace("\n", _BREAK))
    lines = (" ".join(line.split()) for line in root.text().split(_BREAK))
    return title, "\n".join(filter(None, lines))


_READERS: dict[str, Callable[[Path], Page]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), _markdown),
    **dict.fromkeys((".html", ".htm", ".xhtml"), _html),
    **dict.fromkeys((".txt", ".text"), _plain_text),
}
