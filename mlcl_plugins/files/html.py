"""Offline HTML reports. Every value is escaped, so users' text stays text."""

from typing import Any

import jinja2

from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.writing import whole_file


def write_page(path: PathLike, template: str, **values: Any) -> None:
    with whole_file(path) as stream:
        stream.write(render_page(template, **values))


def render_page(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mlcl_plugins"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(**values)
