"""Settings as frozen, checked objects. The same ones serve Python and a recipe's sections."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from htkwrap.core.errors import BadArgument, suggestion


def lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


AnyCase = BeforeValidator(lower_case)
OneOrMore = BeforeValidator(_listed)


Kind = TypeVar("Kind", bound=BaseModel)


def checked(kind: type[Kind], /, **values: object) -> Kind:
    """Settings from a caller's arguments."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        lines = []
        for each in error.errors():
            key, message = ".".join(map(str, each["loc"])), each["msg"].removeprefix("Value error, ")
            if each["type"] == "extra_forbidden" and len(each["loc"]) == 1:
                message = f"unknown key. {suggestion(key, kind.model_fields)}"
            lines.append(f"{key or kind.__name__}: {message}")
        raise BadArgument(*lines) from error


class _Checking(type(BaseModel)):  # type: ignore[misc]
    def __call__(cls, /, *unnamed: object, **values: object) -> Any:
        """A caller's slip is our error, and not pydantic's."""
        if unnamed:
            raise BadArgument(f"{cls.__name__} takes its settings by name: {', '.join(cls.model_fields)}.")
        section: Section = checked(cls, **values)
        if unused := section.unused():
            raise BadArgument(*(f"{key}: it has no effect on this {cls.__name__}" for key in unused))
        return section


class Section(BaseModel, **{"metaclass": _Checking}):  # in a form that hides it from mypy
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    def unused(self) -> list[str]:
        """Keys that were changed, but that the others make pointless. Recipes may inherit such keys."""
        return []

    def changed(self, *keys: str) -> list[str]:
        return [key for key in keys if getattr(self, key) != type(self).model_fields[key].default]

    @model_validator(mode="before")
    @classmethod
    def _null_is_the_default(cls, values: object) -> object:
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
