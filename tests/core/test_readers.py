import json
import subprocess
import sys
from dataclasses import dataclass
from fnmatch import fnmatch
from importlib.resources import files

import anndata as ad
import numpy as np
import pytest

import paretope as pt
from paretope.errors import InputError, PluginError
from paretope.plugins import Contents, Reader
from paretope_widgets.cli import main
from paretope_widgets.napari.reader import get_reader


@dataclass(frozen=True)
class Grid(Reader):
    contract, opens, file_patterns = 1, "a grid of numbers", ("*.grid",)
    scale: float = 1

    def read(self, path, context):
        return ad.AnnData(self.scale * np.loadtxt(path))

    @classmethod
    def write_example(cls, adata, folder):
        np.savetxt(path := folder / "cells.grid", adata.X.toarray(), "%d")
        return path


@dataclass(frozen=True)
class Eager(Grid):
    file_patterns = ()

    @classmethod
    def can_open(cls, path):
        return True

    def read(self, path, context):
        return ad.AnnData(np.ones((1, 1)))


@dataclass(frozen=True)
class Crashes(Grid):
    @classmethod
    def can_open(cls, path):
        raise SystemExit("no licence")


@dataclass(frozen=True)
class Uninstalled(Grid):
    requires = {"no_such_module": "pip install grids"}  # noqa: RUF012


@dataclass(frozen=True)
class Pictured(Grid):
    def read(self, path, context):
        adata = super().read(path, context)
        adata.obsm["spatial"], adata.obs["field"] = adata.X[:, :2], list("aabb")
        regions = {"a": {"shade": 3, "diameter": 7}, "b": {"shade": 5}}
        return Contents(adata, diameter=np.float32(2), region_key="field", regions=regions)

    def images(self, path, region):
        pixels = np.full((2, 2), self.scale * region.facts["shade"])
        labels = pt.Image("masks", [pixels], np.eye(3), region.obs.index.to_numpy(int))
        return [pt.Image(region.name, [pixels], np.eye(3)), labels]


@pytest.fixture
def grid(tmp_path):
    np.savetxt(path := tmp_path / "cells.GRID", np.eye(4))
    return path


@pytest.fixture
def offer():
    """Offer classes as an installed package does, which nothing checks beforehand."""
    offered = []

    class Package:
        @pt.plugins.hookimpl
        def paretope_readers(self):
            return offered

    def add(cls):
        offered.append(pt.plugins.Offer("reader", cls.__name__.lower(), "lab", "1", lambda: cls))

    pt.plugins.hooks.register(package := Package())
    yield add
    pt.plugins.hooks.unregister(package)


def test_a_reader_is_chosen_named_or_configured_and_gets_only_its_options(offer, grid):
    offer(Grid)
    assert pt.read(grid, scale=2, lazy=True, genes_in="rows").X.max() == 2
    other = grid.rename(grid.with_name("cells.txt"))
    assert pt.read(other, reader="grid").shape == (4, 4)
    assert pt.read(other, reader=Grid(3)).X.max() == 3
    with pytest.raises(InputError, match="Unknown Grid parameter 'size'. Choose from 'scale'"):
        pt.read(other, reader="grid", size=2)
    with pytest.raises(InputError, match="Unknown reader 'grids'"):
        pt.read(other, reader="grids")
    with pytest.raises(InputError, match="does not read images"):
        pt.read_image(other, reader="grid")


def test_a_configured_reader_keeps_the_options_that_read_also_has(counts, tmp_path):
    pt.write(counts, path := tmp_path / "cells.h5ad")
    lazy = pt.plugins.create(Reader, "h5ad", lazy=True)
    assert type(pt.read(path, reader=lazy).X) is type(pt.read(path, lazy=True).X)
    assert type(pt.read(path, reader=lazy).X) is not type(pt.read(path).X)


def test_broken_and_eager_readers_harm_no_other_format(offer, grid, counts, tmp_path):
    for cls in (Crashes, Eager, Grid, Uninstalled):
        offer(cls)
    pt.write(counts, tmp_path / "cells.zarr")
    counts.to_df().to_csv(tmp_path / "cells.csv")
    found = [pt.find_reader(tmp_path / name) for name in ("cells.zarr", "cells.csv", grid.name)]
    assert found == ["paretope:zarr", "paretope:table", "lab:grid"]


def test_an_unknown_format_lists_what_is_read_and_what_is_broken(offer, tmp_path):
    for cls in (Crashes, Uninstalled):
        offer(cls)
    (path := tmp_path / "letter.pdf").touch()
    with pytest.raises(InputError, match="h5ad.*Xenium.*a grid of.*no licence.*pip install grids"):
        pt.read(path)
    assert get_reader(str(path)) is None


def test_an_instruments_folder_is_not_taken_for_the_matrix_in_it(tmp_path):
    (tmp_path / "matrix.mtx.gz").touch()
    assert pt.find_reader(tmp_path) == "paretope:10x"
    (tmp_path / "cell_feature_matrix.h5").touch()
    assert pt.find_reader(tmp_path) == "paretope:xenium"


def test_choosing_a_reader_imports_no_heavy_library(tmp_path):
    (path := tmp_path / "cells.npy").touch()
    heavy = {"scanpy", "squidpy", "spatialdata", "matplotlib", "sklearn", "clevercsv"}
    code = "import sys, paretope as pt; pt.find_reader(sys.argv[1]); "
    code += f"print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "set()\n"


