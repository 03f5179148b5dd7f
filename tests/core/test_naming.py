"""Names that a store cannot hold."""

import re

import pytest

import paretope as pt
from paretope.errors import InputError


def suggestion(adata, name):
    with pytest.raises(InputError) as refusal:
        pt.require_column_name(adata, name)
    return re.search(r"such as '(.*)'\.$", str(refusal.value))[1]


@pytest.mark.parametrize(
    "name",
    ["a/b", "a\\b", "a:b", "", "..", "zarr.json", "_index", "NUL", "end ", "x" * 300, "Tumour"],
)
def test_a_refused_name_comes_with_one_that_works(counts, name):
    counts.obs["tumour"] = 1
    pt.require_column_name(counts, suggestion(counts, name))


def test_spatial_data_has_stricter_rules(counts):
    counts.obs["region"] = "a"
    for name in ("CD8+", "tumour edge", "Müller", "region"):
        pt.require_column_name(counts, name)
    counts.uns["spatialdata_attrs"] = {"region_key": "region", "instance_key": "id"}
    suggested = [suggestion(counts, name) for name in ("CD8+", "tumour edge", "Region", "region")]
    assert suggested == ["CD8_pos", "tumour_edge", "Region_2", "region_2"]
