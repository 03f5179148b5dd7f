"""A plugin's parameters as fields, for the Jupyter and Qt forms and for the command line."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import paretope as pt
from paretope import plugins
from paretope.errors import InputError, PluginError

if TYPE_CHECKING:
    from anndata import AnnData

_UNSET = object()


@dataclass(frozen=True)
class Field:
    """One parameter. Numbers are typed as text, which keeps 1e-9 and None as they are."""

    name: str
    description: str = ""
    default: Any = _UNSET
    types: tuple[str, ...] = ("string",)
    """JSON's names of the types that a value, or each item of a list, may have."""
    choices: tuple[Any, ...] | None = None
    many: bool = False

    @classmethod
    def of(cls, name: str, schema: Mapping[str, Any], adata: "AnnData | None" = None) -> "Field":
        """Read one property of a plugin's JSON schema. `adata` gives the columns to choose from."""
        own = schema["properties"][name]
        options = _options(own, schema)
        lists = [each for each in options if each.get("type") == "array"]
        items = [
            part for each in lists for part in (each.get("items", {}), *each.get("prefixItems", ()))
        ]
        options += [option for item in items for option in _options(item, schema)]
        types = tuple(dict.fromkeys(each["type"] for each in options if "type" in each))
        default, choices = own.get("default", _UNSET), list[Any]()
        for each in options:
            if each.get("type") == "null":
                choices.append(None)
            elif "enum" in each or "const" in each:
                choices += each.get("enum", [each.get("const")])
            elif adata is not None and (part := each.get("refers_to", own.get("refers_to"))):
                choices += _names_in(adata, part) or [None]
            elif each.get("type") not in ("array", "object") and each:
                return cls(name, own.get("description", ""), default, types, None, bool(lists))
        if not lists:
            choices.insert(0, None if default is _UNSET else default)
        unique = tuple(each for each in dict.fromkeys(choices) if each is not None or not lists)
        return cls(name, own.get("description", ""), default, types, unique, bool(lists))

    @property
    def control(self) -> Literal["check", "choice", "choices", "text"]:
        """The kind of widget that suits it."""
        if self.choices is not None:
            return "choices" if self.many else "choice"
        return "check" if self.types == ("boolean",) and self.default is not _UNSET else "text"

    @property
    def initial(self) -> Any:
        """What its widget holds at first."""
        return self.holding(None if self.default is _UNSET else self.default)

    def holding(self, value: Any) -> Any:
        """Return what its widget holds for a value."""
        if self.control == "choices":
            return tuple(each for each in value or () if each in (self.choices or ()))
        if self.control != "text":
            return value
        listed = isinstance(value, list | tuple)
        return "" if value is None else ", ".join(map(str, value)) if listed else str(value)

    def showing(self, values: Mapping[str, Any]) -> Any:
        """Return what its widget holds for some parameters, which need not include this one."""
        return self.kept(self.holding(values[self.name])) if self.name in values else self.initial

    @property
    def kinds(self) -> list[str]:
        """Its choices, or else the types that it takes."""
        words = (
            [*self.types]
            if self.choices is None
            else ["null" if c is None else str(c) for c in self.choices]
        )
        return [word.replace("null", "none") for word in dict.fromkeys(words) if word != "object"]

    @property
    def options(self) -> list[tuple[str, Any]]:
        """The label and value of each choice."""
        return [("" if each is None else str(each), each) for each in self.choices or ()]

    @property
    def label(self) -> str:
        """Its name for a reader."""
        return self.name.replace("_", " ")

    def continues(self, other: "Field") -> bool:
        """Say whether both are one parameter, for which the data may offer other choices."""
        return self.control == other.control and self == replace(other, choices=self.choices)

    def kept(self, held: Any) -> Any:
        """Return what its widget held, less any choice that is no longer offered."""
        if self.choices is None:
            return held
        if self.many:
            return tuple(each for each in held if each in self.choices)
        return held if held in self.choices else self.initial

    def parse(self, text: str) -> Any:
        """Return typed text as None, a number or a list. The plugin refuses what does not suit."""
        if "null" in self.types and text.strip().lower() in ("", "none"):
            return None
        items = [each.strip() for each in text.split(",") if each.strip()]
        return list(map(self._item, items)) if self.many else self._item(text)

    def _item(self, text: str) -> Any:
        for name, convert in (("integer", int), ("number", float)):
            with suppress(ValueError):
                if name in self.types and "string" not in self.types and abs(convert(text)) < 1e300:
                    return convert(text)
        return text


