"""Each vendor's files, laid out as the instrument, its aligners or GEO give them."""

import gzip
import io
import json

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from PIL import Image
from scipy import sparse
from scipy.io import mmwrite

import paretope as pt
from paretope.errors import InputError
from paretope_plugins.readers.vendors.cosmx import CosMx
from paretope_plugins.readers.vendors.counts import write_counts
from paretope_plugins.readers.vendors.vizgen import Vizgen
from paretope_plugins.readers.vendors.xenium import Xenium

X = np.random.default_rng(0).poisson(2, (6, 4))
CELLS, GENES = [f"AAC{i}-1" for i in range(6)], ["Alb", "NA", "Glul", "Alb"]
IDS = [f"ENSG{i}" for i in range(4)]
V2 = [f"{each}\t{name}" for each, name in zip(IDS, GENES, strict=True)]
V3 = [f"{each}\tGene Expression" for each in V2[:3]] + [f"{V2[3]}\tAntibody Capture"]
XY = np.arange(12).reshape(6, 2) * 10


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        mmwrite(buffer := io.BytesIO(), sparse.coo_matrix(content))
        content = buffer.getvalue()
    elif not isinstance(content, bytes):
        content = "".join(f"{line}\n" for line in content).encode()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def triplet(root, name, x=X, features=V3, cells=CELLS):
    """Write the three files, whose names take the place of {} in `name`."""
    listed = "features.tsv" if features is V3 else "genes.tsv"
    put(root / name.format(listed), features)
    put(root / name.format("barcodes.tsv"), cells)
    return put(root / name.format("matrix.mtx"), x.T)


def h5(path, x=X):
    path.parent.mkdir(parents=True, exist_ok=True)
    adata = ad.AnnData(sparse.csr_matrix(x), {"obs_names": CELLS}, {"var_names": IDS})
    return put(path, write_counts(adata, path).read_bytes())


def assert_counts(adata, x=X):
    np.testing.assert_array_equal(adata.X.toarray(), x)


@pytest.mark.parametrize("features", [V2, V3])
@pytest.mark.parametrize("name", ["{}", "{}.gz", "GSM1_T_cells_{}.gz", "GSM1.{}", "outs/raw/{}"])
def test_a_triplet_opens_by_its_folder_or_matrix_with_all_features(tmp_path, name, features):
    for path in (triplet(tmp_path, name, features=features), tmp_path):
        assert_counts(adata := pt.read(path))
        assert [*adata.var_names] == GENES and [*adata.var["gene_ids"]] == IDS
        assert [*adata.obs_names] == CELLS
    assert features is V2 or adata.var["feature_types"].iloc[-1] == "Antibody Capture"


@pytest.mark.parametrize(
    ("wanted", "others"),
    [
        ("outs/filtered_feature_bc_matrix", ["outs/raw_feature_bc_matrix", "older"]),
        ("run/outs/filtered_gene_bc_matrices/hg19", ["run/outs/raw_gene_bc_matrices/hg19"]),
        ("a_Solo.out/Gene/filtered", ["a_Solo.out/Gene/raw", "a_Solo.out/SJ/raw"]),
        ("Solo.out/GeneFull/filtered", ["Solo.out/Gene/filtered", "Solo.out/Velocyto/filtered"]),
        (
            "outs/per_sample_outs/a/count/sample_filtered_feature_bc_matrix",
            ["outs/multi/count/raw_feature_bc_matrix"],
        ),
    ],
)
def test_a_pipelines_folder_gives_its_called_cells(tmp_path, wanted, others):
    triplet(tmp_path / wanted, "{}")
    for other in others:
        triplet(tmp_path / other, "{}", X + 1)
    assert_counts(pt.read(tmp_path))
    assert_counts(pt.read(tmp_path / others[0]), X + 1)


