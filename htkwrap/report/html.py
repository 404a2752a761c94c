"""Fills the pages' templates. Whatever goes into one is escaped."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from htkwrap.core.shipped import TEMPLATES
from htkwrap.formats.files import escape_unprintable
from htkwrap.runtime.cache import get_versions

SCRIPTS = Path(__file__).with_name("scripts")
SCRIPT_PARTS = {"report": ["player"], "timeline": ["player", "timeline", "checks"]}


def fill_template(template: str, **values: object) -> str:
    """Fill in a page. It may run our one script, which its policy names by digest, and can fetch nothing."""
    script = "\n".join((SCRIPTS / f"{part}.js").read_text("utf-8") for part in SCRIPT_PARTS[template])
    values |= {"script": script, "script_digest": b64encode(sha256(script.encode()).digest()).decode()}
    page = _make_environment().get_template(f"{template}.html.j2")
    return escape_unprintable(page.render(version=get_versions()["htkwrap"], **values))


@cache
def _make_environment() -> Environment:
    return Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
