"""Whether an AnnData still holds the matrix that a result was made from.

A result keeps a fingerprint of each cell's values, which follows the cell through subsetting and
reordering. What a pass over a matrix found is remembered, so that asking again costs no pass.
"""

import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique
from scipy import sparse

from paretope._data.decoding import Decoding
from paretope._data.held import held, require_unchanged, stamp
from paretope._data.matrix import Matrix
from paretope._data.reading import Reading, Values
from paretope._data.scratch import release
from paretope._data.source import Source
from paretope._data.survey import GENE, HASH, MEAN, VALUE, Survey
from paretope._store.entries import digest, read_entry, read_record, salt
from paretope._store.origin import RAW, read_origin, require_found, stored_matrix
from paretope._types import Array
from paretope.errors import InputError, unknown
from paretope.toolkit.jit import kernel

Result = TypeVar("Result")

GENE_ID = "paretope_gene_id"  # var: follows a gene when genes are renamed, dropped or reordered

_MAX_GLANCED = 1 << 21  # values; of a larger array, only `_N_GLANCED` are read for each check
_N_GLANCED = 1 << 10
_ROUNDING = 2e-6  # what single precision may do to a fingerprint's mean


@dataclass
class _Known:
    """What is known about a matrix, for as long as a glance at it shows the same."""

    glance: tuple[Any, ...]
    survey: Survey | None = None
    verdicts: dict[tuple[str, int], bool] = field(default_factory=dict)
    derived: dict[Hashable, Any] = field(default_factory=dict)
    memory: dict[str, dict[Any, Any]] = field(default_factory=dict)


_KNOWN: dict[int, dict[str | None, _Known]] = {}  # by an AnnData's id, and then by layer


def matrix_name(layer: str | None) -> str:
    """Return what messages call `X` or a layer."""
    return "X" if layer is None else RAW if layer == RAW else f"the layer {layer!r}"


def replaced(layer: str | None) -> str:
    """Say that a recorded matrix is no longer there."""
    return f"{matrix_name(layer)} holds other values, or other cells, than it was made from"


def has_matrix(adata: AnnData, layer: str | None) -> bool:
    """Say whether `X`, `raw.X` or a layer is there with all the genes, and not empty."""
    if 0 in adata.shape or stored_matrix(_owner(adata), layer) is None:
        return False
    return layer != RAW or _columns_of_raw(adata) is not None


def matrices_in(adata: AnnData) -> list[str | None]:
    """List the matrices that can be read. `None` stands for `X`."""
    # anndata cannot list the layers of a file that has been closed.
    require_unchanged(stored_matrix(_owner(adata), None), remote=False)
    names = [None, *filter(None, _owner(adata).layers), RAW]
    return [name for name in names if has_matrix(adata, name)]


def has_expression(adata: AnnData) -> bool:
    """Say whether there is any matrix to read, and not only embeddings."""
    return has_matrix(adata, None) or bool(matrices_in(adata))


def read_matrix(adata: AnnData, layer: str | None) -> Matrix:
    """Return `X`, a layer, or the columns of `raw.X` that are the AnnData's genes."""
    if not has_matrix(adata, layer):
        require_found(adata, layer)
        if layer == RAW:
            raise InputError(
                "The AnnData has no raw. Leave out use_raw."
                if adata.raw is None
                else "raw lacks some of the genes, or names them otherwise. Analyse "
                "adata.raw.to_adata() instead."
            )
        if layer is not None and layer not in adata.layers:
            raise unknown("layer", layer, filter(None, matrices_in(adata)))
        raise InputError("This step needs expression, and the AnnData's X is empty.")
    matrix = Matrix.of(stored_matrix(adata, layer))
    columns = _columns_of_raw(adata) if layer == RAW else None
    return matrix if columns is None else matrix.of_columns(columns)


def gene_ids(adata: AnnData) -> Array:
    """Return a random number for each gene, drawn from the name that it first had."""
    if GENE_ID in adata.var and adata.var[GENE_ID].dtype == np.int64:
        return adata.var[GENE_ID].to_numpy()
    return _hashes(adata.var_names)


def surveyed(
    adata: AnnData,
    layer: str | None,
    matrix: Matrix | None = None,
    check: Callable[[], None] = lambda: None,
    *,
    anew: bool = False,
) -> Survey:
    """Return the survey of `X` or a layer, which is read only if it has changed or for `anew`."""
    known = _known(adata, layer)
    if known.survey is None or anew:
        matrix = read_matrix(adata, layer) if matrix is None else matrix
        survey, before = Survey.of(matrix, gene_ids(adata), check), known.survey
        if before is None or not np.array_equal(before.fingerprints, survey.fingerprints):
            known.verdicts, known.derived = {}, {}
            known.memory = known.memory if before is None else {}
        known.survey = survey
    return known.survey


def derived(
    adata: AnnData, layer: str | None, key: Hashable, compute: Callable[[], Result]
) -> Result:
    """Return what `compute` finds in a matrix, which is kept while that stays the same."""
    if key not in (found := _known(adata, layer).derived):
        found[key] = compute()
    return found[key]