@pytest.mark.parametrize(
    "name", ["@_{}.gz", "@/outs/filtered_feature_bc_matrix/{}", "outs/per_sample_outs/@/count/{}"]
)
def test_samples_are_joined_or_chosen(tmp_path, name):
    samples = {"sample_1": X, "sample_10": X + 1}
    for sample, x in samples.items():
        triplet(tmp_path, name.replace("@", sample), x)
    assert_counts(adata := pt.read(tmp_path), np.vstack([X, X + 1]))
    assert [*adata.obs["sample"]] == [*np.repeat([*samples], 6)] and adata.obs_names.is_unique
    assert [*adata.var_names] == GENES
    assert_counts(pt.read(tmp_path, sample="sample_10"), X + 1)
    with pytest.raises(InputError, match="Unknown sample 'b'.*'sample_1', 'sample_10'"):
        pt.read(tmp_path, sample="b")


def test_a_series_shares_its_genes_and_samples_keep_their_barcodes(tmp_path):
    put(tmp_path / "GSE9_genes.tsv.gz", V2)
    for n in (1, 2):
        put(tmp_path / f"GSM{n}_matrix_day{n}.mtx.gz", X[:-n].T)
        put(tmp_path / f"GSM{n}_barcodes.tsv.gz", CELLS[:-n])
    assert pt.read(tmp_path).obs["sample"].value_counts().to_dict() == {
        "GSM1_day1": 5,
        "GSM2_day2": 4,
    }
    (tmp_path / "GSM2_barcodes.tsv.gz").unlink()
    with pytest.raises(InputError, match="day2.mtx.gz needs its sample's barcodes.tsv"):
        pt.read(tmp_path)


def test_samples_are_matched_by_gene_and_other_assays_are_not_joined(tmp_path):
    triplet(tmp_path, "a_{}", features=V2)
    triplet(tmp_path, "b_{}", X[:, :0:-1], V2[:0:-1])
    assert_counts(pt.read(tmp_path), np.vstack([X[:, 1:]] * 2))
    triplet(tmp_path, "c_{}", X[:, :1], ["CD3_ADT"])
    with pytest.raises(InputError, match="'a' and 'c' have different features.*sample="):
        pt.read(tmp_path)


def test_two_matrices_of_the_same_cells_are_not_taken_for_samples(tmp_path):
    triplet(tmp_path, "GSE1_{}")
    logs = put(tmp_path / "GSE1_lognorm.mtx", X.T / 2)
    with pytest.raises(InputError, match="would serve both GSE1_matrix.mtx and GSE1_lognorm.mtx"):
        pt.read(tmp_path)
    assert_counts(pt.read(logs), X / 2)


def test_two_genomes_stand_side_by_side(tmp_path):
    with h5py.File(path := tmp_path / "barnyard.h5", "w") as file:
        for genome, rows in (("hg19", slice(4)), ("mm10", slice(3, 6))):
            genes, part = [f"{genome}_{each}" for each in IDS], sparse.csr_matrix(X[rows])
            triplet(
                tmp_path / "filtered_gene_bc_matrices" / genome, "{}", X[rows], genes, CELLS[rows]
            )
            names, cells = np.array(genes, "S"), np.array(CELLS[rows], "S")
            group = file.create_group(genome)
            group.update(data=part.data, indices=part.indices, indptr=part.indptr)
            group.update(shape=part.shape[::-1], genes=names, gene_names=names, barcodes=cells)
    both = np.hstack([X * (np.arange(6) < 4)[:, None], X * (np.arange(6) >= 3)[:, None]])
    for each in (path, tmp_path / "filtered_gene_bc_matrices"):
        assert_counts(adata := pt.read(each), both)
        assert [*adata.var["genome"]] == ["hg19"] * 4 + ["mm10"] * 4


def test_peaks_are_named_by_their_place(tmp_path):
    triplet(folder := tmp_path / "filtered_peak_bc_matrix", "{}").with_name("features.tsv").unlink()
    put(folder / "peaks.bed", ["# id=run", *(f"chr1\t{i}0\t{i}9" for i in range(1, 5))])
    triplet(tmp_path / "filtered_tf_bc_matrix", "{}", X + 1)
    assert_counts(adata := pt.read(tmp_path))
    assert adata.var_names[0] == "chr1:10-19" and {*adata.var["feature_types"]} == {"Peaks"}


