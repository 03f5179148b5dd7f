"""How often `match` calls true pairs the same, and how often unrelated ones."""

from functools import cache
from itertools import combinations, product

import numpy as np
import pandas as pd
from anndata import AnnData, read_h5ad
from common import data, row, run
from scipy import sparse

import paretope as pt

# Each set has a file, a choice of its cells, its kind of cells, and two numbers of archetypes.
MONOCYTES, T_CELLS = ("CD14+ Mono", "FCGR3A+ Mono"), ("Naive CD4 T", "Memory CD4 T", "CD8 T")
DESIGN = {
    "3k monocytes": ("counts/pbmc3k", f"cell_type in {MONOCYTES}", "monocytes", (3, 2)),
    "monocytes": ("counts/pbmc", "cell_type == 'CD14+ Monocytes'", "monocytes", (4, 2)),
    "3k T": ("counts/pbmc3k", f"cell_type in {T_CELLS}", "T", (3, 2)),
    "T": ("counts/pbmc", "cell_type == 'CD4 T cells'", "T", (3, 2)),
    "B": ("counts/pbmc", "cell_type == 'B cells'", "B", (2, 3)),
    "3k": ("counts/pbmc3k", None, "blood", (4, 6)),
    "pbmc": ("counts/pbmc", None, "blood", (4, 6)),
    "gut": ("counts/enterocytes", None, "gut", (3, 2)),
    "pancreas": ("counts/pancreas", None, "pancreas", (5, 7)),
    "liver 1": ("spatial/liver_1", None, "liver", (2, 4)),
    "liver 2": ("spatial/liver_2", None, "liver", (2, 3)),
    "hippocampus": ("spatial/visium_hippocampus", None, "brain", (4, 2)),
    "osmFISH": ("spatial/osmfish_cortex", None, "brain", (5, 3)),
}
HELD_OUT = {
    "control": ("conditions/pbmc_interferon", "condition == 'ctrl'", "blood", (4, 2)),
    "stimulated": ("conditions/pbmc_interferon", "condition == 'stim'", "blood", (4, 6)),
    "malt": ("counts/malt_cite", None, "blood", (2, 4)),
    "mouse 65": ("spatial/liver_three_mice", "mouse == 'CN65'", "liver", (2, 4)),
    "mouse 16": ("spatial/liver_three_mice", "mouse == 'CN16'", "liver", (2, 3)),
    "RNA mixtures": ("truth/rna_mixtures", None, "lines", (3, 2)),
    "cell mixtures": ("truth/cell_mixtures", None, "lines", (3, 4)),
    "glioblastoma": ("conditions/glioblastoma", None, "brain", (4, 6)),
    "oligodendroglioma": ("counts/oligodendroglioma", None, "brain", (3, 5)),
    "fly embryo": ("counts/fly_embryo", None, "fly", (4, 2)),
    "fly atlas": ("spatial/fly_atlas", None, "fly", (4, 6)),
}
SETS = DESIGN | HELD_OUT
PUBLISHED = {"fibroblasts": "heart", "hepatocytes": "liver"}
# In each of these sets, the archetype with the highest score for the gene is the same one.
BLOOD = ["3k", "pbmc", "control", "stimulated"]
LIVER = ["liver 1", "liver 2", "mouse 65", "mouse 16", "hepatocytes"]
MIXTURES = ["RNA mixtures", "cell mixtures"]
KNOWN = {
    "HLA-DPA1": ["3k monocytes", "monocytes"],
    "S100A8": ["3k monocytes", "monocytes"],
    "CD79A": [*BLOOD, "malt"],
    "CD3D": [*BLOOD, "malt"],
    "NKG7": BLOOD,
    "TYROBP": BLOOD,
    "CYP2F2": LIVER,
    "OAT": LIVER,
    "SNA": ["fly embryo", "fly atlas"],
    **dict.fromkeys(["ENSG00000083845", "ENSG00000132432", "ENSG00000019582"], MIXTURES),
}
# Four types of one tissue, in two cohorts. The islets' are the two halves of one.
TYPES = {
    "3k": [
        ("3k", "cell_type", ["Naive CD4 T", "CD14+ Mono", "B", "NK"], slice(None)),
        (
            "pbmc",
            "cell_type",
            ["CD4 T cells", "CD14+ Monocytes", "B cells", "NK cells"],
            slice(0, None, 4),
        ),
    ],
    "islets": [
        (
            "pancreas",
            "assigned_cluster",
            ["alpha", "beta", "acinar", "ductal"],
            slice(start, None, 2),
        )
        for start in (0, 1)
    ],
}


@cache
def cells(name):
    path, query = SETS[name][:2]
    adata = read_h5ad(data(f"{path}.h5ad"))
    return adata[adata.obs.query(query).index] if query else adata


def fit(adata, k):
    adata = adata.copy()
    pt.preprocess(adata)
    pt.fit(adata, k)
    return adata


@cache
def fits(name):
    return [fit(cells(name), k) for k in SETS[name][3]]


