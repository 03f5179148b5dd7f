"""Finding, loading and running plugins. One that is broken affects only itself."""

import dataclasses
import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeVar

from paretope.errors import InputError, ParetopeError, PluginError, unknown
from paretope.plugins._base import CONTRACT, Plugin, validate
from paretope.plugins._hooks import GROUPS, Offer, hooks
from paretope.plugins._offers import Source, installed

if TYPE_CHECKING:
    import pandas as pd

Kind = TypeVar("Kind", bound=Plugin)

_registered: dict[tuple[str, str], Offer] = {}
_outcomes: dict[Offer, type[Plugin] | PluginError] = {}

hooks.register(Source(installed), "entry points")
hooks.register(Source(lambda kind: [o for o in _registered.values() if o.kind == kind]), "local")


def register(cls: type[Kind], name: str | None = None) -> type[Kind]:
    """Offer a plugin in this process, without packaging it. Its provider is `local`.

    Args:
        cls: The plugin's class.
        name: The name to ask for it by, which by default is the class's name in lower case.
            Registering a name again replaces the class, as a notebook needs.

    Returns:
        The class, so that this also serves as a decorator.

    Example:
        >>> from dataclasses import dataclass
        >>> @pt.plugins.register
        ... @dataclass(frozen=True)
        ... class First(pt.plugins.Initializer):
        ...     contract = 1
        ...
        ...     def initialize(self, cells, n_archetypes, context):
        ...         return np.arange(n_archetypes)
        >>> pt.plugins.find("initializer", "first").full_name
        'local:first'
        >>> pt.plugins.unregister(First)
    """
    if getattr(cls, "kind", None) not in GROUPS:
        raise PluginError(f"{cls!r} must subclass one of the kinds in paretope.plugins.")
    offer = Offer(cls.kind, name or cls.__name__.lower(), "local", "", lambda: cls)
    load_offer(offer)
    _registered[offer.kind, offer.name] = offer
    return cls


def unregister(cls: type[Plugin]) -> None:
    """Withdraw a class that was given to `register`, under all of its names.

    Args:
        cls: The plugin's class.

    Example:
        >>> uniform = pt.plugins.load_offer(pt.plugins.find("coreset", "uniform"))
        >>> pt.plugins.unregister(pt.plugins.register(uniform, "mine"))
        >>> "mine" in pt.plugins.names("coreset")
        False
    """
    for key in [key for key, offer in _registered.items() if offer.load() is cls]:
        del _registered[key]


def offers(kind: str | None = None) -> list[Offer]:
    """List the installed and registered plugins, without importing any.

    Args:
        kind: List only this kind, such as `"optimizer"`.

    Returns:
        An `Offer` for each plugin. Those of one kind are sorted by name.

    Example:
        >>> "paretope:simplex" in [offer.full_name for offer in pt.plugins.offers("mapper")]
        True
    """
    if kind is None:
        return [offer for each in GROUPS for offer in offers(each)]
    if kind not in GROUPS:
        raise unknown("kind of plugin", kind, GROUPS)
    answers = getattr(hooks.hook, f"paretope_{GROUPS[kind]}")()
    return sorted((o for answer in answers for o in answer), key=lambda o: (o.name, o.provider))


def names(kind: str) -> list[str]:
    """List the names by which to ask for the plugins of one kind.

    Args:
        kind: The kind, such as `"optimizer"`.

    Returns:
        The sorted names. Where two packages share a name, each has its provider in front.

    Example:
        >>> "simplex" in pt.plugins.names("mapper")
        True
    """
    known = offers(kind)
    plain = [offer.name for offer in known]
    return [offer.name if plain.count(offer.name) == 1 else offer.full_name for offer in known]


def shortest(kind: str, name: str) -> str:
    """Return a plugin's name as `names` lists it.

    Args:
        kind: The plugin's kind.
        name: Its name, with or without its provider.

    Returns:
        The name without its provider, unless another package offers the same name.

    Example:
        >>> pt.plugins.shortest("mapper", "paretope:simplex")
        'simplex'
    """
    offer = find(kind, name)
    return offer.name if offer.name in names(kind) else offer.full_name


def available(kind: str | None = None, *, check: bool = False) -> "pd.DataFrame":
    """List the plugins, and say whether each can run.

    Args:
        kind: List only this kind, such as `"optimizer"`.
        check: Import every plugin, so that each one's status is known.

    Returns:
        Each plugin's `kind`, `name`, `provider` and `status`. The status is `ok`, the reason that
        the plugin cannot run, or `unchecked` for one that has not been imported yet.

    Example:
        >>> pt.plugins.available("mapper", check=True).set_index("name").loc["simplex", "status"]
        'ok'
    """
    import pandas as pd

    rows = []
    for offer in offers(kind):
        outcome = _outcome(offer) if check else _outcomes.get(offer, "unchecked")
        status = "ok" if isinstance(outcome, type) else str(outcome)
        rows.append((offer.kind, offer.name, offer.provider, status))
    return pd.DataFrame(rows, columns=["kind", "name", "provider", "status"])


