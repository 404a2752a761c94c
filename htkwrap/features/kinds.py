"""Lists the kinds of feature that a recipe can name, and makes their extractors."""

from typing import Annotated, Any

from pydantic import PlainValidator, SerializeAsAny

from htkwrap.core.coding import Coding
from htkwrap.features.encoder import Encoder
from htkwrap.features.extractor import Extractor
from htkwrap.features.filter_banks import FILTER_BANKS, Mfcc
from htkwrap.features.prosody import Prosody

KINDS: dict[str, type[Extractor]] = {**FILTER_BANKS, "PROSODY": Prosody, "ENCODER": Encoder}


def find_extractor_class(stream: object) -> type[Extractor]:
    """Return the class that a stream's `kind` names. The ValueError's message is for the user."""
    base = str(stream.get("kind", "") if isinstance(stream, dict) else "").strip().upper().partition("_")[0]
    if base not in KINDS:
        raise ValueError(
            f"expected keys and values, with a `kind` that starts with one of {', '.join(KINDS)}"
        )
    return KINDS[base]


def _make_extractor(stream: Any) -> Extractor:
    if isinstance(stream, Extractor):
        return stream
    kind = find_extractor_class(stream)
    # A stream may inherit the keys of a filter bank that it replaces.
    stale = Coding.model_fields.keys() - kind.model_fields.keys()
    return kind.model_validate({key: value for key, value in stream.items() if key not in stale})


Features = Annotated[
    SerializeAsAny[Extractor],
    PlainValidator(_make_extractor, json_schema_input_type=Mfcc | Prosody | Encoder),
]
