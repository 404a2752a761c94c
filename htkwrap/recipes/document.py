"""Reads YAML as plain values that remember where they were written, and lays one recipe over another.

Every scalar stays text until the schema says what it is, so `no`, `03` and `3:` are labels like any other.
"""

import re
from collections import ChainMap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from htkwrap.core.coding import Coding
from htkwrap.core.errors import Findings, InputError
from htkwrap.core.settings import Key
from htkwrap.data.sources import OWN_FORMATS

MAX_BYTES = 100_000
MAX_DEPTH = 12
# The keys on which others of their section depend.
DECIDING = ("name", "format", "split", "model", "config", "prototype")
# The sections that hold what the keys under `names` and `places` stand for.
STUDY = frozenset(
    [
        "experiment",
        "corpus",
        "test_corpus",
        "features",
        "systems",
        "tasks",
        "targets",
        "splicing",
        "protocols",
        "report_by",
        "variants",
    ]
)
MAX_VALUES = 10_000  # after aliases are expanded
TOO_LARGE = f"a recipe has at most {MAX_VALUES:,} values, nested at most {MAX_DEPTH} deep"
_NOT_TEXT = re.compile(r"[\x00\ud800-\udfff]")
_PASTED_BLANKS = re.compile(r"(?:^|(?<=:))[ \xa0]+", re.MULTILINE)  # web pages give no-break spaces
_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = {
    _TAG + name for name in ("str", "int", "float", "bool", "null", "seq", "map", "timestamp", "value")
}


class Origin(NamedTuple):
    """Where a key was written."""

    text: str  # for messages
    folder: Path | None = None  # where its relative paths may start


@dataclass
class Document:
    """A recipe's values, as YAML gives them, with the origin of each key."""

    values: dict[str, Any] = field(default_factory=dict)
    origins: dict[Key, Origin] = field(default_factory=dict)
    # The keys that were there before `extends`, `--set` or a variant last changed a section of the STUDY.
    earlier: frozenset[Key] = frozenset()

    def find_origin(self, key: Key) -> Origin:
        """Return where the key was written, or else one within it, or else the nearest one around it."""
        within = (written for written in self.origins if written[: len(key)] == key)
        around = (key[:length] for length in range(len(key), -1, -1))
        return next(self.origins[near] for near in chain([key], within, around) if near in self.origins)

    def was_written_for_another_study(self, key: Key) -> bool:
        """Tell whether the corpus, systems, tasks or protocols were changed after the key was written."""
        return _lower_case(key) in map(_lower_case, self.earlier)

    def overlay(self, other: "Document") -> "Document":
        """Return this document with the keys of one that extends it."""
        earlier = self._list_earlier_keys(other.values) - set(walk_keys(other.values))
        return Document(_merge(self.values, other.values, ()), self.origins | other.origins, earlier)

    def with_value(self, key: Key, value: Any, origin: Origin) -> "Document":
        """Return this document with whatever stands at `key` replaced."""
        origins = {old: where for old, where in self.origins.items() if old[: len(key)] != key}
        earlier = frozenset(old for old in self._list_earlier_keys(key[:1]) if old[: len(key)] != key)
        return Document(_replace(self.values, key, value, ()), origins | {key: origin}, earlier)

    def _list_earlier_keys(self, changed_sections: Iterable[str]) -> frozenset[Key]:
        return self.earlier if STUDY.isdisjoint(changed_sections) else frozenset(walk_keys(self.values))


def walk_keys(value: object, key: Key = ()) -> Iterator[Key]:
    """Yield the key of a value, and those of all values within it."""
    yield key
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from walk_keys(inner, (*key, str(name)))


def _lower_case(key: Key) -> Key:
    return tuple(part.strip().lower() for part in key)


def parse_yaml(
    text: str, name: str, folder: Path | None, findings: Findings
) -> tuple[Any, dict[Key, Origin]]:
    """Parse a YAML text into plain values, and return them with the origin of each key."""
    origins: dict[Key, Origin] = {(): Origin(name, folder)}
    budget = iter(range(MAX_VALUES))

    def convert(node: yaml.Node, key: Key) -> Any:
        where = f"{name}:{node.start_mark.line + 1}"
        if next(budget, None) is None or len(key) > MAX_DEPTH:
            raise InputError(f"{where}: {TOO_LARGE}")
        if node.tag not in _PLAIN_TAGS:
            raise InputError(f"{where}: a recipe holds plain values, and no tag such as {node.tag}")
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag == _TAG + "null" else _read_scalar(node, where)
        if isinstance(node, yaml.SequenceNode):
            return [convert(_rejoin_label(item), (*key, str(index))) for index, item in enumerate(node.value)]
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for head, body in node.value:
            line = f"{name}:{head.start_mark.line + 1}"
            if not isinstance(head, yaml.ScalarNode):
                raise InputError(f"{line}: a key must be plain text")
            if head.value in own:
                first = origins[*key, head.value].text.rpartition(":")[2]
                findings.add_fault(
                    line, f"{'.'.join((*key, head.value))} is given twice, first on line {first}"
                )
            # Commenting out a section's last key must not quietly remove the whole inherited section.
            if _is_blank(body):
                findings.add_fault(
                    line, f"{'.'.join((*key, head.value))} has no value. Give one, or null to remove it"
                )
            origins[*key, head.value] = Origin(line, folder)
            value = convert(body, (*key, head.value))
            merged = value if isinstance(value, list) else [value]
            if head.tag == _TAG + "merge" and all(isinstance(part, dict) for part in merged):
                inherited = dict(ChainMap(inherited, *merged))
            else:
                own[_read_scalar(head, line)] = value
        return inherited | own

    try:
        root = yaml.compose(_PASTED_BLANKS.sub(lambda blanks: " " * len(blanks[0]), text), yaml.SafeLoader)
    except RecursionError as error:
        raise InputError(f"{name}: {TOO_LARGE}") from error
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = " ".join(filter(None, [getattr(error, "context", ""), getattr(error, "problem", str(error))]))
        raise InputError(f"{name}{f':{mark.line + 1}' if mark else ''}: not valid YAML: {cause}") from error
    return None if root is None else convert(root, ()), origins


