"""Which features are analysed together, and which are set aside."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from paretope._types import Array
from paretope.errors import unknown

GENES, ANTIBODIES, PEAKS = "genes", "antibodies", "peaks"
ALL = "all"
CONTROL_PROBE = (
    r"blank[-_. ]?\d|Neg(Control|Prb|Probe|ative[-_]?\d)|SystemControl|FalseCode|GenomicControl"
    r"|(Unassigned|Deprecated)Codeword|antisense_|Intergenic_Region"
)

_GUIDES, _HASHTAGS = "CRISPR guides", "hashtags"
_CONTROLS, _SUMMARIES, _ACQUISITION = "control probes", "summary rows", "acquisition columns"
_RNA = re.compile(r"gene.expression|rna(.?seq)?|gex", re.IGNORECASE)
_TYPE_COLUMN = re.compile(r"feature[ _.]?(types?|class)|modality|assay|type", re.IGNORECASE)
_MODALITY, _UNTYPED = "modality", ("", "nan", "na", "none", "unknown")
# Any other type is a gene's, such as the biotypes in CELLxGENE's `feature_type`.
_TYPES = {
    ANTIBODIES: r"antibod.*|adts?|ab|abseq|prot|(surface.)?proteins?(.expression)?",
    PEAKS: r"peaks?|atac|chromatin.accessibility",
    _GUIDES: r"crispr.*|guides?|s?grna|gdo",
    _HASHTAGS: r"multiplexing.*|hto|cmo|hash(tag|ing).*",
    _CONTROLS: r"(negative|genomic|system).?control.*|.*codeword|blanks?|neg(ative|prb)|falsecode",
    "custom features": r"custom|antigen.capture",
}
_NAMES = {
    _SUMMARIES: r"(__)?(no_feature|too_low_aQual|not_aligned|alignment_not_unique)$|__ambiguous"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)$|Unassigned_(?!Codeword)[a-z_]+$",
    _CONTROLS: CONTROL_PROBE,
    _HASHTAGS: r"(HTO|hashtag)[-_. ]?[a-z]?\d*($|[-_])|CMO3\d\d$",
    ANTIBODIES: r"ADT[-_]|[^_]+_(ADT$|(control_)?TotalSeq)",
    PEAKS: r"(chr\w+|\d\d?|[XY])[-:_]\d{3,}[-_]\d{3,}$",
}
_NAME = re.compile("|".join(f"(?P<k{n}>{each})" for n, each in enumerate(_NAMES.values())), re.I)
_CYTOMETER = re.compile(r"(event|cell)[ _.]?length|[FS]SC([-_. ].*)?|bead_?dist", re.IGNORECASE)
_PULSE = ("center", "offset", "width", "residual")
_BESIDE = re.compile(
    rf"{'|'.join(_PULSE)}|time|amplitude|(event|file)[ _.]?(#|id|number|num)?"
    r"|(bc_separation|mahalanobis)_dist",
    re.IGNORECASE,
)
_MARKER = re.compile(r"(^|[^a-z])CD\d|^[a-z]{1,2}\d{2,3}D[id]$", re.IGNORECASE)
_MAX_CHANNELS, _MIN_EVENTS = 300, 300


def feature_kinds(var: pd.DataFrame, n_rows: int, *, traits: bool = False) -> Array:
    """Return what each feature is, such as `"genes"` or `"antibodies"`, by its type or its name."""
    kinds, names = np.full(len(var), GENES, object), list(map(str, var.index.tolist()))
    columns = filter(_TYPE_COLUMN.fullmatch, map(str, var.columns))
    typed = {name: pd.factorize(var[name]) for name in columns if name in var}
    for codes, types in typed.values():
        known = np.array([*(_kind_of_type(str(each)) for each in types), GENES], object)
        kinds = np.where(kinds == GENES, known[codes], kinds)
    for place, kind in _kinds_by_name(tuple(names)).items():
        if kinds[place] in (GENES, ANTIBODIES) and (kind == _SUMMARIES or not traits):
            kinds[place] = kind
    for name, (codes, types) in typed.items():
        if len(types) > 1 and (kinds == GENES).any():
            own = _own_kinds(list(map(str, types)), codes[kinds == GENES], name == _MODALITY)
            kinds = np.where(kinds == GENES, own[codes], kinds)
    if len(names) <= _MAX_CHANNELS:
        kinds[_acquisition(names, n_rows)] = _ACQUISITION
    return kinds


def chosen_features(kinds: Array, wanted: str | Sequence[str] | None) -> Array:
    """Return a mask of the `wanted` kinds. By default they are the first of those in `present`."""
    present = kinds_in(kinds)
    if wanted is None:
        # A gene or two among antibodies are antibodies whose names did not tell.
        few = np.count_nonzero(kinds == GENES) < min(3, len(kinds) / 10)
        return np.isin(kinds, present[: 1 + int(few and GENES in present)])
    wanted = [wanted] if isinstance(wanted, str) else list(wanted)
    if ALL in wanted:
        return np.ones(len(kinds), bool)
    chosen = np.zeros(len(kinds), bool)
    for name in wanted or [""]:
        is_genes = re.fullmatch(r"genes?|gene.expression|rna|gex", name, re.IGNORECASE)
        typed = _kind_of_type(name)
        kind = typed if typed != GENES or is_genes else name
        if kind not in present:
            raise unknown("feature type", name, [*present, ALL])
        chosen |= kinds == kind
    return chosen


def kinds_in(kinds: Array) -> list[str]:
    """List the kinds that occur, with those first that best tell a cell's state."""
    found = set(kinds.tolist())
    known = GENES, *_TYPES, _SUMMARIES, _ACQUISITION
    return [kind for kind in known if kind in found] + sorted(found - set(known))


