"""What the vendors' readers share: choosing each sample's files, and joining the samples."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

import anndata as ad
import numpy as np
import pandas as pd
from anndata import AnnData
from pydantic import Field

from paretope.errors import InputError, unknown
from paretope.plugins import Contents, Context, Reader, Region
from paretope.toolkit.quiet import quietly
from paretope_plugins.readers.vendors.layout import beside, find_samples, required

_MAX_LISTED = 8
_MIN_SHARED = 0.5  # of each sample's features; with fewer, the files are of different assays


@dataclass(frozen=True)
class Vendor(Reader):
    """A reader of one sample's output, or of a folder of several."""

    mark: ClassVar[str]
    """The vendor is known by a file like this. Of two readers, the longer mark wins."""
    positions: ClassVar[str | None] = None
    """The name of the table that places the cells matches this, if there is such a table."""
    counts: ClassVar[str]
    """The name of a file of counts matches this, unless `holds_counts` knows another way."""

    sample: Annotated[
        str | None, Field(description="Only this sample is read, of a folder that holds several.")
    ] = None

    @classmethod
    def holds_counts(cls, file: Path) -> bool:
        """Say whether this is a file of counts from this vendor."""
        return bool(re.search(cls.counts, file.name))

    def read_sample(self, files: list[Path], context: Context) -> Contents:
        """Read the `best` files of one sample."""
        raise NotImplementedError

    def best(self, files: list[Path]) -> list[Path]:
        """Choose among one sample's files of counts."""
        return files[:1]

    def cells_of(self, counts: Path) -> Path:
        """Return the file that lists the cells of a file of counts."""
        return required(counts, self.positions, self.mark) if self.positions else counts

    @classmethod
    def matching_patterns(cls, path: Path) -> list[str]:
        """List the mark, unless `path` is a lone file of counts that another reader may open."""
        found = cls.samples(path) if path.is_dir() else cls.holds_counts(path)
        lone = found and cls.positions and path.is_file() and not beside(path, cls.positions)
        return [cls.mark] if found and not lone else []

    @classmethod
    def samples(cls, path: Path) -> dict[str, list[Path]]:
        """Return all the files of counts that each sample has."""
        return find_samples(path, cls.holds_counts) if path.is_dir() else {"": [path]}

    def chosen(self, path: Path) -> dict[str, list[Path]]:
        """Return the files to read for each sample."""
        if not (samples := self.samples(path)):
            raise InputError(f"{path} is not {self.opens}: no counts were found in it.")
        if self.sample is not None and self.sample not in samples:
            raise unknown("sample", self.sample, filter(None, samples))
        samples = {n: self.best(files) for n, files in samples.items() if self.sample in (None, n)}
        owners: dict[Path, Path] = {}
        for counts, *_ in samples.values():
            if (other := owners.setdefault(cells := self.cells_of(counts), counts)) != counts:
                raise InputError(
                    f"{cells} would serve both {other.name} and {counts.name}. Pass the path of "
                    "the one that it belongs to, or give each sample a folder of its own."
                )
        return samples

    def boundaries(self, path: Path, region: Region, pattern: str) -> tuple[Path, pd.Index] | None:
        """Return the file like `pattern` of a section's sample, and the cells' names in it."""
        try:
            samples, names = self.chosen(path), region.obs.index
        except InputError:  # results outlive their input
            return None
        files = samples.get(region.name) if len(samples) > 1 else next(iter(samples.values()))
        names = names.str.removesuffix(f"-{region.name}") if region.name else names
        file = files and beside(files[0], pattern)
        return (file, names) if file and names.is_unique else None

    def read(self, path: Path, context: Context) -> Contents:
        """Return the cells. Those of several samples get the column `sample`."""
        samples = self.chosen(path)
        if path.is_dir():
            read = [str(file.relative_to(path)) for files in samples.values() for file in files]
            context.note(f"Reading {_listing(read)}.")
        parts = {name: self.read_sample(files, context) for name, files in samples.items()}
        return _joined(parts, context) if len(parts) > 1 else parts.popitem()[1]


def annotate(adata: AnnData, cells: pd.DataFrame, x: str, y: str, context: Context) -> None:
    """Give the rows their annotations and positions from a table that is indexed by cell."""
    cells = cells.set_axis(pd.Index(cells.index.astype(str).to_numpy(object)))
    if (n_absent := (~adata.obs_names.isin(cells.index)).sum()) == adata.n_obs:
        raise InputError(
            f"The counts and the positions are of different cells, such as {adata.obs_names[0]!r} "
            f"and {cells.index[0]!r}. Take both files from the same run, or pass reader='10x' "
            "to do without positions."
        )
    if n_absent:
        context.note(f"{n_absent:,} of {adata.n_obs:,} rows of the counts have no position.")
    cells = cells.reindex(adata.obs_names)
    adata.obsm["spatial"] = np.column_stack([cells.pop(x), cells.pop(y)])
    adata.obs = cells


def feature_ids(adata: AnnData) -> pd.Index:
    """Return a name for each feature that no other has, to match those of two files."""
    ids = pd.Index(adata.var.get("gene_ids", adata.var_names).to_numpy(object))
    with quietly():
        return ad.utils.make_index_unique(ids)


def _joined(parts: Mapping[str, Contents], context: Context) -> Contents:
    samples = {name: part.adata for name, part in parts.items()}
    ids = {name: feature_ids(adata) for name, adata in samples.items()}
    first = next(iter(samples))
    shared = ids[first]
    for name, each in ids.items():
        shared = shared[shared.isin(each)]
        if len(shared) < _MIN_SHARED * max(len(each), len(ids[first])):
            raise InputError(
                f"The samples {first!r} and {name!r} have different features, so they are not "
                f"joined. Pass the path of one's counts, or sample= with one of {_listing(ids)}."
            )
    if (most := max(map(len, ids.values()))) > len(shared):
        context.note(f"Kept the {len(shared):,} features that all samples have, of up to {most:,}.")
    var = samples[first].var.iloc[ids[first].get_indexer(shared)]
    libraries = {}
    for name, adata in samples.items():
        adata.var_names = ids[name]
        for library in adata.uns.get("spatial", {}).values():
            libraries[name] = library
    column = "library" if any("sample" in each.obs for each in samples.values()) else "sample"
    with quietly():  # of repeated gene names, which are merged later
        matched = {n: a if ids[n].equals(shared) else a[:, shared] for n, a in samples.items()}
        joined = ad.concat(matched, join="outer", label=column, index_unique="-")
        joined.var = var
    if libraries:
        joined.uns["spatial"] = libraries
    context.note(f"Joined {len(samples)} samples, which obs[{column!r}] names.")
    sizes = [part.diameter for part in parts.values() if part.diameter]
    return Contents(
        joined,
        diameter=float(np.median(sizes)) if sizes else None,
        region_key=column if "spatial" in joined.obsm else None,
    )


def _listing(names: Any) -> str:
    more = f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(list(names)[:_MAX_LISTED]) + more
