"""Fills the pages' templates. Whatever goes into one is escaped."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from htkwrap.core.shipped import TEMPLATES
from htkwrap.formats.files import printable
from htkwrap.runtime.digests import versions


def fill(template: str, **values: object) -> str:
    """A page may run our one script, which its policy names by digest, and can fetch nothing from the web."""
    script = Path(__file__).with_name("player.js").read_text("utf-8")
    values |= {"script": script, "script_digest": b64encode(sha256(script.encode()).digest()).decode()}
    page = _environment().get_template(f"{template}.html.j2")
    return printable(page.render(version=versions()["htkwrap"], **values))


@cache
def _environment() -> Environment:
    return Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