def test_a_reader_that_returns_no_anndata_is_blamed(grid):
    @dataclass(frozen=True)
    class Bare(Grid):
        def read(self, path, context):
            return np.eye(2)

    with pytest.raises(PluginError, match="'bare' broke its contract"):
        pt.read(grid, reader=Bare())


def test_pictures_come_through_the_recorded_reader_with_its_options(register, grid, tmp_path):
    register(Grid)
    register(Pictured)
    pt.write(pt.read(grid, reader="pictured", scale=10), stored := tmp_path / "result.h5ad")
    sections = pt.get_sections(pt.read(stored))
    assert [each.diameter for each in sections] == [7, 2]
    assert [[image.levels[0].max() for image in each.images] for each in sections] == [[30], [50]]
    assert sections[1].segmentation[1].tolist() == [2, 3]
    pt.plugins.unregister(Pictured)
    assert pt.get_sections(pt.read(stored))[0].images == []


def test_pictures_of_a_result_that_recorded_no_reader_are_found(spatial_store):
    adata = pt.read(path := spatial_store("masks"))
    regions = {"masks": {"system": "slide", "diameter": 38.0}}
    record = json.dumps({"spatial_data": str(path), "table": "table", "regions": regions})
    adata.uns["paretope_origin"] = {"role": "origin", "record": record, "paretope_format": 1}
    (section,) = pt.get_sections(adata)
    assert [image.name for image in section.images] == ["stain"] and section.diameter == 38
    np.testing.assert_array_equal(section.segmentation[1], adata.obs["id"])


@dataclass(frozen=True)
class Noisy(Grid):
    def read(self, path, context):
        adata = super().read(path, context)
        adata.obs["draw"] = np.random.default_rng().random(adata.n_obs)
        return adata


@dataclass(frozen=True)
class Litters(Grid):
    def read(self, path, context):
        path.with_suffix(".cache").touch()
        return super().read(path, context)


@dataclass(frozen=True)
class Lenient(Grid):
    def read(self, path, context):
        return ad.AnnData(np.genfromtxt(path, invalid_raise=False))


@dataclass(frozen=True)
class Blank(Grid):
    def read(self, path, context):
        return ad.AnnData(np.nan * np.loadtxt(path))


@pytest.mark.filterwarnings("ignore:Some errors were detected")
@pytest.mark.parametrize(
    ("reader", "name"),
    [
        (Grid(scale=2), "valid_output"),
        (Noisy(), "deterministic"),
        (Litters(), "leaves_inputs_untouched"),
        (Eager(), "declines_foreign_files"),
        (Lenient(), "refuses_truncated_file"),
        (Blank(), "reaches_a_report"),
    ],
)
def test_each_check_catches_its_fault(reader, name):
    (check,) = [each for each in pt.testing.checks_for(reader) if each.__name__ == name]
    check(Grid())
    with pytest.raises((AssertionError, InputError)):
        check(reader)


@pytest.fixture
def spots(tmp_path):
    reader = pytest.importorskip("paretope_example.reader")
    tissue = pt.simulate.tissue(300, 100, 3)
    return reader.Spots.write_example(tissue, tmp_path), tissue.obsm["spatial"]


def test_the_example_format_opens_in_python_and_on_the_command_line(spots, tmp_path, capsys):
    path, pixels = spots
    np.testing.assert_array_equal(pt.read(path).obsm["spatial"], pixels)
    run = ["run", str(path), "-k", "3", "-o", str(tmp_path / "out")]
    assert main([*run, "--set", "table.genes_in=rows"]) == 1
    assert "Unknown plugin in --set 'table'" in capsys.readouterr().err
    assert main([*run, "--set", "spots.pixel_size=0.5"]) == 0
    (result,) = (tmp_path / "out").glob("*.zarr")
    np.testing.assert_array_equal(pt.read(result).obsm["spatial"], pixels / 2)
    renamed = str(path.rename(tmp_path / "tissue.dat"))
    assert main(["run", renamed, "--reader", "spots", *run[2:], "--overwrite"]) == 0


def test_the_example_format_opens_through_naparis_hook(spots):
    npe2 = pytest.importorskip("npe2")
    pytest.importorskip("napari")
    path, pixels = spots
    npe2.PluginManager.instance().discover()
    ((points, options, kind),) = npe2.read([str(path)], stack=False, plugin_name="paretope")
    assert (kind, options["size"]) == ("points", 2)
    np.testing.assert_allclose(points, pixels[:, ::-1])


def test_napari_offers_paretope_for_every_name_but_a_pictures():
    npe2 = pytest.importorskip("npe2")
    manifest = npe2.PluginManifest.from_file(str(files("paretope_widgets.napari") / "napari.yaml"))
    patterns = manifest.contributions.readers[0].filename_patterns
    pictures = ["tif", "tiff", "png", "jpg", "jpeg"]
    others = ["h5ad", "loom", "gef", "hdf", "gff", "mif", "aiff", "log", "eng", "mpg", "seg"]
    declined = [s for s in pictures + others if not any(fnmatch(f"a.{s}", p) for p in patterns)]
    assert declined == pictures
