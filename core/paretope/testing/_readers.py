"""The checks of a reader. They run on the file that its `write_example` writes."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import SkipTest

import numpy as np
from anndata import AnnData
from scipy import sparse

import paretope as pt
from paretope.errors import InputError, ParetopeError
from paretope.plugins import Reader
from paretope.testing._cases import K, planted, quietly
from paretope.testing._probes import expect

_FOREIGN = {"letter.pdf": b"%PDF-1.7\n", "LICENSE": b"Permission\n", "photos/a.gif": b"GIF89a"}


def reader_checks(reader: Reader) -> list[Callable[[Any], None]]:
    """List the checks that apply to a reader."""
    of_cells = [refuses_truncated_file, reaches_a_report] if "cells" in reader.supports else []
    return [valid_output, deterministic, leaves_inputs_untouched, declines_foreign_files, *of_cells]


def valid_output(reader: Reader) -> None:
    """The reader claims its example, and returns the cells and counts that were written."""
    expect(reader.opens != Reader.opens, "it does not name its format; set opens")
    type(reader).schema()
    reader.parameters()
    with _example(reader) as path:
        expect(reader.can_open(path), f"can_open declines its own example, {path.name}")
        found, written = _contents(reader, path), _cells().X.toarray()
    if "cells" in reader.supports:
        expect(len(found["cells"]) == len(written), f"it does not find the {len(written)} cells")
        expect(
            not len(found["genes"]) or np.array_equal(found["X"], written),
            "X differs from the counts that were written",
        )
    else:
        expect(found, "it finds no image in its own example")


def deterministic(reader: Reader) -> None:
    """One file gives one result."""
    with _example(reader) as path:
        first, second = _contents(reader, path), _contents(reader, path)
    differing = [name for name in first | second if not _equal(first.get(name), second.get(name))]
    expect(not differing, f"two readings of one file differ in {', '.join(differing)}")


def leaves_inputs_untouched(reader: Reader) -> None:
    """Reading changes no file, and leaves none beside the input."""
    with _example(reader) as path:
        before = _files(path.parent)
        _contents(reader, path)
        expect(_files(path.parent) == before, "it changed, added or removed a file")


def declines_foreign_files(reader: Reader) -> None:
    """The reader does not claim files and folders that have nothing to do with it."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("empty", "photos"):
            Path(folder, name).mkdir()
        for name, content in _FOREIGN.items():
            Path(folder, name).write_bytes(content)
        claimed = sorted(path.name for path in Path(folder).iterdir() if reader.can_open(path))
    expect(not claimed, f"can_open claims {', '.join(claimed)}")


def refuses_truncated_file(reader: Reader) -> None:
    """A file that breaks off in the middle gives an error that names it."""
    with _example(reader) as path:
        file, content = max(_files(path.parent).items(), key=lambda each: len(each[1]))
        # Text that ends with a whole line cannot be told from a smaller file.
        start = content.rfind(b"\n", 0, len(content) // 2)
        file.write_bytes(content[: (start + content.find(b"\n", start + 1)) // 2 or 1])
        try:
            _contents(reader, path)
        except InputError as error:
            expect(path.name in str(error), f"the error does not name the file: {error}")
        else:
            expect(False, f"it reads half of {file.name} without an error")


def reaches_a_report(reader: Reader) -> None:
    """What the reader returns can be fitted, stored and shown in a report."""
    with _example(reader) as path:
        adata = pt.read(path, reader=reader)
        if adata.n_vars:
            pt.preprocess(adata, n_dims=5)
        pt.fit(adata, K)
        pt.write(adata, stored := path.with_name("result.h5ad"))
        pt.widgets.report(pt.read(stored), report := path.with_name("report.html"), strict=True)
        expect(pt.get_fit(adata).names[0] in report.read_text("utf-8"), "the report has no fit")


def _cells() -> AnnData:
    adata = planted()
    obs, var, positions = adata.obs[[]], adata.var[[]], 50 * (1 + adata.obsm["spatial"])
    return AnnData(sparse.csr_matrix(adata.X), obs, var, obsm={"spatial": positions})


@contextmanager
def _example(reader: Reader) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, quietly():
        (folder := Path(scratch, "example")).mkdir()
        try:
            if (path := reader.write_example(_cells(), folder)) is None:
                raise SkipTest("it has no write_example")
            yield path
        except ParetopeError as error:
            if type(error) is ParetopeError:  # `import_extra` lacks a package
                raise SkipTest(str(error)) from error
            raise


def _contents(reader: Reader, path: Path) -> dict[str, Any]:
    """Return all that the reader finds, as arrays."""
    found: dict[str, Any] = {}
    images = pt.read_image(path, reader=reader) if "images" in reader.supports else []
    if "cells" in reader.supports:
        adata = pt.read(path, reader=reader)
        found = {"cells": adata.obs_names, "genes": adata.var_names, **adata.obsm, **adata.obs}
        found["X"] = adata.X.toarray() if sparse.issparse(adata.X) else adata.X
        for section in pt.get_sections(adata) if pt.has_tissue(adata) else ():
            images += section.images
    for image in images:
        expect(np.shape(image.affine) == (3, 3), f"the affine of {image.name} is not 3 × 3")
        found[f"the image {image.name}"] = np.asarray(image.levels[0])
    return found


def _equal(first: Any, second: Any) -> bool:
    return np.array_equal(np.asarray(first).astype(str), np.asarray(second).astype(str))


def _files(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}
