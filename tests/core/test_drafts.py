"""Changes that are made at once, and taken back."""

import numpy as np
import pytest

import paretope as pt
from paretope.errors import InputError


def test_a_draft_shares_the_arrays_and_reaches_the_original_only_when_committed(fitted):
    pt.characterize(fitted)
    usage, columns, draft = fitted.obsm["archetypes"], fitted.obs.copy(), pt.Draft(fitted)
    assert draft.adata.X is fitted.X and draft.adata.obsm["X_pca"] is fitted.obsm["X_pca"]
    pt.fit(draft.adata, 4)
    assert pt.get_fit(fitted).n_archetypes == 3 and fitted.obs.equals(columns)
    fitted.obs["mine"], fitted.obsm["X_umap"] = 1, np.zeros((fitted.n_obs, 2))
    draft.commit()
    assert pt.get_fit(fitted).n_archetypes == fitted.obs["archetypes_dominant"].nunique() == 4
    assert draft.losses() == ["Replaced the fit 'archetypes'.", "Dropped the findings 'profiles'."]
    draft.revert()
    assert fitted.obsm["archetypes"] is usage and list(pt.get_findings(fitted)) == ["profiles"]
    assert fitted.obs.drop(columns="mine").equals(columns) and "X_umap" in fitted.obsm


@pytest.mark.parametrize(
    "meddle", [pt.characterize, lambda adata: adata._inplace_subset_obs(np.arange(100))]
)
def test_a_change_that_was_made_since_is_never_overwritten(fitted, meddle):
    draft = pt.Draft(fitted)
    pt.fit(draft.adata, 4)
    draft.commit()
    meddle(fitted)
    with pytest.raises(InputError, match="changed since"):
        draft.revert()
    assert pt.get_fit(fitted).n_archetypes == 4


def test_a_draft_of_a_view_leaves_the_whole_alone(fitted):
    draft = pt.Draft(part := fitted[:300])
    pt.preprocess(draft.adata)
    pt.fit(draft.adata, 4)
    draft.commit()
    assert (pt.get_fit(part).n_archetypes, pt.get_fit(fitted).n_archetypes) == (4, 3)
