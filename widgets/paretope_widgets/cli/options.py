"""The commands' options. Plugins' parameters come from the plugins, through `--set`."""

from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path

from paretope import __version__


def parser() -> ArgumentParser:
    """Return the parser of all commands."""
    root = ArgumentParser(
        prog="paretope", description="Find the archetypes that cells are mixtures of."
    )
    root.add_argument("--version", action="version", version=f"paretope {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")

    demo = command("demo", "analyse simulated cells with known archetypes")
    demo.add_argument(
        "-o", "--out", type=Path, default=Path("paretope-demo"), help="the output folder"
    )
    demo.add_argument("--overwrite", action="store_true", help="replace earlier results there")

    _add_run(command("run", "go from counts to archetypes, their genes and a report"))

    add = command("view", "show a tissue and its archetypes in napari").add_argument
    add("input", help="an .h5ad file, a zarr or SpatialData store, or an instrument's output")
    _add_reader(add)
    add("--image", metavar="PATH", help="an OME-Zarr image to put behind the cells")
    add("--key", help="the fit or mapper's result to show first")
    add("--section", metavar="NAME", help="the section to show first")

    plugins = command("plugins", "list the installed plugins")
    actions = plugins.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("show", help="describe a plugin and its parameters").add_argument("name")
    actions.add_parser("check", help="run the conformance checks on a plugin").add_argument("name")

    add = command(
        "benchmark", "compare initializers, optimizers and coresets on your data"
    ).add_argument
    add("input", help="as for run, or an .npy embedding")
    _add_reader(add)
    add("-k", "--n-archetypes", type=int, metavar="K", required=True)
    add("--use-rep", metavar="KEY", help="fit this embedding in obsm")
    add("--n-dims", type=int, metavar="N", help="dimensions to fit (default: those above noise)")
    add("--seeds", type=int, default=3, metavar="N", help="fits for each row (default: 3)")
    add("--max-seconds", type=float, default=10, metavar="S", help="stop slower fits (default: 10)")
    return root


def _add_reader(add: Callable[..., object], what: str = "reader's option") -> None:
    add("--reader", metavar="NAME", help="read the input with this (default: told from its name)")
    add(
        "--set",
        metavar="NAME.PARAMETER=VALUE",
        action="append",
        default=[],
        help=f"set a {what}; repeatable",
    )


def _add_run(run: ArgumentParser) -> None:
    run.add_argument(
        "input",
        help="an .h5ad file, a zarr or SpatialData store, an instrument's output, or a table",
    )
    run.add_argument("-o", "--out", type=Path, required=True, help="the output folder")
    run.add_argument("--overwrite", action="store_true", help="replace earlier results there")
    run.add_argument("--seed", type=int, default=0, help="seeds every random choice (default: 0)")

    add = run.add_argument_group("data").add_argument
    add("--layer", help="read this layer instead of X")
    add(
        "--values",
        choices=["counts", "log", "scaled", "traits"],
        help="what the matrix holds (default: told from its values)",
    )
    add("--batch-key", metavar="COL", help="merge these batches with Harmony")
    add("--use-rep", metavar="KEY", help="fit this embedding in obsm")
    add("--n-dims", type=int, metavar="N", help="dimensions to fit (default: those above noise)")

    add = run.add_argument_group("tables (.csv, .tsv, .xlsx)").add_argument
    add(
        "--genes-in", choices=["rows", "columns"], help="the table holds expression, this way round"
    )
    add("--drop-missing", action="store_true", help="leave out rows that lack a value")
    add("--table", metavar="NAME", help="the sheet, or the table of a SpatialData store")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if ambiguous")
    add("--encoding", help="the text encoding, if not Unicode or Western European")

    add = run.add_argument_group("large data").add_argument
    add("--lazy", action="store_true", help="leave the matrix on disk (default: if it is large)")
    add(
        "--scheduler", metavar="ADDRESS", help="work on this dask cluster, which can read the input"
    )
    add("--in-place", action="store_true", help="also add the results to the input store")

    add = run.add_argument_group("tissue").add_argument
    add("--spatial", metavar="FILE", help="map the archetypes onto this tissue")
    add("--mapper", metavar="NAME", default="ulm", help="ulm for scores, or simplex for usages")
    add("--section-key", metavar="COL", help="the column of sections (default: looked for)")

    add = run.add_argument_group("fit").add_argument
    add(
        "-k",
        "--n-archetypes",
        type=int,
        metavar="K",
        help="archetypes (default: chosen from 2 to 8)",
    )
    add(
        "--delta",
        type=float,
        default=0.0,
        help="let archetypes reach beyond the cells by this share",
    )
    add("--restarts", type=int, default=1, metavar="N", help="keep the best of N starts")
    add("--robust", choices=["huber", "bisquare"], help="lower the weight of outliers")

    add = run.add_argument_group("what the archetypes do").add_argument
    add("--gene-sets", metavar="FILE", help="a GMT file, a network table, or a name like hallmark")
    add(
        "--sample-key", metavar="COL", help="the obs column of donors; also tests the other columns"
    )
    add("--condition", metavar="COL", help="compare these conditions, between samples")

    add = run.add_argument_group("plugins", "`paretope plugins` lists them").add_argument
    add("--initializer", metavar="NAME", default="aa++")
    add("--optimizer", metavar="NAME", default="active_set")
    add("--coreset", metavar="NAME")
    add("--criterion", metavar="NAME", action="append", help="choose K with these; repeatable")
    add(
        "--characterize",
        metavar="NAME",
        action="append",
        default=[],
        help="run this too; repeatable",
    )
    _add_reader(add, "plugin's parameter")