def _read_scalar(node: yaml.Node, where: str) -> str:
    if _NOT_TEXT.search(node.value):
        raise InputError(f"{where}: an escape here gives no text. Put a Windows path in single quotes")
    return str(node.value)


def _is_blank(node: yaml.Node) -> bool:
    return node.tag == _TAG + "null" and not node.value


def _rejoin_label(item: yaml.Node) -> yaml.Node:
    """Rejoin a label such as `3:` in a list, which YAML takes for a key without a value."""
    match item.value:
        case [(yaml.ScalarNode() as head, body)] if _is_blank(body):
            return yaml.ScalarNode(_TAG + "str", f"{head.value}:", head.start_mark)
    return item


def _drop_stale_keys(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Drop the inherited keys that belong to something which `over` replaces, such as another classifier."""
    old, new = ({key: str(section.get(key)).strip().lower() for key in DECIDING} for section in (base, over))
    stale = set()
    if over.get("name") and new["name"] != old["name"]:
        stale |= {"settings", "grid"}
    if over.get("split") and new["split"] != old["split"]:
        stale.add("by")
    if "model" in over and new["model"] != old["model"]:
        stale.add("revision")
    if over.get("config") and "config" not in base:
        stale |= Coding.model_fields.keys()
    if over.get("prototype"):
        stale |= {"states", "topology"}
    if new["format"] in OWN_FORMATS and old["format"] not in OWN_FORMATS:
        stale |= {"merge", "emotions", "shared_sentences"}
    return {key: value for key, value in base.items() if key not in stale}


def _merge(base: dict[str, Any], over: dict[str, Any], key: Key) -> dict[str, Any]:
    merged = _drop_stale_keys(base, over)
    for name, value in over.items():
        # A task's classes belong together, as do a variant's changes, and published figures and their source.
        whole = key in (("tasks",), ("variants",)) or (*key, name) == ("published",)
        if isinstance(value, dict) and name in merged:
            merged[name] = _expand_shorthand((*key, name), merged[name])
        if value is None and name in base:
            merged.pop(name, None)
        elif value and isinstance(value, dict) and isinstance(merged.get(name), dict) and not whole:
            merged[name] = _merge(merged[name], value, (*key, name))
        else:
            merged[name] = value
    return merged


def _replace(values: Any, key: Key, value: Any, around: Key) -> Any:
    """Replace the value at `key`. The `values` lie at `around`, and the key starts from there."""
    values = _expand_shorthand(around, values)
    if isinstance(values, list) and (key[0].isdecimal() or around in (("corpus",), ("test_corpus",))):
        by_index = {str(index): value for index, value in enumerate(values)}
        if key[0] not in by_index:
            section, rest = ".".join(around), key[key[0].isdecimal() :]
            raise InputError(
                f"{'.'.join((*around, *key))}: {section} is a list of {len(values)}. "
                f"Say which, counting from 0, as {'.'.join((section, '0', *rest))}"
            )
        return list(_replace(by_index, key, value, around).values())
    replaced = (
        _drop_stale_keys(values, {} if key[1:] else {key[0]: value}) if isinstance(values, dict) else {}
    )
    if key[1:]:
        replaced[key[0]] = _replace(replaced.get(key[0]), key[1:], value, (*around, key[0]))
    elif value is None and key[0] in replaced:
        del replaced[key[0]]
    else:
        replaced[key[0]] = value
    return replaced


def _expand_shorthand(key: Key, value: Any) -> Any:
    """Expand a section such as `classifier: svm`, so that it survives a change of one of its other keys."""
    if key[-1:] in (("classifier",), ("regressor",)) and isinstance(value, str):
        return {"name": value}
    if key[:-1] == ("systems",) and isinstance(value, str | list):
        return {"features": value}
    return value