def memory_of(adata: AnnData, layer: str | None, key: str) -> dict[Any, Any]:
    """Return a place for results that hold while the matrix and `key` stay the same."""
    known = _known(adata, layer)
    known.memory = {key: known.memory.get(key, {})}
    return known.memory[key]


def describe(
    adata: AnnData, layer: str | None, values: Values, result: str
) -> tuple[dict[str, Any], Array]:
    """Return the record and the fingerprints that tie the `result` with this id to a matrix.

    The fingerprints are salted, so cells that are joined from another analysis do not pass.
    """
    survey = surveyed(adata, layer)
    mixed = digest(survey.fingerprints[:, HASH].sum(), result)
    record = {"layer": layer, "values": values, "genes": _gene_set(adata), "salt": mixed}
    files = None if adata.is_view else stamp(stored_matrix(adata, layer))
    record["files"] = files and _voucher(adata, files, survey.fingerprints)
    return record, survey.fingerprints ^ salt(mixed, np.uint32)


def vouchers(adata: AnnData, group: Any) -> list[str]:
    """Vouch for the large matrices that results rest on, which were just written to `group`."""
    entries = (read_entry(adata, key) for key in adata.uns)
    records = [record for entry in entries if "matrix" in (record := read_record(entry))]
    found = []
    for layer in {record["matrix"]["layer"] for record in records}:
        matrix = stored_matrix(_owner(adata), layer)
        in_memory = isinstance(matrix, np.ndarray) or sparse.issparse(matrix)
        if has_matrix(adata, layer) and not (in_memory and matrix.size <= _MAX_GLANCED):
            files = stamp(held(group[{None: "X", RAW: "raw/X"}.get(layer, f"layers/{layer}")]))
            found.append(
                _voucher(adata, files, surveyed(adata, layer, anew=in_memory).fingerprints)
            )
    return found


def _voucher(adata: AnnData, files: str | None, fingerprints: Array) -> str:
    """Return a text that says: the files with this `stamp` have these fingerprints.

    It spares another process a pass over them.
    """
    return digest(files, gene_ids(adata), fingerprints[:, HASH])


def is_vouched(
    adata: AnnData, layer: str | None, record: Mapping[str, Any], expected: Array
) -> bool:
    """Say whether a matrix on disk is known, without reading it, to have these fingerprints."""
    if adata.is_view or (files := stamp(stored_matrix(adata, layer))) is None:
        return False
    known = [record["files"], *read_origin(adata).get("vouchers", ())]
    return _voucher(adata, files, expected) in known


def unsalted(record: Mapping[str, Any], fingerprints: Any) -> Array:
    """Return stored fingerprints as a survey gives them."""
    return np.asarray(Source.of(fingerprints).read()) ^ salt(record["salt"], np.uint32)


def locate(adata: AnnData, record: Mapping[str, Any], name: str) -> list[str | None]:
    """Return, in a list, the layer that now holds a recorded matrix. `None` stands for `X`.

    Its fingerprints are in `obsm[name]`. The list is empty if other values have taken its place. A
    matrix that is merely absent, as from results sent on without their input, contradicts nothing.
    """
    if name not in adata.obsm:
        return []
    for layer in dict.fromkeys([record["layer"], None, *_owner(adata).layers, RAW]):
        if has_matrix(adata, layer) and _holds(adata, layer, record, name):
            return [layer]
    return [] if has_matrix(adata, record["layer"]) else [record["layer"]]


def _holds(adata: AnnData, layer: str | None, record: Mapping[str, Any], name: str) -> bool:
    owner, known = _owner(adata), _known(adata, layer)
    stored = owner.obsm[name]
    question = record["salt"], _checksum(_sample(stored)) if isinstance(stored, np.ndarray) else 0
    if adata.is_view and _known(owner, layer).verdicts.get(question):
        return True
    if question not in known.verdicts:
        whole = stored.dtype == np.uint32  # an outer join fills the gaps with NaN
        verdict = whole and _agrees(adata, layer, record, unsalted(record, adata.obsm[name]))
        known.verdicts[question] = verdict
    return known.verdicts[question]


def _agrees(adata: AnnData, layer: str | None, record: Mapping[str, Any], expected: Array) -> bool:
    """Say whether each cell has the recorded values, or the recorded counts after normalising."""
    if is_vouched(adata, layer, record, expected):
        return True
    survey = surveyed(adata, layer)
    if np.array_equal(survey.fingerprints[:, HASH], expected[:, HASH]):
        return True
    normalised = record["values"] == "counts" and not (survey.whole or survey.signed)
    if normalised:
        reading = Reading.of(matrix := read_matrix(adata, layer))
        normalised = reading.values != "scaled"
    if _gene_set(adata) != record["genes"]:
        return _spot_check(adata, layer, expected, exact=not normalised)
    if not normalised:
        return False
    if reading.values == "log":
        linear = Decoding(factor=np.log(reading.base or np.e), unlog=True)
        survey = Survey.of(replace(matrix, decoding=linear), gene_ids(adata), lambda: None)
    found, wanted = (each[:, MEAN].view(np.float32) for each in (survey.fingerprints, expected))
    with np.errstate(invalid="ignore"):
        return bool((np.abs(found - wanted) <= _ROUNDING).all())


