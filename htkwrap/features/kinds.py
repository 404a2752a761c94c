"""Lists the kinds of feature that a recipe can name, and makes their extractors."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, cast

from pydantic import BeforeValidator, Field, PlainValidator, SerializeAsAny

from htkwrap.core.coding import Coding
from htkwrap.core.settings import Section
from htkwrap.features.encoder import Encoder
from htkwrap.features.extractor import Extractor
from htkwrap.features.filter_banks import FILTER_BANKS, Mfcc, read_coding
from htkwrap.features.prosody import Prosody

KINDS: dict[str, type[Extractor]] = {**FILTER_BANKS, "PROSODY": Prosody, "ENCODER": Encoder}


class ConfigFile(Section):
    """Features as the user's own config for HCopy gives them. It stands in until `read_configs` reads it."""

    config: str = Field(
        min_length=1, description="Your config for HCopy, as it is, in place of the other keys."
    )
    kind: Annotated[str | None, BeforeValidator(lambda kind: str(kind).strip().upper())] = Field(
        None,
        description="The models' kind, if HTK is to add deltas or remove the mean on loading. By default it "
        "is the prototype's, or else the config's TARGETKIND.",
    )


def read_configs(streams: Mapping[str, Extractor]) -> dict[str, Extractor]:
    """Return the streams with each `ConfigFile` replaced by the extractor that it describes."""
    return {
        name: read_coding(Path(stream.config), stream.kind) if isinstance(stream, ConfigFile) else stream
        for name, stream in cast(Mapping[str, Extractor | ConfigFile], streams).items()
    }


def find_extractor_class(stream: object) -> type[Extractor] | type[ConfigFile]:
    """Return the class that a stream's keys are for. The ValueError's message is for the user."""
    if isinstance(stream, dict) and stream.get("config"):
        return ConfigFile
    base = str(stream.get("kind", "") if isinstance(stream, dict) else "").strip().upper().partition("_")[0]
    if base not in KINDS:
        raise ValueError(
            "expected keys and values, with a `config`, or a `kind` that starts with one of "
            f"{', '.join(KINDS)}"
        )
    return KINDS[base]


def _make_extractor(stream: Any) -> Extractor | ConfigFile:
    if isinstance(stream, Extractor | ConfigFile):
        return stream
    kind = find_extractor_class(stream)
    if kind is ConfigFile:
        if others := sorted(stream.keys() & Coding.model_fields.keys() - {"kind"}):
            raise ValueError(
                f"the config gives all settings, so put {', '.join(others)} there, or remove `config`"
            )
        return kind.model_validate(stream | {"config": str(stream["config"])})
    # A stream may inherit the keys of a filter bank that it replaces.
    stale = {"config", *Coding.model_fields} - kind.model_fields.keys()
    return kind.model_validate({key: value for key, value in stream.items() if key not in stale})


Features = Annotated[
    SerializeAsAny[Extractor],
    PlainValidator(_make_extractor, json_schema_input_type=Mfcc | Prosody | Encoder | ConfigFile),
]
