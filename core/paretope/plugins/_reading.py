"""The contract of readers, which open the files that users bring."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import pandas as pd
from anndata import AnnData
from pydantic import Field

from paretope._data.images import Image, Outlines
from paretope.plugins._base import Plugin
from paretope.plugins._context import Context

LAZY_BYTES = 1 << 29
"""With `lazy="auto"`, matrices that are larger than this stay on disk."""

Lazy = Annotated[
    bool | Literal["auto"],
    Field(description="Large matrices stay on disk. With auto, they do so from 512 MB."),
]


@dataclass(frozen=True)
class Contents:
    """The cells in a file, with what the reader knows and their matrix does not tell."""

    adata: AnnData
    """The cells are its rows. Their positions, if they have any, are in `obsm["spatial"]`."""
    values: Literal["counts", "log", "scaled", "traits"] | None = None
    """This says what `X` holds. By default that is told from the numbers."""
    diameter: float | None = None
    """A cell or spot is this wide, in the units of the positions."""
    region_key: str | None = None
    """This `obs` column names each cell's region. No section spans two regions."""
    regions: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Each region may have JSON values, which `Reader.images` gets back, and its own `diameter`."""
    table: str | None = None
    """The cells are the AnnData zarr store `tables/<table>`, to which `save` adds the results."""


@dataclass(frozen=True)
class Region:
    """The cells whose pictures or outlines are asked for."""

    name: str
    """This is their value in the column `Contents.region_key`, and is empty without one."""
    facts: Mapping[str, Any]
    """This is what `Contents.regions` held under that name."""
    obs: pd.DataFrame
    """These are their annotations, in the order of the section's cells."""
    uns: Mapping[str, Any]
    """This is the `uns` of their AnnData."""


class Reader(Plugin):
    """Opens one format. Its fields are its options, which `paretope.read` takes as keywords.

    Its module is imported whenever a reader is looked for, so it should import heavy libraries
    inside its methods.

    Example:
        >>> from dataclasses import dataclass
        >>> import anndata, numpy, paretope as pt
        >>> @dataclass(frozen=True)
        ... class Grid(pt.plugins.Reader):
        ...     contract, opens, file_patterns = 1, "a grid of numbers", ("*.grid",)
        ...
        ...     def read(self, path, context):
        ...         return anndata.AnnData(numpy.loadtxt(path))
        >>> numpy.savetxt("cells.grid", numpy.eye(3))
        >>> pt.read("cells.grid", reader=Grid()).shape
        (3, 3)
    """

    kind = "reader"
    supports: ClassVar[tuple[str, ...]] = ("cells",)
    """With `cells` it defines `read`, and with `images` it opens pictures for `read_image`.

    With `urls`, its methods also take an fsspec address, as text. With `writing` it defines
    `write`, and with `objects` it defines `holds` and `opened`.
    """
    opens: ClassVar[str] = "its format"
    """Messages call the format this, as in "cannot be read as an h5ad file"."""
    file_patterns: ClassVar[tuple[str, ...]] = ()
    """It opens a file whose name matches one of these, such as `*.loom`, in any letter case."""
    folder_patterns: ClassVar[tuple[str, ...]] = ()
    """It opens a folder that holds a match for one of these, such as `spatial/*.json`."""

    @classmethod
    def matching_patterns(cls, path: Path) -> list[str]:
        """List the declared patterns that `path` matches."""
        if path.is_dir():
            return [each for each in cls.folder_patterns if any(path.glob(each))]
        return [each for each in cls.file_patterns if fnmatchcase(path.name.lower(), each.lower())]

    @classmethod
    def can_open(cls, path: Path) -> bool:
        """Say whether `path` is of this format, from its name or at most its first bytes.

        Args:
            path: A file or folder that exists.

        Returns:
            By default, whether it matches one of the declared patterns.
        """
        return bool(cls.matching_patterns(path))

    def read(self, path: Path, context: Context) -> AnnData | Contents:
        """Read the cells, and leave the file as it is.

        Args:
            path: The file or folder.
            context: Its `note` tells the user how the file was understood.

        Returns:
            The cells, or `Contents` if there is more to say of them. An error of any type is
            shown to the user with the file's name.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define read")

    def write(self, adata: AnnData, path: Path) -> None:
        """Write cells with their results, for `paretope.write` to a name that matches a pattern.

        Args:
            adata: The cells, whose matrices may be on disk.
            path: An empty file, which takes the place of the user's path once this has returned.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define write")

    @classmethod
    def holds(cls, container: object) -> bool:
        """Say whether an object with `obs_names` is this format in memory, which verbs may take."""
        return False

    def opened(self, container: Any) -> AbstractContextManager[AnnData]:
        """Lend such an object to a verb.

        Args:
            container: An object that `holds` has accepted.

        Returns:
            A context manager that gives the cells, and on leaving stores what has been added to
            them in the `container`.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define opened")

    def images(self, path: Path, region: Region | None) -> list[Image]:
        """Open pictures, once they are to be shown. That may be in a later process.

        Args:
            path: The file or folder that the cells were read from, or that `read_image` was given.
            region: The cells of one section. It is None for `read_image`.

        Returns:
            The pictures in the cells' coordinates. By default there are none.
        """
        return []

    def outlines(self, path: Path, region: Region) -> Callable[[], Outlines] | None:
        """Say how to read the cells' outlines, which is done once they are large enough to see.

        Args:
            path: The file or folder that the cells were read from.
            region: The cells of one section.

        Returns:
            A function that reads them, or None if there are none, as by default.
        """
        return None

    @classmethod
    def write_example(cls, adata: AnnData, folder: Path) -> Path | None:
        """Write cells in this format, for the conformance checks.

        Args:
            adata: Cells with sparse counts in `X`, and positions in `obsm["spatial"]`.
            folder: An empty folder to write in.

        Returns:
            The path to read. By default it is None, and the checks that need a file are skipped.
        """
        return None