def _spot_check(adata: AnnData, layer: str | None, expected: Array, *, exact: bool) -> bool:
    """Compare the one value that each fingerprint holds, since its sums need all of the genes."""
    ids = gene_ids(adata).astype(np.uint32)
    single = np.flatnonzero(~pd.Index(ids).duplicated(keep=False))
    columns = np.append(single, -1)[pd.Index(ids[single]).get_indexer(expected[:, GENE])]

    def pick(_: slice, block: Any, own: Array) -> Array:
        return block[np.arange(len(own)), own.clip(min=0)].astype(np.float32)

    matrix = read_matrix(adata, layer)
    found = np.concatenate(list(matrix.blocks.anywhere(matrix.visiting(pick), [columns])))
    found, wanted = found[columns >= 0], expected[columns >= 0, VALUE].view(np.float32)
    return np.array_equal(found, wanted) if exact else np.array_equal(found != 0, wanted != 0)


def _gene_set(adata: AnnData) -> str:
    return digest(gene_ids(adata).sum(), adata.n_vars)


def _columns_of_raw(adata: AnnData) -> Array | None:
    """Return where `raw` has each gene, also if the names have been changed on one side."""
    raw = _owner(adata).raw
    if adata.var_names.equals(raw.var_names):
        return np.arange(adata.n_vars)
    return derived(adata, RAW, "columns", lambda: _matched(adata, raw))


def _matched(adata: AnnData, raw: Any) -> Array | None:
    for ours in _ways_to_name(adata.var, gene_ids(adata)):
        for theirs in _ways_to_name(raw.var):
            if (
                theirs.is_unique
                and ours.is_unique
                and (found := theirs.get_indexer(ours)).min() >= 0
            ):
                return found
    return None


def _ways_to_name(var: Any, ids: Array | None = None) -> Iterator[pd.Index]:
    """Yield hashes of the genes' names, of their first names, and of each column of text."""

    def hashes(names: Any) -> pd.Index:
        unique = make_index_unique(pd.Index(list(map(str, names.tolist())), dtype=object))
        return pd.Index(_hashes(unique))

    yield hashes(var.index)
    if ids is not None:
        yield pd.Index(ids)
    for name in var.columns if isinstance(var, pd.DataFrame) else ():
        if var[name].dtype.kind == "O" and var[name].nunique() > 0.9 * len(var):
            yield hashes(var[name])


def _hashes(names: pd.Index) -> Array:
    return pd.util.hash_array(names.to_numpy(object), categorize=False).view(np.int64)


def _owner(adata: AnnData) -> AnnData:
    """Return what a view is a view of. A view's own matrices are copied each time they are read."""
    return adata._adata_ref if adata.is_view else adata


def _known(adata: AnnData, layer: str | None) -> _Known:
    if id(adata) not in _KNOWN:
        _KNOWN[id(adata)] = {}
        weakref.finalize(adata, _KNOWN.pop, id(adata))
    layers = _KNOWN[id(adata)]
    glance = *_glance(stored_matrix(_owner(adata), layer)), _checksum(gene_ids(adata))
    if layer not in layers or layers[layer].glance != glance:
        layers[layer] = _Known(glance)
    return layers[layer]


class _Same:
    """Equals another for the very same object, which it does not keep alive."""

    def __init__(self, value: Any) -> None:
        self._value = weakref.ref(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self._value() is other._value() is not None


def _glance(matrix: Any) -> tuple[Any, ...]:
    """Return what changes when a matrix is replaced or edited, without reading a large one."""
    if matrix is None:
        return ()
    if (files := stamp(matrix)) is not None:
        return (files,)
    if isinstance(node := getattr(matrix, "group", matrix), h5py.HLObject):
        return node.file.filename, node.name  # anndata's backed mode opens it anew for each use
    if sparse.issparse(matrix) and matrix.format in ("csr", "csc"):
        arrays = [matrix.data, _sample(matrix.indptr), _sample(matrix.indices)]
    else:
        arrays = [matrix] if isinstance(matrix, np.ndarray) else []
    return _Same(matrix), matrix.shape, *map(_checksum, arrays)


def _sample(array: Array) -> Array:
    places = np.linspace(0, array.size - 1, min(array.size, _N_GLANCED)).astype(np.intp)
    sample = array.flat[places]
    release(array)  # the system maps far more of a scratch file than was read
    return sample


def _checksum(array: Array) -> int:
    array = _sample(array) if array.size > _MAX_GLANCED else array
    flat = np.ascontiguousarray(array.T if array.flags.f_contiguous else array).reshape(-1)
    return _sum_words(flat.view(f"u{min(flat.itemsize, 4)}"))


@kernel
def _sum_words(words: Array) -> Any:
    total = np.uint64(0)
    for place in range(len(words)):
        total += np.uint64(words[place]) * np.uint64(np.uint32(2 * place + 1))
    return np.int64(total)
