"""What a matrix holds, where the counts are, and which features and rows are analysed."""

from dataclasses import dataclass

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import paretope as pt
from paretope._store.embeddings import Embedded
from paretope._store.expression import decide, read_expression
from paretope.errors import InputError
from paretope.plugins import Context

SIMULATED = pt.simulate.counts(300, 200, 3, depth=800, depth_spread=0.5)
COUNTS = SIMULATED.X.toarray().astype(float)
NOISE = np.random.default_rng(0).random(COUNTS.shape)


def per(total, values=COUNTS):
    return values / values.sum(axis=1, keepdims=True) * total


LOGS = np.log1p(per(1e4))
SCALED = (LOGS - LOGS.mean(axis=0)) / LOGS.std(axis=0)
TPM = per(1e6, COUNTS / (0.2 + NOISE[0]))


def holding(values, **parts):
    matrix = None if values is None else sparse.csr_matrix(values.astype(np.float32))
    return ad.AnnData(matrix, SIMULATED.obs[[]], SIMULATED.var[[]], **parts)


def expression_of(adata):
    return read_expression(adata, Context.seeded(), Embedded.find(adata))


def given(adata):
    return expression_of(adata).stack(lambda block: block.raw).toarray()


def usage_of(adata, **options):
    pt.preprocess(adata, n_dims=2, **options)
    return np.asarray(pt.fit(adata, 3).usage)


def notes(adata):
    return " ".join(pt.get_preprocessing(adata).record["notes"])


@pytest.fixture(scope="module")
def expected():
    return usage_of(holding(COUNTS))


RECOVERABLE = {
    "per million": per(1e6),
    "per million, as whole numbers": per(1e6).round(),
    "shares": per(1).round(6),
    "size factors": COUNTS / (0.5 + NOISE[:, :1]),
    "ln": LOGS,
    "ln, to three decimals": LOGS.round(3),
    "log2": np.log2(1 + per(1e5)),
    "log10": np.log10(1 + per(1e6)),
    "log of raw counts": np.log2(1 + COUNTS).round(3),
    "another pseudocount": np.log2(per(1e6) + 0.5),
}


@pytest.mark.parametrize("kind", RECOVERABLE)
def test_plugins_get_the_counts_back(kind):
    np.testing.assert_array_equal(given(holding(RECOVERABLE[kind])), COUNTS)
    np.testing.assert_array_equal(given(holding(RECOVERABLE[kind])[:, :120]), COUNTS[:, :120])


def test_the_answer_is_that_of_the_counts_also_from_disk(expected, tmp_path, small_blocks):
    pt.write(holding(RECOVERABLE["log2"]), tmp_path / "cells.zarr")
    adata = pt.read(tmp_path / "cells.zarr", lazy=True)
    np.testing.assert_allclose(usage_of(adata), expected, atol=1e-4)
    assert "logarithms to base 2, from which the counts are recovered" in notes(adata)
    np.testing.assert_array_equal(given(adata), COUNTS)
    np.testing.assert_allclose(pt.get_values(adata, "gene3"), np.log1p(per(1e5))[:, 3], 1e-5)


