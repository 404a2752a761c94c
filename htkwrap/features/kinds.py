"""The kinds of feature that a recipe can name."""

from typing import Annotated

from pydantic import PlainValidator, SerializeAsAny

from htkwrap.coding import Coding
from htkwrap.features.encoder import Encoder
from htkwrap.features.extractor import Extractor
from htkwrap.features.filter_banks import FILTER_BANKS, Mfcc
from htkwrap.features.prosody import Prosody

KINDS: dict[str, type[Extractor]] = {**FILTER_BANKS, "PROSODY": Prosody, "ENCODER": Encoder}


def _extractor(value: object) -> Extractor:
    if isinstance(value, Extractor):
        return value
    base = str(value.get("kind", "") if isinstance(value, dict) else "").strip().upper().partition("_")[0]
    if base not in KINDS:
        raise ValueError(
            f"expected keys and values, with a `kind` that starts with one of {', '.join(KINDS)}"
        )
    # A stream may inherit the keys of a filter bank that it replaces.
    stale = Coding.model_fields.keys() - KINDS[base].model_fields.keys()
    return KINDS[base].model_validate({key: each for key, each in dict(value).items() if key not in stale})  # type: ignore[call-overload]


Features = Annotated[
    SerializeAsAny[Extractor], PlainValidator(_extractor, json_schema_input_type=Mfcc | Prosody | Encoder)
]