def is_modality(kind: str) -> bool:
    """Say whether features of a kind measure a cell's state, unlike its labels and the controls."""
    return kind not in (_GUIDES, _HASHTAGS, _CONTROLS, _SUMMARIES, _ACQUISITION)


@lru_cache(4)
def _kinds_by_name(names: tuple[str, ...]) -> dict[int, str]:
    kinds, matches = list(_NAMES), enumerate(map(_NAME.match, names))
    return {place: kinds[int(str(found.lastgroup)[1:])] for place, found in matches if found}


def _kind_of_type(text: str) -> str:
    found = (kind for kind, each in _TYPES.items() if re.fullmatch(each, text.strip(), re.I))
    return next(found, GENES)


def _own_kinds(types: list[str], codes: Array, are_modalities: bool) -> Array:
    """Return the kind of each unknown type, and last of a missing one. `codes` are the genes'.

    Beside a type that says RNA, the others are not RNA. Among modalities, the largest is.
    """
    is_rna = np.array([bool(_RNA.fullmatch(each.strip())) for each in types])
    if not is_rna.any() and are_modalities:
        is_rna[np.bincount(codes + 1, minlength=2)[1:].argmax()] = True
    is_gene = is_rna | ~is_rna.any() | [each.strip().lower() in _UNTYPED for each in types]
    return np.append(np.where(is_gene, GENES, np.array(types, object)), GENES)


def _acquisition(names: list[str], n_rows: int) -> Array:
    """Find a cytometer's own columns. Time and Width alone may as well be traits."""
    sure = np.array([bool(_CYTOMETER.fullmatch(name)) for name in names], bool)
    beside = np.array([bool(_BESIDE.fullmatch(name)) for name in names], bool)
    stained = n_rows >= _MIN_EVENTS and sum(bool(_MARKER.search(name)) for name in names) >= 3
    # Cell length is also a trait of microbes, and SSC is the sugar content of fruit.
    own = [name for name in np.array(names)[sure] if not re.match("cell|ssc$", name, re.I)]
    pulse = set(_PULSE) <= {name.lower() for name in names}
    return (sure | beside) & (bool(own) or pulse or stained)