@pytest.mark.parametrize("n", [6, 4])
@pytest.mark.parametrize("kinds", [{"": 1}, {".mature": 1, ".nascent": 2, ".ambiguous": 0}])
def test_kallisto_has_cells_in_rows(tmp_path, kinds, n):
    lists = {"barcodes": CELLS[:n], "genes": IDS, "genes.names": GENES}
    for name, lines in lists.items():
        put(tmp_path / f"counts_unfiltered/cells_x_genes.{name}.txt", lines)
    for kind, times in kinds.items():
        put(tmp_path / f"counts_unfiltered/cells_x_genes{kind}.mtx", times * X[:n])
    assert_counts(adata := pt.read(tmp_path), sum(kinds.values()) * X[:n])
    assert [*adata.var_names] == GENES and [*adata.obs_names] == CELLS[:n]


def test_alevin_frys_three_columns_for_a_gene_are_summed(tmp_path):
    folder = tmp_path / "af_quant/alevin"
    put(folder / "quants_mat.mtx", np.hstack([X, 2 * X, 4 * X]))
    put(folder / "quants_mat_rows.txt", CELLS)
    put(folder / "quants_mat_cols.txt", [each + end for end in ("", "-U", "-A") for each in IDS])
    assert_counts(adata := pt.read(tmp_path), 7 * X)
    np.testing.assert_array_equal(adata.layers["unspliced"].toarray(), 2 * X)
    assert [*adata.var_names] == IDS


def test_parse_gives_all_samples_once_with_their_annotations(tmp_path):
    for name in ("all-sample/DGE_filtered", "all-sample/DGE_unfiltered", "liver/DGE_filtered"):
        put(tmp_path / name / "count_matrix.mtx", X + (name != "all-sample/DGE_filtered"))
        genes = [each.replace("\t", ",") + ",mm10" for each in V2]
        put(tmp_path / name / "all_genes.csv", ["gene_id,gene_name,genome", *genes])
        cells = [f"01_02_0{i},liver,{i}" for i in range(6)]
        put(tmp_path / name / "cell_metadata.csv", ["bc_wells,sample,tscp_count", *cells])
    assert_counts(adata := pt.read(tmp_path))
    assert [*adata.var_names] == GENES and adata.obs_names[1] == "01_02_01"
    assert adata.obs["tscp_count"].sum() == 15 and {*adata.obs["sample"]} == {"liver"}


def test_lists_written_from_r_lose_their_header_and_row_numbers(tmp_path):
    put(tmp_path / "counts.mtx", X.T)
    put(
        tmp_path / "my_barcodes.csv", ['"","x"', *(f'"{i + 1}","{c}"' for i, c in enumerate(CELLS))]
    )
    put(tmp_path / "genes.tsv", ['"x"', *(f'"{i + 1}"\t"{g}"' for i, g in enumerate(GENES))])
    adata = pt.read(tmp_path)
    assert [*adata.obs_names] == CELLS and [*adata.var_names] == GENES
    put(tmp_path / "genes.tsv", [*GENES, "Cyp2e1"])
    with pytest.raises(InputError, match="is 4 × 6, but my_barcodes.csv lists 6 cells and.* 5 f"):
        pt.read(tmp_path)


def visium(root, name, positions="tissue_positions.csv", pictures=("lowres",), shift=0):
    spots = {"in_tissue": [1] * 5 + [0], "array_row": 0, "array_col": 0}
    spots |= {"pxl_row_in_fullres": XY[:, 1] + shift, "pxl_col_in_fullres": XY[:, 0] + shift}
    table = pd.DataFrame(spots, pd.Index(CELLS, name="barcode"))[::-1]
    text = table.to_csv(header="list" not in positions).encode()
    parquet = "parquet" in positions
    put(root / name.format(positions), table.reset_index().to_parquet() if parquet else text)
    scales = {"tissue_lowres_scalef": 0.5, "spot_diameter_fullres": 7 + shift}
    put(root / name.format("scalefactors_json.json"), [json.dumps(scales)])
    for size in pictures:
        Image.new("RGB", (4, 3), (shift, 0, 0)).save(buffer := io.BytesIO(), "png")
        put(root / name.format(f"tissue_{size}_image.png"), buffer.getvalue())


