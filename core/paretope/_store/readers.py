"""Choosing the reader of a path, and running it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from paretope._store.files import PathLike, backup_of, is_url
from paretope._store.stores import H5ad, Zarr
from paretope.errors import InputError, PluginError
from paretope.plugins import Offer, Reader, load_offer, offers
from paretope.toolkit.files import identify

_BUILT_IN = "paretope"


def find_reader(path: PathLike) -> str:
    """Name the reader that `read` would choose, without reading the file.

    Args:
        path: A file, a folder or an fsspec address.

    Returns:
        The reader's name, after its provider's. If there is none, an `InputError` lists the formats
        that the installed readers open.

    Example:
        >>> import paretope as pt
        >>> pt.write(pt.simulate.counts(50, 60, 2), "cells.h5ad")
        >>> pt.find_reader("cells.h5ad")
        'paretope:h5ad'
    """
    return choose(existing(path))[0]


def existing(path: PathLike) -> Path | str:
    """Return an address as it is, or a path that leads to something."""
    if is_url(path):
        return str(path)
    file = Path(path).expanduser()
    for each in (file, backup_of(file)) if file.name else (file,):
        if each.exists():
            return each
    raise InputError(f"{file} does not exist.")


def choose(path: Path | str, wanted: str = "cells") -> tuple[str, type[Reader]]:
    """Return the name and class of the reader that gives the `wanted` part of `path`.

    AnnData's formats come first, then the built-in readers, and then all others. So no package can
    take a format over, or slow it down. Within each rank, the longest matching pattern wins, and
    then the first name.
    """
    formats, faults = [], []
    for rank in _ranks():
        claims = {}
        for name, reader in rank.items():
            if isinstance(reader, PluginError):
                faults.append(str(reader))
            elif wanted in reader.supports:
                formats.append(reader.opens)
                try:
                    if (strength := _claim(reader, path)) is not None:
                        claims[name, reader] = strength
                except (Exception, SystemExit) as error:
                    faults.append(f"The reader {name!r} failed: {type(error).__name__}: {error}")
        if claims:
            return max(claims, key=claims.__getitem__)
    if isinstance(path, Path) and (cause := _unread(path)):
        raise InputError(cause)
    known = "; ".join(dict.fromkeys(formats))
    problem = (
        f"has an unknown format. The installed readers open {known}"
        if wanted == "cells"
        else f"is not {' or '.join(formats)}"
    )
    raise InputError(" ".join([f"{path} {problem}.", *faults]))


def _unread(path: Path) -> str | None:
    """Say what a file is that no reader opens, or the first such file in a folder."""
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        if file.is_file() and file.stat().st_size and (cause := identify(file)):
            inside = "" if file == path else f" Nor does any open {file.name} in it."
            return f"No reader opens {path}.{inside} {cause}."
    return None


def _ranks() -> Iterator[Mapping[str, Any]]:
    yield {f"{_BUILT_IN}:h5ad": H5ad, f"{_BUILT_IN}:zarr": Zarr}
    installed = offers(Reader.kind)
    for built_in in (True, False):
        yield {o.full_name: _loaded(o) for o in installed if (o.provider == _BUILT_IN) == built_in}


def _loaded(offer: Offer) -> Any:
    try:
        return load_offer(offer)
    except PluginError as error:
        return error


def _claim(reader: type[Reader], path: Path | str) -> int | None:
    """Return how many letters of a pattern `path` matches, or None if the reader declines it."""
    if isinstance(path, str):
        return 0 if "urls" in reader.supports else None
    if not reader.can_open(path):
        return None
    return max((len(each.replace("*", "")) for each in reader.matching_patterns(path)), default=0)
