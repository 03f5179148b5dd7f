"""What the names of a table's rows and columns tell."""

import re
from collections.abc import Iterable
from itertools import islice

import numpy as np

from paretope.toolkit import Array


def _any_of(*patterns: str | re.Pattern[str]) -> re.Pattern[str]:
    """Ignore case, and let `_` in a string stand for any way to join two words."""
    parts = (p.replace("_", "[ _.-]?") if isinstance(p, str) else p.pattern for p in patterns)
    return re.compile("|".join(parts), re.IGNORECASE)


# Families large enough that nearly every list of genes has three of their members.
GENE = _any_of(
    r"ENS[A-Z]*[GT]\d{6}.*|FBgn\d+|WBGene\d+|AT\dG\d{5}|gene_\d+|MT-\w+|HLA-\w+|ACTB|GAPDH|MALAT1",
    r"(RP[LS]|SLC|COL|KRT|CXCL|CCL|CYP|ZNF|ZFP|TMEM|SOX|S100A|GAD|IL|CD)\d+[A-Z]*\d*",
)
CELL = re.compile(r".*[ACGT]{12}.*|(?i:cell|spot)[ _-]?\d+")

# The headings of columns that name rows, even where the names are numbers.
GENE_HEADING = _any_of(
    r"(ensembl_|ncbi_|hgnc_|mgi_)?(genes?|transcript|symbol)(_(ids?|names?|symbols?))?",
    r"entrez_(gene)?_(id)?|ensembl(_id)?|probe_(set)?_id|id_ref",
)
IDENTIFIER = re.compile(
    r"|id|index|row|nr|no\.?|#|.+[ _.]id|.+(?-i:[a-z]I[Dd])|unnamed: 0|geneid|entrez\w*|id_ref",
    re.IGNORECASE,
)
HEADING = _any_of(
    GENE_HEADING,
    r"name|label|sample|cell|barcode|subject|patient|donor|individual|species|country|region",
)

SUMMARY = _any_of(
    r"(grand|sub|row|col|column)?_(totals?|sums?|summe|gesamt|means?|average)"
    r"(_(of_)?(counts?|umis?|reads))?:?"
)
# Numbers that counters and analyses write beside the counts, about each gene or about each cell.
ABOUT_GENES = _any_of(
    GENE_HEADING,
    r"chr|chrom|chromosome(_name)?|seq_names?|strand|width|description|gc_(content|percent)|(pct|percent)_gc",
    r"(gene|tx|chrom)?_(start|end|stop)(_pos|_position)?",
    r"(gene|transcript|exon|exonic|eff|effective)?_(length|len)(_bp|_kb)?|n_cells",
    r"tpm|[fr]pkm|num_reads|(expected|est)_counts?|base_mean|log2?_(fc|fold_change)",
    r"p_(val|value|adj)|fdr",
    SUMMARY,
)
ABOUT_CELLS = _any_of(
    r"n_(count|feature)_(rna|adt|sct|spatial)|n_(genes?|umis?|counts)(_by_counts)?|lib(rary)?_size",
    r"(percent|pct)_(counts_)?(mt|mito|ribo)|size_factors?",
    r"(seurat_)?clusters?|leiden|louvain|batch|sample|donor|patient|replicate|cell_type",
    r"(umap|t_sne)_[123]",
    SUMMARY,
)


def matching(pattern: re.Pattern[str] | None, names: Iterable[str]) -> Array:
    """Mark the names that match. Without a pattern, none does."""
    return np.array([bool(pattern and pattern.fullmatch(name)) for name in names], bool)


def several(pattern: re.Pattern[str], names: Iterable[str]) -> bool:
    """Tell whether at least three of the names match."""
    return len(list(islice(filter(pattern.fullmatch, islice(names, 100_000)), 3))) == 3


def listed(names: Iterable[str], most: int = 10) -> str:
    """Join the first few names, and count the rest."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