@pytest.mark.parametrize(
    ("counts", "name", "positions", "pictures"),
    [
        ("raw_feature_bc_matrix.h5", "spatial/{}", "tissue_positions.csv", ["lowres"]),
        ("filtered_feature_bc_matrix/{}.gz", "spatial/{}", "tissue_positions_list.csv", []),
        ("GSM1_{}.gz", "GSM1_{}.gz", "tissue_positions_list.csv", ["lowres"]),
        (
            "GSM1_A_raw_feature_bc_matrix.h5.gz",
            "GSM1_spatial/{}.gz",
            "tissue_positions.parquet",
            [],
        ),
    ],
)
def test_visium_needs_only_counts_and_positions(tmp_path, counts, name, positions, pictures):
    file = h5(tmp_path / counts) if ".h5" in counts else triplet(tmp_path, counts)
    visium(tmp_path, name, positions, pictures)
    for path in (tmp_path, file):
        assert_counts(adata := pt.read(path))
        np.testing.assert_array_equal(adata.obsm["spatial"], XY)
        (section,) = pt.get_sections(adata)
        assert [*adata.obs["in_tissue"]] == [1] * 5 + [0]
        assert (len(section.images), section.diameter) == (len(pictures), 7)


def test_each_visium_sample_keeps_its_own_positions_and_picture(tmp_path):
    for shift in (0, 1):
        h5(tmp_path / f"GSM{shift}_filtered_feature_bc_matrix.h5")
        visium(tmp_path, f"GSM{shift}_{{}}.gz", shift=shift)
    pt.write(pt.read(tmp_path), stored := tmp_path / "both.h5ad")
    for shift, section in zip((0, 1), pt.get_sections(pt.read(stored)), strict=True):
        np.testing.assert_array_equal(section.coordinates, XY + shift)
        assert (section.images[0].levels[0].max(), section.diameter) == (shift, 7 + shift)


def test_one_slides_positions_are_not_lent_to_another(tmp_path):
    for sample in "ab":
        h5(tmp_path / f"{sample}_filtered_feature_bc_matrix.h5")
    visium(tmp_path, "spatial/{}")
    with pytest.raises(InputError, match="tissue_positions.csv would serve both a_"):
        pt.read(tmp_path)


def test_visium_hd_has_a_choice_of_bin(tmp_path):
    for size in (2, 8, 16):
        folder = tmp_path / f"outs/binned_outputs/square_{size:03}um"
        h5(folder / "filtered_feature_bc_matrix.h5", X + size)
        visium(folder, "spatial/{}", "tissue_positions.parquet", (), size)
    Image.new("RGB", (4, 3)).save(put(tmp_path / "outs/spatial/tissue_lowres_image.png", b""))
    for path, options, size in (
        (tmp_path, {}, 8),
        (tmp_path, {"bin_size": 2}, 2),
        (folder, {}, 16),
    ):
        assert_counts(adata := pt.read(path, **options), X + size)
        (section,) = pt.get_sections(adata)
        assert section.coordinates.min() == size and len(section.images) == 1
    with pytest.raises(InputError, match="Unknown bin_size 4. Choose from 2, 8, 16"):
        pt.read(tmp_path, bin_size=4)


@pytest.mark.parametrize("table", ["cells.csv.gz", "cells.parquet.gz"])
def test_xenium_opens_as_geo_gives_it(tmp_path, table):
    triplet(tmp_path, "GSM1_{}.gz")
    cells = pd.DataFrame(XY, columns=["x_centroid", "y_centroid"]).assign(cell_area=np.pi)
    ids = np.array(CELLS, "S" if "parquet" in table else "U")
    cells = cells.assign(cell_id=ids.astype(object))[::-1]
    content = cells.to_parquet() if "parquet" in table else cells.to_csv(index=False).encode()
    put(tmp_path / f"GSM1_{table}", content)
    (section,) = pt.get_sections(pt.read(tmp_path))
    np.testing.assert_array_equal(section.coordinates, XY)
    assert section.diameter == pytest.approx(2)


