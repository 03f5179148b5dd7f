import numpy as np
import pytest
import scanpy as sc

import paretope as pt
from paretope.errors import InputError
from paretope.toolkit.matching import correlations


@pytest.mark.parametrize("logged", [False, True])
def test_the_references_own_cells_get_their_fitted_usages(fitted, logged):
    target = fitted[::5, ::-1].copy()
    if logged:
        sc.pp.normalize_total(target, target_sum=1e4)
        sc.pp.log1p(target)
    np.testing.assert_allclose(
        pt.project(fitted, target, "simplex"), fitted.obsm["archetypes"][::5], atol=1e-4
    )


def test_a_panel_of_genes_recovers_the_usages(fitted):
    target = fitted[:, :100].copy()
    target.X = target.X.toarray() * (np.arange(600) > 0)[:, None]
    usage = pt.project(fitted, target, "simplex").to_numpy()
    assert np.isnan(usage[0]).all()
    assert np.diag(correlations(usage[1:], fitted.obsm["archetypes"][1:])).min() > 0.9


def test_it_needs_a_fit(fitted):
    with pytest.raises(InputError, match="needs cells"):
        pt.project(pt.characterize(fitted).wide(), fitted, "simplex")


def test_a_linear_fit_reconstructs_shares(fitted):
    truth = fitted.obsm["true_usage"] @ fitted.varm["true_programs"].T
    shares = pt.reconstruct(fitted, ["gene7", "gene2"], cells=[5, 9])
    np.testing.assert_allclose(shares, truth[np.ix_([5, 9], [7, 2])], rtol=0.25)


def test_a_single_log_normalised_cell_is_not_normalised_twice(fitted):
    cell = fitted[:1].copy()
    cell.X = cell.X.log1p()
    np.testing.assert_allclose(
        pt.project(fitted, cell, "simplex"), fitted.obsm["archetypes"][:1], atol=1e-4
    )
