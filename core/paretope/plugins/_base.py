"""What all plugins share: their declarations, and parameters checked from their annotations."""

import dataclasses
import inspect
import json
from abc import ABC
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, ClassVar, get_type_hints

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from paretope.errors import InputError, unknown

CONTRACT = 1
"""This is the version of the contract that this paretope runs."""

ObsColumn = Annotated[str, Field(json_schema_extra={"refers_to": "obs"})]
"""A parameter of this type names a column of `obs`."""
ObsmKey = Annotated[str, Field(json_schema_extra={"refers_to": "obsm"})]
"""A parameter of this type names a matrix in `obsm`."""
ObspKey = Annotated[str, Field(json_schema_extra={"refers_to": "obsp"})]
"""A parameter of this type names a graph in `obsp`."""
Layer = Annotated[str, Field(json_schema_extra={"refers_to": "layers"})]
"""A parameter of this type names a layer."""


class Plugin(ABC):
    """A frozen dataclass whose annotated fields are its parameters."""

    kind: ClassVar[str]
    """The base class of each kind sets this, such as to `"optimizer"`."""
    contract: ClassVar[int]
    """The version of the contract that the plugin was written for. Each plugin states it."""
    supports: ClassVar[tuple[str, ...]] = ()
    """These are the plugin's capabilities. Each kind lists those that it knows."""
    requires: ClassVar[Mapping[str, str]] = {}
    """These are the modules that the plugin imports, each with the command that installs it."""
    doi: ClassVar[str] = ""
    """The report cites the paper with this DOI."""

    def __post_init__(self) -> None:
        for name, value in validate(type(self), vars(self)).items():
            object.__setattr__(self, name, value)

    @classmethod
    def summary(cls) -> str:
        """Return the first line of the docstring."""
        return (inspect.getdoc(cls) or "").partition("\n")[0]

    @classmethod
    def schema(cls) -> dict[str, Any]:
        """Return the JSON schema of the parameters, from which forms and help are built."""
        return _model(cls).model_json_schema(schema_generator=_LenientSchema)

    @classmethod
    def example_parameters(cls, adata: Any) -> dict[str, Any]:
        """Return parameters that suit `paretope.testing.planted()`, if the defaults do not."""
        return {}

    def parameters(self) -> dict[str, Any]:
        """Return the parameters as JSON values. A table or another object is only described."""
        values = {name: getattr(self, name) for name in _model(type(self)).model_fields}
        return dict(json.loads(json.dumps(values, default=_describe)))


def validate(cls: type[Plugin], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `given` parameters in their declared types, or raise an `InputError`."""
    model = _model(cls)
    for name in given.keys() - model.model_fields.keys():
        raise unknown(f"{cls.__name__} parameter", name, model.model_fields)
    plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in given.items()}
    try:
        checked = model.model_validate(plain)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        if first["type"] == "missing":
            hint = model.model_fields[name].description or ""
            raise InputError(
                f"{cls.__name__} needs the parameter {name!r}. {hint}".strip()
            ) from None
        rules = dict.fromkeys(e["msg"] for e in error.errors() if e["loc"][0] == name)
        raise InputError(
            f"{cls.__name__} parameter {name!r}: {' or '.join(rules)}; got {first['input']!r}."
        ) from None
    return {name: getattr(checked, name) for name in given}


@cache
def _model(cls: Any) -> type[BaseModel]:
    hints = get_type_hints(cls, include_extras=True)
    fields: dict[str, Any] = {
        field.name: (hints[field.name], field) for field in dataclasses.fields(cls)
    }
    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False, protected_namespaces=())
    return create_model(cls.__name__, __config__=config, **fields)


def _describe(value: Any) -> Any:
    if hasattr(value, "__fspath__"):
        return str(value)
    shape = " × ".join(map(str, getattr(value, "shape", ())))
    return f"<{type(value).__name__} {shape}>".replace(" >", ">")


class _LenientSchema(GenerateJsonSchema):
    """Describes a parameter that takes a Python object, such as a DataFrame, as an object."""

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {"type": "object"}