def test_vizgens_regions_keep_their_long_ids_and_blanks(tmp_path):
    ids = [str(10**38 + i) for i in range(6)]
    for region in ("region_0", "region_1"):
        counts = pd.DataFrame(X, ids, ["Alb", "Glul", "Pck1", "Blank-1"])
        put(tmp_path / region / "cell_by_gene.csv.gz", counts.to_csv().encode())
        cells = pd.DataFrame(XY, ids, ["center_x", "center_y"])[::-1]
        put(tmp_path / region / "cell_metadata.csv", cells.to_csv(index_label="EntityID").encode())
    assert_counts(adata := pt.read(tmp_path), np.vstack([X, X]))
    assert [*adata.var["feature_types"]] == ["Gene Expression"] * 3 + ["Blank Codeword"]
    for section in pt.get_sections(adata):
        np.testing.assert_array_equal(section.coordinates, XY)


def test_cosmx_marks_its_background_and_controls(tmp_path):
    ids = pd.MultiIndex.from_product([[1, 2], [0, 1, 2]], names=["fov", "cell_ID"])
    counts = pd.DataFrame(X, ids, ["ALB", "GLUL", "NegPrb3", "SystemControl1"])
    put(tmp_path / "Lung5_exprMat_file.csv.gz", counts.to_csv().encode())
    cells = pd.DataFrame(XY, ids, ["CenterX_global_px", "CenterY_global_px"]).drop(0, level=1)
    put(tmp_path / "Lung5_metadata_file.csv.gz", cells.to_csv().encode())
    assert_counts(adata := pt.read(tmp_path))
    assert [*adata.obs["in_tissue"]] == [0, 1, 1] * 2
    assert (adata.var["feature_types"] == "Gene Expression").sum() == 2
    np.testing.assert_array_equal(pt.get_sections(adata)[0].coordinates, cells)


@pytest.mark.parametrize("name", ["matrix.mtx", "matrix.mtx.gz", "features.tsv.gz"])
def test_a_truncated_file_in_a_folder_is_named(tmp_path, name):
    triplet(tmp_path, "{}.gz" if name.endswith(".gz") else "{}")
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-22])
    with pytest.raises(InputError, match=f"{name} cannot be read as .* It is truncated"):
        pt.read(tmp_path)