def find(kind: str, name: str) -> Offer:
    """Look a plugin up, without importing it.

    Args:
        kind: The plugin's kind.
        name: Its name, or `provider:name`.

    Returns:
        Its `Offer`. An unknown or ambiguous name raises an `InputError` that lists the choices.

    Example:
        >>> pt.plugins.find("mapper", "simplex").provider
        'paretope'
    """
    known = offers(kind)
    matches = [offer for offer in known if name in (offer.name, offer.full_name)]
    if not matches:
        raise unknown(kind, name, dict.fromkeys(offer.name for offer in known))
    if len(matches) > 1:
        choices = " or ".join(repr(offer.full_name) for offer in matches)
        raise InputError(f"Several packages provide the {kind} {name!r}. Ask for {choices}.")
    return matches[0]


def load_offer(offer: Offer) -> type[Plugin]:
    """Import a plugin's class, or raise a `PluginError` that says why it cannot run.

    Args:
        offer: What `find` or `offers` returned.

    Returns:
        The class.

    Example:
        >>> pt.plugins.load_offer(pt.plugins.find("mapper", "simplex")).returns
        'usages'
    """
    outcome = _outcome(offer)
    if isinstance(outcome, PluginError):
        raise outcome
    return outcome


def create(kind: type[Kind], plugin: "str | Kind", /, **parameters: Any) -> Kind:
    """Configure a plugin.

    Args:
        kind: The base class of its kind, such as `Optimizer`.
        plugin: Its name, or an instance whose parameters are to be changed in a copy.
        **parameters: Its parameters. A wrong one raises an `InputError`.

    Returns:
        An instance, which every verb takes in place of a name.

    Example:
        >>> pt.plugins.create(pt.plugins.Coreset, "uniform", size=500).size
        500
    """
    if isinstance(plugin, str):
        cls: Any = load_offer(find(kind.kind, plugin))
        return cls(**validate(cls, parameters))
    if not isinstance(plugin, kind):
        raise InputError(f"The {kind.kind} must be a name or a {kind.__name__}; got {plugin!r}.")
    if problem := _problem(type(plugin), kind.kind):
        raise PluginError(f"The {kind.kind} {type(plugin).__name__!r} {problem}")
    instance: Any = plugin
    changes = validate(type(plugin), {**vars(plugin), **parameters})
    return dataclasses.replace(instance, **changes) if parameters else plugin


def provenance(plugin: Plugin) -> dict[str, Any]:
    """Return what is stored about a plugin that made a result."""
    cls = type(plugin)
    known = offers(plugin.kind)
    # An instance may come from a direct import, so its entry point may not be loaded yet.
    for offer in known:
        if offer.target == f"{cls.__module__}:{cls.__qualname__}" or _outcomes.get(offer) is cls:
            name, provider, version = offer.name, offer.provider, offer.version
            break
    else:
        name, provider, version = cls.__name__.lower(), "local", ""
    return {
        "name": name,
        "provider": provider,
        "version": version,
        "summary": cls.summary(),
        "doi": cls.doi,
        "parameters": plugin.parameters(),
    }


def recreate(kind: type[Kind], made_by: Mapping[str, Any]) -> Kind:
    """Return the plugin that a stored `provenance` describes."""
    return create(kind, f"{made_by['provider']}:{made_by['name']}", **made_by["parameters"])


@contextmanager
def blame(plugin: Plugin) -> Iterator[None]:
    """Turn an unexpected error into a `PluginError` that names `plugin`."""
    try:
        yield
    except ParetopeError:
        raise
    except Exception as error:
        name = provenance(plugin)["name"]
        message = f"The {plugin.kind} {name!r} failed: {type(error).__name__}: {error}"
        raise PluginError(message) from error


def require(plugin: Plugin, holds: object, rule: str) -> None:
    """Raise a `PluginError` unless what `plugin` returned keeps the `rule`."""
    if not holds:
        name = provenance(plugin)["name"]
        raise PluginError(f"The {plugin.kind} {name!r} broke its contract: {rule}.")


def _outcome(offer: Offer) -> type[Plugin] | PluginError:
    if offer not in _outcomes:
        try:
            cls = offer.load()
            problem = _problem(cls, offer.kind)
        except ModuleNotFoundError as error:
            package = (error.name or offer.provider).partition(".")[0]
            problem = f"cannot be imported: {error}. Try: pip install {package}"
        except (Exception, SystemExit) as error:
            problem = f"cannot be imported: {type(error).__name__}: {error}"
        subject = f"The {offer.kind} {offer.name!r} from {offer.provider}"
        _outcomes[offer] = PluginError(f"{subject} {problem}") if problem else cls
    return _outcomes[offer]


def _problem(cls: Any, kind: str) -> str | None:
    if not (isinstance(cls, type) and issubclass(cls, Plugin) and cls.kind == kind):
        return f"is not a subclass of paretope.plugins.{kind.capitalize()}."
    if not getattr(vars(cls).get("__dataclass_params__"), "frozen", False):
        return "must be decorated with @dataclass(frozen=True)."
    if inspect.isabstract(cls):
        return f"lacks the method {', '.join(cls.__abstractmethods__)}."
    if (declared := getattr(cls, "contract", None)) != CONTRACT:
        return f"declares contract = {declared}, and this paretope runs contract = {CONTRACT}."
    for module, command in cls.requires.items():
        if find_spec(module) is None:
            return f"needs {module}. Install it with: {command}"
    return None