def test_counts_stay_right_when_nearly_all_genes_are_dropped_later():
    pt.preprocess(adata := holding(LOGS), n_dims=2)
    np.testing.assert_array_equal(given(adata[::2, :2].copy()), COUNTS[::2, :2])


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (np.where((NOISE < 0.01) & (COUNTS > 0), -1, COUNTS), "whole"),
        ((COUNTS * (1 - NOISE / 8)).clip(max=20), "fractional"),
        (TPM, "linear"),
        (TPM / 1e6, "linear"),
        (np.log1p(TPM), "log"),
        (SCALED, "scaled"),
        (SCALED.clip(max=3), "scaled"),
        (LOGS / LOGS.std(axis=0), "scaled"),
        (np.sort(LOGS + NOISE).mean(axis=0)[(LOGS + NOISE).argsort().argsort()], "quantile"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_other_values_are_told_apart(values, kind):
    assert decide(holding(values), Context.seeded(), None, None, None).reading.kind == kind
    if kind in ("whole", "fractional"):
        np.testing.assert_allclose(given(holding(values)), values.clip(min=0), 1e-6)
    elif kind != "linear":
        np.testing.assert_allclose(pt.get_values(holding(values), "gene3"), values[:, 3], 1e-6)


def test_logs_without_counts_are_brought_to_the_natural_base():
    by_totals = holding(np.log2(1 + TPM))
    by_record = holding(np.log10(1 + TPM * NOISE[:, :1]), uns={"log1p": {"base": 10}})
    for adata, linear in ((by_totals, TPM), (by_record, TPM * NOISE[:, :1])):
        found = expression_of(adata).stack(lambda block: block.linear).toarray()
        np.testing.assert_allclose(found, linear, 1e-4)


def test_counts_joined_with_logarithms_are_refused():
    with pytest.raises(InputError, match="counts in some cells and logarithms in others"):
        pt.preprocess(holding(np.vstack([COUNTS[:100], LOGS[100:]])))


def test_values_overrides_the_judgement_for_later_verbs_too():
    pt.preprocess(adata := holding(LOGS), values="scaled", n_dims=2)
    np.testing.assert_allclose(given(adata), LOGS, 1e-6)
    with pytest.raises(InputError, match="many negative values"):
        pt.preprocess(holding(SCALED), values="counts")


@pytest.mark.parametrize("where", ["layer", "no X", "raw", "logs in raw", "backed", "lazy"])
def test_counts_are_found_wherever_they_are(where, expected, tmp_path):
    if where in ("layer", "no X"):
        layers = {"a_spliced": COUNTS // 2, "umis": COUNTS}
        adata = holding(SCALED if where == "layer" else None, layers=layers)
    else:
        more = pd.DataFrame(index=[*SIMULATED.var_names[::-1], "extra"])
        raw = np.column_stack([COUNTS[:, ::-1], COUNTS[:, 0]])
        raw = np.log1p(per(1e4, raw)) if where == "logs in raw" else raw
        adata = holding(SCALED, raw={"X": sparse.csr_matrix(raw), "var": more})
    if where in ("backed", "lazy"):
        adata.write_h5ad(path := tmp_path / "cells.h5ad")
        adata = ad.read_h5ad(path, backed="r") if where == "backed" else pt.read(path, lazy=True)
    np.testing.assert_allclose(usage_of(adata), expected, atol=1e-4)
    assert not pt.outdated(adata)
    if adata.raw is not None:
        assert "In raw.X" in notes(adata) and pt.get_values(adata, "EXTRA").max() > 0


def test_the_user_chooses_the_matrix():
    adata = holding(LOGS, layers={"counts": COUNTS}, raw=holding(COUNTS * 2))
    for options, layer in [({}, "counts"), ({"use_raw": True}, "raw.X"), ({"layer": "X"}, None)]:
        pt.preprocess(adata, n_dims=2, **options)
        assert pt.get_preprocessing(adata).record["layer"] == layer
    with pytest.raises(InputError, match="has no raw"):
        pt.preprocess(holding(COUNTS), use_raw=True)


def test_results_from_raw_follow_renamed_genes_and_notice_other_counts():
    usage_of(adata := holding(SCALED, raw=holding(COUNTS)))
    adata.var_names = adata.var_names.str.upper()
    np.testing.assert_array_equal(given(adata), COUNTS)
    adata.raw = holding(COUNTS[::-1])
    assert "raw.X holds other values" in pt.outdated(adata)["archetypes"]


def test_a_lone_umap_is_fitted_only_when_asked_for():
    adata = ad.AnnData(shape=(300, 0), obsm={"X_umap": NOISE[:, :2]})
    with pytest.raises(InputError, match="pass use_rep.*X_umap"):
        pt.fit(adata, 3)
    assert pt.fit(adata, 3, use_rep="X_umap").n_archetypes == 3


def with_features(names, **columns):
    extra = np.rint(1000 * NOISE[:, : len(names)])
    var = pd.DataFrame(columns, [*names, *SIMULATED.var_names])
    return ad.AnnData(np.column_stack([extra, COUNTS]), SIMULATED.obs[[]], var)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_antibodies_are_set_aside_and_can_still_be_read(expected):
    names, types = ["gene0", *"BCDEF"], ["Antibody Capture"] * 6 + ["Gene Expression"] * 200
    adata = with_features(names, feature_types=types)
    np.testing.assert_allclose(usage_of(adata), expected, atol=1e-6)
    assert "Set aside the antibodies (gene0, B, C and 3 more)" in notes(adata)
    assert pt.reconstruct(adata).shape[1] == pt.characterize(adata).wide().shape[1] == 200
    assert (
        np.corrcoef(pt.get_values(adata, "b"), np.log(per(1, adata.X[:, :6])[:, 1] + 0.01))[0, 1]
        > 0.9
    )
    pt.preprocess(adata, feature_types="Antibody Capture", n_dims=2)
    np.testing.assert_array_equal(given(adata), adata.X[:, :6])


def test_a_plugin_gets_at_what_was_set_aside():
    @dataclass(frozen=True)
    class Both(pt.plugins.Embedder):
        """Embed by the guides."""

        contract = 1

        def embed(self, expression, context):
            guides = expression.annotations.set_aside()["CRISPR guides"]
            return pt.plugins.Embedding(guides.stack(lambda block: block.raw.toarray()))

    adata = with_features([*"AB"], modality=["CRISPR Guide Capture"] * 2 + ["RNA"] * 200)
    adata.obs["in_tissue"] = np.arange(300) > 0
    pt.preprocess(adata, Both(), key_added="both")
    np.testing.assert_array_equal(adata.obsm["both"][1:], adata.X[1:, :2])


@pytest.mark.parametrize(
    "names",
    [
        ["__no_feature", "__ambiguous", "N_unmapped"],
        ["NegControlCodeword_0500", "Blank-7", "NegPrb3", "SystemControl1"],
        ["chr1:9000-9500", "HTO_1", "CD3_TotalSeqB"],
        ["Time", "Event_length", "Width"],
    ],
    ids=lambda names: names[0],
)
def test_other_features_are_known_by_name(names):
    np.testing.assert_array_equal(given(with_features(names)), COUNTS)


def test_real_genes_and_traits_are_not_set_aside():
    names = ["NEGR1", "tim", "Time", "Width", "Cell length", "ADTRP", "HTT", "SSC4D"]
    biotypes = ["guide_RNA", "antisense_RNA", *["protein_coding"] * 206]
    assert len(expression_of(with_features(names, feature_type=biotypes)).genes) == 208
    table = with_features(["Time", "Width", "Center", "Negative1"])[:, :6].copy()
    pt.preprocess(table, values="traits")
    assert len(expression_of(table).genes) == 6


@pytest.mark.parametrize("mapper", ["mixture", "simplex"])
def test_a_target_of_traits_is_not_taken_for_normalised_counts(mapper):
    shares = per(1, 1 + COUNTS[:, :6] + NOISE[:, :6])
    pt.preprocess(reference := ad.AnnData(shares), values="traits")
    usage = pt.fit(reference, 3).usage
    np.testing.assert_allclose(pt.project(reference, ad.AnnData(shares), mapper), usage, atol=1e-3)


def test_peaks_alone_are_analysed(expected):
    adata = holding(COUNTS)
    adata.var["feature_types"] = "Peaks"
    np.testing.assert_allclose(usage_of(adata), expected, atol=1e-6)


def with_rows(rows, **columns):
    names = [f"row{number}" for number in range(300 + len(rows))]
    return ad.AnnData(np.vstack([COUNTS, rows]), pd.DataFrame(columns, names), SIMULATED.var[[]])


def droplets(depths, shares=COUNTS.sum(axis=0) / COUNTS.sum()):  # noqa: B008
    return np.random.default_rng(1).poisson(np.outer(depths, shares))


NOT_CELLS = {
    "droplets": lambda: with_rows(droplets(np.tile([1, 2, 15, 25, 30], 300))),
    "glass": lambda: with_rows(droplets([400] * 50), in_tissue=["1"] * 300 + ["0"] * 50),
    "CosMx": lambda: with_rows(droplets([9000]), cell_ID=[*range(1, 301), 0], fov=1),
    "Xenium": lambda: with_rows(droplets([9000]), cell_id=[*map(str, range(300)), "UNASSIGNED"]),
}


@pytest.mark.parametrize("kind", NOT_CELLS)
def test_rows_that_are_not_cells_are_left_out(kind, expected):
    usage = usage_of(adata := NOT_CELLS[kind]())
    np.testing.assert_allclose(usage[:300], expected, atol=1e-6)
    assert np.isnan(usage[300:]).all() and "Left out" in notes(adata)
    mapped = pt.project(adata, NOT_CELLS[kind](), "simplex")
    assert mapped[300:].isna().all(axis=None) and mapped[:300].notna().all(axis=None)
    pt.preprocess(adata, all_rows=True, n_dims=2)
    assert ((adata.obs["paretope_size_factor"] > 0) == adata.X.any(axis=1)).all()


def test_shallow_cells_stay():
    batch = np.random.default_rng(2).binomial(np.tile(COUNTS, (3, 1)).astype(int), 0.04)
    small = droplets([70] * 600, NOISE[0] ** 6 / np.sum(NOISE[0] ** 6))
    for rows in (batch, small):
        assert expression_of(with_rows(rows)).size_factors.all()
    among_droplets = with_rows(np.vstack([small[:40], NOT_CELLS["droplets"]().X[300:]]))
    assert np.count_nonzero(expression_of(among_droplets).size_factors) == 340


def test_a_gene_is_found_in_any_case_or_gets_its_closest_names(fitted):
    np.testing.assert_array_equal(pt.get_values(fitted, "GENE7"), pt.get_values(fitted, "gene7"))
    np.testing.assert_array_equal(pt.reconstruct(fitted, "Gene7"), pt.reconstruct(fitted, "gene7"))
    found = pt.characterize(fitted, "quantile", sample_key=None)
    assert pt.pl.enrichment(found, "A1", "GENE7").lines[0].get_label() == " gene7"
    for ask in (pt.get_values, pt.reconstruct):
        with pytest.raises(InputError, match="closest names are 'gene123'"):
            ask(fitted, "gnee123")
    for option in ({"exclude": "gnee123"}, {"genes": ["GENE1", "gnee123"]}):
        with pytest.raises(InputError, match="closest names are 'gene123'"):
            pt.preprocess(fitted, **option)
