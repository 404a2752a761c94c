"""Settings as frozen, checked objects. The same ones serve Python and a recipe's sections."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from htkwrap.core.errors import BadArgument, suggest


def lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _wrap_in_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


AnyCase = BeforeValidator(lower_case)
OneOrMore = BeforeValidator(_wrap_in_list)


Kind = TypeVar("Kind", bound=BaseModel)


def parse_settings(kind: type[Kind], /, **values: object) -> Kind:
    """Make settings of the given kind from a caller's arguments, or raise `BadArgument` with every fault."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        lines = []
        for fault in error.errors():
            key, message = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "extra_forbidden" and len(fault["loc"]) == 1:
                message = f"unknown key. {suggest(key, kind.model_fields)}"
            lines.append(f"{key or kind.__name__}: {message}")
        raise BadArgument(*lines) from error


class _Checking(type(BaseModel)):  # type: ignore[misc]
    def __call__(cls, /, *unnamed: object, **values: object) -> Any:
        """Construct a section, and report a caller's slip as our error in place of pydantic's."""
        if unnamed:
            raise BadArgument(f"{cls.__name__} takes its settings by name: {', '.join(cls.model_fields)}.")
        section: Section = parse_settings(cls, **values)
        if unused := section.list_unused_keys():
            raise BadArgument(*(f"{key}: it has no effect on this {cls.__name__}" for key in unused))
        return section


class Section(BaseModel, **{"metaclass": _Checking}):  # in a form that hides it from mypy
    """A group of checked settings that cannot be changed, such as one section of a recipe."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    def list_unused_keys(self) -> list[str]:
        """List the keys that were changed, but that the other keys make pointless.

        A recipe may inherit them.
        """
        return []

    def list_changed_keys(self, *keys: str) -> list[str]:
        """List those of the `keys` whose values are not their defaults."""
        return [key for key in keys if getattr(self, key) != type(self).model_fields[key].default]

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, values: object) -> object:
        """Drop the keys whose value is null, so that they take their defaults."""
        if not isinstance(values, dict):
            return values
        return {
            key: value for key, value in values.items() if value is not None or key not in cls.model_fields
        }


Key = tuple[str, ...]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$")]  # these become file names
Auto = BeforeValidator(
    lambda value: None if str(value).strip().lower() == "auto" else value,
    json_schema_input_type=float | Literal["auto"],
)
