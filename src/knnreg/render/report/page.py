"""Puts the data, the styles and the script into the template."""

import html
import json
from importlib.resources import files
from string import Template
from typing import Any

from knnreg.errors import visible

# In JSON these can only be within strings, where an escape keeps them from ending the element.
ESCAPES = str.maketrans({sign: f"\\u{ord(sign):04x}" for sign in "<>&"})


def page(title: str, data: dict[str, Any]) -> str:
    def part(name: str) -> str:
        return files(__package__).joinpath(name).read_text("utf-8")

    text = json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return Template(part("page.html")).substitute(
        title=html.escape(visible(title)),
        styles=part("page.css"),
        script=part("pictures.js") + part("page.js"),
        data=text.translate(ESCAPES),
    )
