"""Other libraries' objects and files, which readers turn into an AnnData and back."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from anndata import AnnData

from paretope._store.entries import load_annotations
from paretope.errors import PluginError
from paretope.plugins import Reader, load_offer, offers

Verb = TypeVar("Verb", bound=Callable[..., Any])


def as_anndata(container: Any) -> AnnData:
    """Return the cells of another library's object, such as a MuData, as one AnnData.

    The verbs do this on each call. Doing it once is faster, and the plots and panels need it.

    Args:
        container: An object that an installed reader knows, or an AnnData.

    Returns:
        The cells with their results. Results that are added later do not reach the `container`.

    Example:
        >>> import mudata, paretope as pt
        >>> rna = pt.simulate.counts(50, 60, 2)
        >>> pt.as_anndata(mudata.MuData({"rna": rna})).shape
        (50, 60)
    """
    with _opened(container) as adata:
        load_annotations(adata)
        return adata


def takes_containers(verb: Verb) -> Verb:
    """Let a function of AnnData take the objects that readers know, and store its results there."""

    @wraps(verb)
    def call(*arguments: Any, **keywords: Any) -> Any:
        with ExitStack() as stack:
            inner: Any = [stack.enter_context(_opened(each)) for each in arguments]
            named: Any = {n: stack.enter_context(_opened(each)) for n, each in keywords.items()}
            return verb(*inner, **named)

    return cast(Verb, call)


def writer_of(path: Path) -> Reader | None:
    """Return the reader that writes files of this name, unless it is one of AnnData's own."""
    if path.suffix in ("", ".h5ad", ".zarr") or path.is_dir():
        return None
    return next((each() for each in _readers("writing") if each.matching_patterns(path)), None)


def _opened(value: Any) -> AbstractContextManager[Any]:
    if not isinstance(value, AnnData) and hasattr(value, "obs_names"):
        for reader in _readers("objects"):
            if reader.holds(value):
                return reader().opened(value)
    return nullcontext(value)


def _readers(ability: str) -> Iterator[Any]:
    for offer in offers(Reader.kind):
        with suppress(PluginError):  # a broken reader of another format is no reason to stop
            if ability in (reader := load_offer(offer)).supports:
                yield reader
