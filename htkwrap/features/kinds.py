"""The kinds of feature that a recipe can name."""

from typing import Annotated, Any

from pydantic import PlainValidator, SerializeAsAny

from htkwrap.core.coding import Coding
from htkwrap.features.encoder import Encoder
from htkwrap.features.extractor import Extractor
from htkwrap.features.filter_banks import FILTER_BANKS, Mfcc
from htkwrap.features.prosody import Prosody

KINDS: dict[str, type[Extractor]] = {**FILTER_BANKS, "PROSODY": Prosody, "ENCODER": Encoder}


def kind_of(stream: object) -> type[Extractor]:
    """Return the class that a stream's `kind` names. The ValueError's message is for the user."""
    base = str(stream.get("kind", "") if isinstance(stream, dict) else "").strip().upper().partition("_")[0]
    if base not in KINDS:
        raise ValueError(
            f"expected keys and values, with a `kind` that starts with one of {', '.join(KINDS)}"
        )
    return KINDS[base]


def _extractor(stream: Any) -> Extractor:
    if isinstance(stream, Extractor):
        return stream
    kind = kind_of(stream)
    # A stream may inherit the keys of a filter bank that it replaces.
    stale = Coding.model_fields.keys() - kind.model_fields.keys()
    return kind.model_validate({key: value for key, value in stream.items() if key not in stale})


Features = Annotated[
    SerializeAsAny[Extractor], PlainValidator(_extractor, json_schema_input_type=Mfcc | Prosody | Encoder)
]
