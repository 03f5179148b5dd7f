"""Opening the files that users bring."""

from pathlib import Path
from typing import Any, Literal

from anndata import AnnData

from paretope._data.images import Image
from paretope._store.files import PathLike
from paretope._store.left_out import with_input
from paretope._store.origin import write_origin
from paretope._store.readers import choose, existing
from paretope.errors import InputError
from paretope.plugins import Contents, Context, Reader, create, find, load_offer
from paretope.plugins._base import validate
from paretope.plugins._registry import provenance, require
from paretope.toolkit.files import checked


def read(
    path: PathLike,
    *,
    reader: str | Reader | None = None,
    lazy: bool | Literal["auto"] = False,
    table: str | None = None,
    genes_in: Literal["rows", "columns"] | None = None,
    drop_missing: bool = False,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    **options: Any,
) -> AnnData:
    """Open h5ad, zarr, SpatialData, an instrument's output, a table, or a plugin's format.

    The options from `lazy` to `encoding` are ignored by a reader that does not have them.

    Args:
        path: A file, a folder, or the fsspec address of an AnnData zarr store.
        reader: A reader's name, or a configured reader. By default it is chosen from the path.
        lazy: Leave expression and other large matrices on disk, where the format allows. `auto`
            does so from 512 MB or 500,000 cells.
        table: The table of a SpatialData store, or the sheet of a workbook, if it has several.
        genes_in: Says that a table holds expression, and which way round.
        drop_missing: Leave out a table's rows that lack a value.
        decimal: A table's decimal mark, where its numbers do not tell.
        encoding: A table's text encoding, if it is not UTF-8.
        **options: The reader's other options. One that it does not have is refused.

    Returns:
        The cells. What the reader knew besides, such as where the images are, is recorded in
        `uns["paretope_origin"]`. The file is not changed.

    Example:
        >>> import paretope as pt
        >>> pt.simulate.counts(50, 60, 2).to_df().T.to_csv("counts.csv")
        >>> pt.read("counts.csv", genes_in="rows").shape
        (50, 60)
    """
    place: Any = existing(path)
    common: dict[str, Any] = {"lazy": lazy, "table": table, "genes_in": genes_in}
    common |= {"drop_missing": drop_missing, "decimal": decimal, "encoding": encoding}
    plugin = _configured(place, "cells", reader, options, common)
    with checked(place, plugin.opens):
        contents = plugin.read(place, Context.seeded())
    contents = contents if isinstance(contents, Contents) else Contents(contents)
    require(plugin, isinstance(contents.adata, AnnData), "read must return an AnnData or Contents")
    _record(contents, plugin, place)
    return with_input(contents.adata, place)


def read_image(
    path: PathLike, *, reader: str | Reader | None = None, **options: Any
) -> list[Image]:
    """Open an image lazily: an OME-Zarr store, or a plugin's format.

    Args:
        path: A file, a folder or an fsspec address.
        reader: A reader's name, or a configured reader. By default it is chosen from the path.
        **options: The reader's options.

    Returns:
        One colour picture, or an image for each channel. The file's scale and translation lead to
        the cells' coordinates. Of a volume or a time series, the middle plane is taken.

    Example:
        >>> import numpy, paretope as pt, zarr
        >>> pyramid = {"axes": ["y", "x"], "datasets": [{"path": "0"}]}
        >>> group = zarr.create_group("stain.zarr", attributes={"multiscales": [pyramid]})
        >>> group["0"] = numpy.ones((8, 6))
        >>> [(image.name, image.levels[0].shape) for image in pt.read_image("stain.zarr")]
        [('stain', (8, 6))]
    """
    place: Any = existing(path)
    plugin = _configured(place, "images", reader, options, {})
    with checked(place, plugin.opens):
        return plugin.images(place, None)


def _configured(
    place: Path | str,
    wanted: str,
    reader: str | Reader | None,
    options: dict[str, Any],
    common: dict[str, Any],
) -> Reader:
    """Return the reader with its `options`, and with those `common` ones that it has."""
    cls: Any = choose(place, wanted)[1] if reader is None else type(reader)
    if isinstance(reader, str):
        cls = load_offer(find(Reader.kind, reader))
    fields = getattr(cls, "__dataclass_fields__", ())
    options = {name: each for name, each in common.items() if each and name in fields} | options
    plugin = cls(**validate(cls, options)) if reader is None else create(Reader, reader, **options)
    for needed in (wanted, *["urls"] * isinstance(place, str)):
        if needed not in plugin.supports:
            raise InputError(f"The reader of {plugin.opens} does not read {needed}.")
    return plugin


def _record(contents: Contents, plugin: Reader, place: Path | str) -> None:
    facts = {name: each for name, each in vars(contents).items() if name != "adata" and each}
    if "diameter" in facts:
        facts["diameter"] = float(facts["diameter"])
    shows = (type(plugin).images, type(plugin).outlines) != (Reader.images, Reader.outlines)
    # An address may hold a password, which must not travel with the results.
    if shows and isinstance(place, Path):
        facts |= {"path": str(place.resolve()), "reader": provenance(plugin)}
    if facts:
        write_origin(contents.adata, **facts)