def changed(fields: list[Field], held: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters whose widgets no longer hold what they did at first."""
    values = {}
    for each in fields:
        value: Any = tuple(held[each.name]) if each.control == "choices" else held[each.name]
        if value != each.initial:
            typed = each.control == "text"
            values[each.name] = each.parse(value) if typed else list(value) if each.many else value
    return values


@dataclass(frozen=True)
class PluginChoice:
    """A plugin to offer in a form, or the reason that it cannot run."""

    name: str
    summary: str
    fields: list[Field] = field(default_factory=list)
    problem: str | None = None

    def parameters(self, held: Mapping[str, Any]) -> dict[str, Any]:
        """Return the changed parameters."""
        if self.problem is not None:
            raise InputError(self.problem)
        return changed(self.fields, held)


def plugin_names(kind: str, first: str | None = None) -> list[str]:
    """List one kind's plugins as a menu names them, `first` at the top."""
    first = first and plugins.shortest(kind, first)
    return sorted(plugins.names(kind), key=lambda name: name != first)


def plugin_choice(kind: str, name: str, adata: "AnnData | None") -> PluginChoice:
    """Load a plugin, and describe its form."""
    try:
        cls = plugins.load_offer(plugins.find(kind, name))
    except PluginError as error:
        return PluginChoice(name, str(error), problem=str(error))
    schema = cls.schema()
    return PluginChoice(
        name, cls.summary(), [Field.of(n, schema, adata) for n in schema["properties"]]
    )


def _names_in(adata: "AnnData | None", part: str) -> list[str]:
    """List what a menu may offer of `obs`, `obsm`, `obsp` or `layers`: all but paretope's own."""
    if adata is None:
        return []
    keys = pt.get_columns(adata) if part == "obs" else getattr(adata, part)
    keys = [*keys, "raw.X"] if part == "layers" and adata.raw is not None else keys
    ours = ("paretope_", *(pt.get_keys(adata) if part == "obsm" else ()))
    # anndata can list `X` as a layer with no name.
    return [str(key) for key in keys if key and not str(key).startswith(ours)]


def _options(part: Mapping[str, Any], schema: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """List the alternatives of a part of the schema, with references resolved."""
    if "$ref" in part:
        return _options(schema["$defs"][part["$ref"].rpartition("/")[2]], schema)
    if "anyOf" in part:
        return [option for each in part["anyOf"] for option in _options(each, schema)]
    return [part]


# The verbs' own options, which are no plugin's parameters.
K = Field(
    "n_archetypes",
    "This many archetypes are fitted. Leave it empty to have the number chosen.",
    None,
    ("integer", "null"),
)
_SEED = Field("random_state", "This number seeds every random choice.", 0, ("integer", "null"))


def preprocess_fields(adata: "AnnData | None") -> list[Field]:
    """Return the options that `preprocess` has for every embedder."""
    kinds = (None, "counts", "log", "scaled", "traits")
    holds = "Say what the matrix holds. By default its values tell."
    matrix = "Read this layer, X or raw.X. By default the one nearest to counts is read."
    features = "Analyse these features, such as antibodies, or all. By default the genes are."
    rows = "Also fit empty droplets, spots beside the tissue and an instrument's background."
    return [
        Field("layer", matrix, None, choices=_matrices(adata)),
        Field("values", holds, None, choices=kinds),
        Field("feature_types", features, None, ("string", "null"), many=True),
        Field("all_rows", rows, False, ("boolean",)),
        _SEED,
    ]


def fit_fields(adata: "AnnData") -> list[Field]:
    """Return the options of `fit`, with the data's embeddings and layers to choose from."""
    embedding = "Fit this embedding. By default the preprocessing's is fitted."
    dimensions = "Fit this many dimensions. By default the embedder chooses them."
    counts = "An optimizer that needs counts reads this layer."
    weightings = (None, "huber", "bisquare")
    return [
        _data_field("use_rep", embedding, adata, "obsm"),
        Field("n_dims", dimensions, None, K.types),
        Field("delta", "Let archetypes reach beyond the cells by this share.", 0.0, ("number",)),
        Field("robust", "Lower the weight of outliers by this rule.", None, choices=weightings),
        Field("n_restarts", "Keep the best of this many starts.", 1, ("integer",)),
        Field("layer", counts, None, choices=_matrices(adata)),
        _SEED,
    ]


def _matrices(adata: "AnnData | None") -> tuple[str | None, ...]:
    """List what `layer=` may name. `X` is a choice only where there are others."""
    others = _names_in(adata, "layers")
    with_x = adata is not None and adata.X is not None and bool(others)
    return None, *dict.fromkeys(others + ["X"] * with_x)


def _data_field(name: str, description: str, adata: "AnnData | None", part: str) -> Field:
    """Return an optional choice among the names in one part of the data."""
    return Field(name, description, None, choices=(None, *_names_in(adata, part)))