@cache
def profiles(name):
    if name in PUBLISHED:
        tables = [pd.read_csv(data(f"published/{name}_profiles.csv.gz"), index_col=0)]
    else:
        symbols = cells(name).var.get("symbol", {})
        tables = [pt.characterize(each).wide().rename(columns=symbols) for each in fits(name)]
    tables = [table.dropna(axis=1).rename(columns=lambda n: str(n).upper()) for table in tables]
    return [table.loc[:, ~table.columns.duplicated()] for table in tables]


def on_panel(left, right, size, rng):
    """Draw a panel as they are made: from the genes that vary most in one data set."""
    if size is None:
        return left, right
    varied = left[left.columns.intersection(right.columns)].std().nlargest(4 * size).index
    genes = rng.permutation(varied)[:size]
    return left[genes], right[genes]


def called(left, right):
    return set(pt.match(left, right).query("same")[["left", "right"]].itertuples(index=False))


def score(what, cases):
    """Print, for the sets of the design and for the others, how many cases are true."""
    parts = {True: [], False: []}
    for names, outcome in cases:
        parts[set(names) <= set(DESIGN)].append(outcome)
    row(what, *(f"{sum(part)} of {len(part)}" for part in parts.values()))


def by_usage(left, right):
    """Return the pairs whose usages of the same cells agree, which no gene has a say in."""
    table = pt.match(left, right, by="usage").query("paired and correlation > 0.8")
    return dict(zip(table["left"], table["right"], strict=True))


def halves():
    for name in SETS:
        whole, order = fits(name)[0], np.random.default_rng(1).permutation(cells(name).n_obs)
        two = [fit(cells(name)[order[start::2]], SETS[name][3][0]) for start in (0, 1)]
        found, (first, second) = called(*two), (by_usage(whole, half) for half in two)
        for each in first.keys() & second.keys():
            yield [name], (first[each], second[each]) in found


def other_k():
    for name in SETS:
        found = called(*fits(name))
        for pair in by_usage(*fits(name)).items():
            yield [name], pair in found


def cohorts(panel=None):
    rng = np.random.default_rng(0)
    for gene, names in KNOWN.items():
        for two in combinations(names, 2):
            left, right = (profiles(name)[0] for name in two)
            pair = left[gene].idxmax(), right[gene].idxmax()
            yield two, pair in called(*on_panel(left, right, panel, rng))


def unrelated(panel=None):
    rng = np.random.default_rng(0)
    kinds = {name: each[2] for name, each in SETS.items()} | PUBLISHED
    for two in combinations(kinds, 2):
        both = {kinds[name] for name in two}
        if len(both) == 1 or ("blood" in both and both & {"monocytes", "T", "B"}):
            continue
        for left, right in product(*map(profiles, two)):
            if len(left.columns.intersection(right.columns)) >= (panel or 10):
                yield two, bool(called(*on_panel(left, right, panel, rng)))


@cache
def companies(tissue):
    """Fit each two and each three of four types, and name the archetypes by their types."""
    tables = []
    for name, column, types, rows in TYPES[tissue]:
        for some in [*combinations(types, 2), *combinations(types, 3)]:
            adata = cells(name)[rows]
            adata = fit(adata[adata.obs[column].isin(some)], len(some))
            means = (
                pd.DataFrame(pt.get_fit(adata).usage).groupby(np.asarray(adata.obs[column])).mean()
            )
            if means.idxmax().is_unique:
                tables.append(
                    pt.characterize(adata).wide().set_axis(means.idxmax().map(types.index))
                )
    return [(a.index.intersection(b.index), called(a, b)) for a, b in combinations(tables, 2)]


def same_type():
    for tissue in TYPES:
        for shared, found in companies(tissue):
            yield from (([tissue], (each, each) in found) for each in shared)


def other_type():
    for tissue in TYPES:
        yield from (([tissue], any(a != b for a, b in found)) for _, found in companies(tissue))


def noise():
    """Fit counts with a real set's gene means and depths, and no structure."""
    rng = np.random.default_rng(0)
    for name in ("3k monocytes", "T", "liver 1", "control", "mouse 16", "glioblastoma"):
        counts, made = cells(name).X, []
        means = np.outer(counts[:500].sum(axis=1), counts.sum(axis=0) / counts.sum())
        for k in (2, 2, 3, 3, 4, 5):
            drawn = sparse.csr_matrix(rng.poisson(rng.gamma(3, means / 3)).astype(np.float32))
            made.append(fit(AnnData(drawn, var=cells(name).var), k))
        yield from (([name], bool(called(*two))) for two in combinations(made, 2))


def true_pairs():
    row("True pairs called", "Design", "Held out")
    score("Two halves of a data set", halves())
    score("Two fits with different K", other_k())
    score("Two cohorts", cohorts())
    score("Two cohorts, on a panel of 50 genes", cohorts(50))
    score("One type, fitted with different others", same_type())


def false_calls():
    row("Comparisons with any call", "Design", "Held out")
    score("Unrelated cells", unrelated())
    score("Unrelated cells, on a panel of 50 genes", unrelated(50))
    score("Unrelated cells, on a panel of 15 genes", unrelated(15))
    score("Two types of one tissue", other_type())
    score("Noise", noise())


if __name__ == "__main__":
    run(true_pairs, false_calls)
