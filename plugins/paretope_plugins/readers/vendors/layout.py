"""Finding samples' files by their names.

Vendors name files and folders with a small vocabulary. What else a name holds, such as GEO's
accession, tells the sample.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from paretope.errors import InputError

PACKED = r"(\.gz|\.bz2)?"

# The words that say what a file holds, and those that stand around them.
_CONTENT = (
    r"matrix|matrices|barcodes?|features?|genes?|peaks|positions|scalefactors|image|metadata"
    r"|exprmat|boundaries|polygons|segmentations|quants"
)
_WORD = (
    rf"{_CONTENT}|(un)?filtered|raw|bc|h5|mex|outs?|counts?|multi|solo|peak|cells|dge|genefull"
    r"|exonoverintron|ex50pas|(un)?spliced|alevin|af.quant|spatial|list|json|file|hires|lowres"
    r"|per.sample|all.(sample|well)|binned.outputs|square.\d+um|micron.space"
    # These may also name a sample.
    r"|sample(?=.(filtered|raw|feature))|tissue(?=.(positions|hires|lowres))|all(?=.genes)"
    r"|cell(?=.(feature|by|metadata|boundaries|segmentations))|(x|by)(?=.gene)|(?<=quants_)mat(_rows|_cols)?"
    r"|(?<=feature_)cell|(?<=gene_)(names?|ids?)|(?<=genes\.)(names|total|cell|nucleus|mature|nascent|ambiguous)"
)
_RUN = re.compile(rf"(?:(?:^|[-_. ])(?:{_WORD})(?=[-_. ]|$))+", re.IGNORECASE)
_SUFFIX = re.compile(
    rf"\.(h5|mtx|[ct]sv|txt|bed|parquet|(geo)?json|png|jpe?g){PACKED}$", re.IGNORECASE
)
_MAX_DEPTH = 4  # from a matrix of Visium HD up to the folder outs
_STORE = ("zarr.json", ".zgroup", ".zarray")


@lru_cache(maxsize=4096)
def sample_of(name: str) -> str:
    """Return what is left of a file's or folder's name without the vendors' words."""

    def kept(run: re.Match[str]) -> str:
        drop = run.end() == len(run.string) or re.search(_CONTENT, run[0], re.IGNORECASE)
        return "" if drop else run[0]

    return _RUN.sub(kept, _SUFFIX.sub("", name)).strip("-_. ")


def is_genome(folder: Path) -> bool:
    """Say whether Cell Ranger 2 wrote this folder for one genome."""
    return "gene_bc_matrices" in folder.absolute().parent.name


def find_samples(
    folder: Path, accepts: Callable[[Path], bool], *, descend: bool = True
) -> dict[str, list[Path]]:
    """Return each sample's accepted files in a folder, or else in the samples' folders in it."""
    found: dict[str, list[Path]] = {}
    others: list[Path] = []
    for path in _walk(folder, others):
        if accepts(path):
            found.setdefault(sample_of(path.name), []).append(path)
    split = [each for each in others if each.absolute().parent.name == "per_sample_outs"]
    below = {
        "_".join(filter(None, (sample_of(each.name) or each.name, name))): files
        for each in split or (others if descend and not found else [])
        for name, files in find_samples(each, accepts, descend=False).items()
    }
    # Beside a pipeline's own matrix, one with another name is derived from it.
    return below or ({"": found[""]} if "" in found else dict(sorted(found.items())))


def beside(file: Path, pattern: str) -> Path | None:
    """Return the file with `pattern` in its name that is of the same sample as `file`."""
    homes = [file.absolute().parent]
    while not sample_of(homes[-1].name) and len(homes) < _MAX_DEPTH:
        homes.append(homes[-1].parent)
    for home in homes:
        names = _names(home)
        inner = [f"{n}/{m}" for n in names if "spatial" in n.lower() for m in _names(home / n)]
        wanted = re.compile(pattern, re.IGNORECASE).search
        found = [name for name in names + inner if wanted(name.rpartition("/")[2])]
        fitting = [name for name in found if _fits(name, file.name) and (home / name).is_file()]
        if fitting:
            return home / max(fitting, key=lambda name: _likeness(name, file.name))
        # However they are named, a folder's only matrix and only list belong together.
        alone = [name for name in names if name.endswith(_ending(file.name))] == [file.name]
        if alone and len(found) == 1 and found[0] in names:
            return home / found[0]
    return None


def required(file: Path, pattern: str, example: str) -> Path:
    """Return the file beside `file` that it cannot be read without."""
    if (found := beside(file, pattern)) is None:
        raise InputError(f"{file} needs its sample's {example} in the same folder.")
    return found


def _fits(name: str, counts: str) -> bool:
    """Go by the words, or by GEO's accessions: GSM is a sample's, and GSE all samples'."""
    own, theirs = _words(sample_of(counts)), _words(sample_of(name.replace("/", "_")))
    return all(word in own or word.startswith("gse") for word in theirs) or any(
        word in own for word in theirs if word.startswith("gsm")
    )


def _likeness(name: str, counts: str) -> tuple[bool, int, bool, int]:
    same = sample_of(name.replace("/", "_")) == sample_of(counts)
    shared = {*_words(name)} & {*_words(counts.removesuffix(_ending(counts)))}
    return same, len(shared), ".parquet" in name, -len(name)


def _ending(name: str) -> str:
    return found[0] if (found := _SUFFIX.search(name)) else ""


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def _names(folder: Path) -> list[str]:
    with suppress(OSError):  # it may be a file, or another user's
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))  # noqa: PTH208
    return []


def _walk(folder: Path, others: list[Path]) -> Iterator[Path]:
    """Yield the files in a folder and in the vendor's folders in it. List other folders."""
    if any(os.path.exists(folder / name) for name in _STORE):  # noqa: PTH110
        return
    for path in (folder / name for name in _names(folder)):
        if not path.is_dir():
            yield path
        elif is_genome(path) or not (sample_of(path.name) or folder.name == "per_sample_outs"):
            yield from _walk(path, others)
        else:
            others.append(path)
