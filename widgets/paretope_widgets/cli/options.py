"""The commands' options. Plugins' parameters come from the plugins, through `--set`."""

from argparse import ArgumentParser, BooleanOptionalAction
from collections.abc import Callable
from pathlib import Path

from paretope import __version__, defaults


def parser() -> ArgumentParser:
    """Return the parser of all commands."""
    root = ArgumentParser(
        prog="paretope", description="Find the archetypes that cells are mixtures of."
    )
    root.add_argument("--version", action="version", version=f"paretope {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    demo = command("demo", "Analyse simulated cells with known archetypes.")
    demo.add_argument(
        "-o",
        "--out",
        type=Path,
        default=Path("paretope-demo"),
        help="Write the results to this folder.",
    )
    demo.add_argument(
        "--overwrite", action="store_true", help="Replace any earlier results in that folder."
    )

    _add_run(command("run", "Go from counts to archetypes, their genes and a report."))

    _add_project(command("project", "Map saved archetypes onto other cells or a tissue."))

    add = command("reference", "Save a fit as a small file without cells.").add_argument
    add("input", help="Read the fit from this store, such as the result.zarr of a run.")
    add("-o", "--out", type=Path, required=True, help="Write this .h5ad file.")
    add("--overwrite", action="store_true", help="Replace an earlier reference of that name.")
    _add_key(add)

    add = command("view", "Show a tissue and its archetypes in napari.").add_argument
    add("input", help="Open this .h5ad file, zarr or SpatialData store, or instrument's output.")
    _add_reader(add)
    add("--image", metavar="PATH", help="Put this OME-Zarr image behind the cells.")
    add("--key", help="Show this fit or mapper's result first.")
    add("--section", metavar="NAME", help="Show this section first.")

    plugins = command("plugins", "List the installed plugins.")
    named = "Give the plugin's name, or provider:name if several packages have it."
    actions = plugins.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("show", help="Describe a plugin and its parameters.").add_argument(
        "name", help=named
    )
    actions.add_parser("check", help="Run the conformance checks on a plugin.").add_argument(
        "name", help=named
    )

    add = command(
        "benchmark", "Compare initializers, optimizers and coresets on your data."
    ).add_argument
    add("input", help="Read this file, which may also be an .npy embedding.")
    _add_reader(add)
    add("-k", "--n-archetypes", type=int, metavar="K", required=True, help="Fit K archetypes.")
    _add_space(add)
    add(
        "--seeds",
        type=int,
        default=3,
        metavar="N",
        help="Make N fits for each row of the table. The default is 3.",
    )
    add(
        "--max-seconds",
        type=float,
        default=10,
        metavar="S",
        help="Stop a fit after S seconds. The default is 10.",
    )
    return root


def _add_space(add: Callable[..., object]) -> None:
    add("--use-rep", metavar="KEY", help="Fit this embedding in obsm.")
    add(
        "--n-dims",
        type=int,
        metavar="N",
        help="Fit N dimensions. By default the embedder chooses them.",
    )


def _add_reader(add: Callable[..., object], what: str = "reader's option") -> None:
    add(
        "--reader",
        metavar="NAME",
        help="Read the input with this plugin. By default the path tells which.",
    )
    add(
        "--set",
        metavar="NAME.PARAMETER=VALUE",
        action="append",
        default=[],
        help=f"Set a {what}. This option can be repeated.",
    )


def _add_plugin(add: Callable[..., object], option: str, default: str, sentence: str) -> None:
    name = default.partition(":")[2]
    add(option, metavar="NAME", default=default, help=f"{sentence} The default is {name}.")


def _add_key(add: Callable[..., object]) -> None:
    add("--key", default="archetypes", help="Take the fit under this key, if there are several.")


def _add_output(add: Callable[..., object]) -> None:
    add("-o", "--out", type=Path, required=True, help="Write the results to this folder.")
    add("--overwrite", action="store_true", help="Replace any earlier results in that folder.")
    add("--seed", type=int, default=0, help="This seeds every random choice. The default is 0.")


def _add_encoding(add: Callable[..., object]) -> None:
    add("--encoding", help="Give the encoding of the table or the gene sets, if it is not UTF-8.")


def _add_lazy(add: Callable[..., object]) -> None:
    add(
        "--lazy",
        action="store_true",
        help="Leave the matrix on disk. By default only a large one stays there.",
    )


def _add_mapping(add: Callable[..., object]) -> None:
    _add_plugin(add, "--mapper", defaults.MAPPER, "This plugin does the mapping.")
    add(
        "--section-key",
        metavar="COL",
        help="This obs column holds the sections. By default it is looked for.",
    )


def _add_describing(command: ArgumentParser) -> None:
    add = command.add_argument_group("what the archetypes do").add_argument
    add(
        "--gene-sets",
        metavar="FILE",
        help="Score the gene sets in this GMT file, network table, or resource such as hallmark.",
    )
    add(
        "--sample-key",
        metavar="COL",
        help="This obs column holds the donors. With it, the other columns are tested too.",
    )
    add(
        "--condition",
        metavar="COL",
        help="Compare the conditions in this obs column between samples.",
    )
    add(
        "--characterize",
        metavar="NAME",
        action="append",
        default=[],
        help="Run this characterizer too. This option can be repeated.",
    )


def _add_project(project: ArgumentParser) -> None:
    add = project.add_argument
    add("reference", help="Map this saved reference, store with a fit, or table of profiles.")
    add("input", help="Place the cells or spots of this file, store or instrument's output.")
    _add_output(add)
    _add_key(add)
    add("--layer", help="Read this layer, or X. By default the one nearest to counts is read.")
    _add_lazy(add)
    _add_encoding(add)
    _add_mapping(add)
    _add_reader(add, "plugin's parameter")
    _add_describing(project)


def _add_run(run: ArgumentParser) -> None:
    run.add_argument(
        "input",
        help="Read this .h5ad file, zarr or SpatialData store, instrument's output, or table.",
    )
    _add_output(run.add_argument)

    add = run.add_argument_group("data").add_argument
    add("--layer", help="Read this layer, or X. By default the one nearest to counts is read.")
    add("--use-raw", action=BooleanOptionalAction, help="Read raw.X, or else read X.")
    add(
        "--values",
        choices=["counts", "log", "scaled", "traits"],
        help="Say what the matrix holds. By default its values tell.",
    )
    add(
        "--feature-types",
        metavar="TYPE",
        action="append",
        help="Analyse these features, such as antibodies, or all. By default the genes are.",
    )
    add(
        "--all-rows",
        action="store_true",
        help="Also fit empty droplets, spots beside the tissue and an instrument's background.",
    )
    add(
        "--groupby",
        metavar="COL",
        help="Analyse each group in this obs column, such as each cell type, on its own.",
    )
    add(
        "--baseline-key",
        metavar="COL",
        help="Give each sample in this obs column a baseline, and fit the programs they share.",
    )
    add(
        "--batch-key", metavar="COL", help="Have the embedder merge the batches in this obs column."
    )
    _add_space(add)

    add = run.add_argument_group("tables (.csv, .tsv, .xlsx)").add_argument
    add(
        "--genes-in",
        choices=["rows", "columns"],
        help="Read the table as expression, with its genes in the rows or in the columns.",
    )
    add("--drop-missing", action="store_true", help="Leave out the rows that lack a value.")
    add(
        "--table",
        metavar="NAME",
        help="Read this sheet of a workbook, or this table of a SpatialData store.",
    )
    add(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="Give the decimal mark, if the table leaves it in doubt.",
    )
    _add_encoding(add)

    add = run.add_argument_group("large data").add_argument
    _add_lazy(add)
    add(
        "--scheduler",
        metavar="ADDRESS",
        help="Work on this dask cluster, whose workers must be able to read the input.",
    )
    add("--in-place", action="store_true", help="Also add the results to the input store.")

    add = run.add_argument_group("tissue").add_argument
    add(
        "--spatial",
        metavar="FILE",
        help="Map the archetypes, or a saved reference, onto this tissue.",
    )
    _add_mapping(add)

    add = run.add_argument_group("fit").add_argument
    add(
        "-k",
        "--n-archetypes",
        type=int,
        metavar="K",
        help="Fit K archetypes. By default the finest number that replicates is taken.",
    )
    add(
        "--delta",
        type=float,
        default=0.0,
        help="Let archetypes reach beyond the cells by this share.",
    )
    add("--restarts", type=int, default=1, metavar="N", help="Keep the best of N starts.")
    add(
        "--robust", choices=["huber", "bisquare"], help="Lower the weight of outliers by this rule."
    )

    _add_describing(run)

    add = run.add_argument_group(
        "plugins", "`paretope plugins` lists those that are installed."
    ).add_argument
    _add_plugin(add, "--embedder", defaults.EMBEDDER, "This plugin gives the cells coordinates.")
    _add_plugin(add, "--initializer", defaults.INITIALIZER, "This plugin starts each fit.")
    _add_plugin(add, "--optimizer", defaults.OPTIMIZER, "This plugin fits the archetypes.")
    add("--coreset", metavar="NAME", help="Fit the sample of cells that this plugin draws.")
    add(
        "--criterion",
        metavar="NAME",
        action="append",
        help="Choose K with this criterion. This option can be repeated.",
    )
    _add_reader(add, "plugin's parameter")