@pytest.mark.parametrize(("cells", "genes"), [("CellID", "Gene"), ("cell_names", "gene_names")])
def test_loom_gives_its_main_matrix_layers_and_annotations(tmp_path, cells, genes):
    with h5py.File(path := tmp_path / "cells.loom", "w") as file:
        file.update({"matrix": X.T, "layers/spliced": X.T // 2, f"col_attrs/{cells}": CELLS})
        file[f"row_attrs/{genes}"] = np.array(GENES, "S")
        file["col_attrs"].update(type=np.array(["M&#252;ller"] * 6, "S"), umap=XY)
    for each in (path, put(tmp_path / "cells.loom.gz", path.read_bytes())):
        assert_counts(adata := pt.read(each))
        assert [*adata.obs_names] == CELLS and [*adata.var_names] == GENES
        assert adata.layers["spliced"].sum() == (X // 2).sum() and adata.obsm["umap"].shape == (
            6,
            2,
        )
        assert {*adata.obs["type"]} == {"Müller"}


def test_bioformats2raw_holds_its_images_in_numbered_groups(tmp_path):
    pytest.importorskip("dask.array")
    layout = {"bioformats2raw.layout": 3}
    root = zarr.create_group(path := tmp_path / "slide.zarr", attributes=layout, zarr_format=2)
    for series in (0, 1):
        pyramid = {"multiscales": [{"datasets": [{"path": "0"}]}]}
        root.create_group(str(series), attributes=pyramid)["0"] = np.ones((1, 1, 1, 4 + series, 3))
    assert pt.read_image(path)[0].levels[0].shape == (4, 3)
    assert pt.read_image(path, series=1)[0].levels[0].shape == (5, 3)


TRIANGLE = np.array([[0, 0], [3, 0], [0, 2], [0, 0]])


def assert_outlined(adata):
    """Check that each cell but the first has a triangle at its own position."""
    for section in pt.get_sections(adata):
        found = section.read_outlines()
        assert sorted(found.cells) == [1, 2, 3, 4, 5] and {*found.sizes} == {4}
        expected = section.coordinates[found.cells, None] + TRIANGLE
        np.testing.assert_allclose(found.corners.reshape(-1, 4, 2), expected)


def placed(shift=0):
    return ad.AnnData(
        sparse.csr_matrix(X), {"obs_names": list("123456")}, obsm={"spatial": XY + shift}
    )


def test_each_xenium_sample_has_its_own_outlines(tmp_path):
    for shift in (0, 500):
        (folder := tmp_path / f"s{shift}").mkdir()
        Xenium.write_example(placed(shift), folder)
        corners = (XY[1:, None] + shift + TRIANGLE).reshape(-1, 2)
        table = pd.DataFrame(corners, np.arange(2, 7).repeat(4), ["vertex_x", "vertex_y"])
        put(folder / "cell_boundaries.csv.gz", table.to_csv(index_label="cell_id").encode())
    assert_outlined(pt.read(tmp_path))


def test_visium_hds_segmented_cells_have_centres_and_outlines(tmp_path):
    adata, folder = placed(), tmp_path / "segmented_outputs"
    adata.obs_names = [f"cellid_00000000{n}-1" for n in range(6)]
    cells = [
        {"properties": {"cell_id": n}, "geometry": {"coordinates": [(XY[n] + TRIANGLE).tolist()]}}
        for n in reversed(range(6))
    ]
    put(folder / "cell_segmentations.geojson", [json.dumps({"features": cells})])
    write_counts(adata, folder / "filtered_feature_cell_matrix.h5")
    (section,) = pt.get_sections(pt.read(folder))
    np.testing.assert_allclose(section.coordinates, XY + np.array([1, 2 / 3]))
    assert [*section.read_outlines().cells] == [5, 4, 3, 2, 1, 0]


def test_cosmx_has_outlines(tmp_path):
    CosMx.write_example(placed(), tmp_path)
    assert pt.get_sections(pt.read(tmp_path))[0].read_outlines is None
    table = pd.DataFrame(
        (XY[1:, None] + TRIANGLE).reshape(-1, 2), columns=["x_global_px", "y_global_px"]
    )
    table.assign(fov=1, cellID=np.arange(2, 7).repeat(4)).to_csv(tmp_path / "slide-polygons.csv")
    assert_outlined(pt.read(tmp_path))


def test_vizgens_outlines_are_those_of_the_middle_plane(tmp_path):
    shapely = pytest.importorskip("shapely")
    Vizgen.write_example(placed(), tmp_path)
    planes = [(n + 1, z, XY[n] + TRIANGLE * z) for n in range(1, 6) for z in range(3)]
    with h5py.File(put(tmp_path / "cell_boundaries/feature_data_0.hdf5", b""), "w") as file:
        for cell, z, ring in planes:
            file[f"featuredata/{cell}/zIndex_{z}/p_0/coordinates"] = ring[None]
    assert_outlined(pt.read(tmp_path))
    (tmp_path / "cell_boundaries/feature_data_0.hdf5").unlink()
    rows = [(cell, z, shapely.MultiPolygon([(ring, [])]).wkb) for cell, z, ring in planes]
    table = pd.DataFrame(rows, columns=["EntityID", "ZIndex", "Geometry"])
    table.to_parquet(tmp_path / "cell_boundaries.parquet")
    assert_outlined(pt.read(tmp_path))


def test_spatial_datas_shapes_are_joined_by_id_and_transformed(spatial_store):
    spatialdata = pytest.importorskip("spatialdata")
    store = spatialdata.read_zarr(path := spatial_store("circles"))
    assert pt.get_sections(pt.read(path))[0].read_outlines is None  # they are of one size
    store["cell_boundaries"] = spatialdata.to_polygons(store["circles"], buffer_resolution=1)
    store.write_element("cell_boundaries")
    (section,) = pt.get_sections(pt.read(path))
    found = section.read_outlines()
    offsets = found.corners.reshape(30, -1, 2) - section.coordinates[found.cells, None]
    np.testing.assert_allclose(
        [offsets.min(axis=1), offsets.max(axis=1)], np.repeat([[[-16, -8]], [[16, 8]]], 30, 1)
    )
