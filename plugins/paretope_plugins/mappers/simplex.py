"""Mapping to usages."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from paretope.errors import InputError
from paretope.plugins import Context, Encoder, Expression, Mapper, Subject
from paretope.toolkit import Array
from paretope.toolkit.genes import MinCounts, match_genes
from paretope.toolkit.pca import regressed_map, times


@dataclass(frozen=True)
class Simplex(Mapper):
    """Place each cell in the reference's space from the shared genes, and solve its usages."""

    contract = 1
    returns = "usages"

    min_counts: MinCounts = 5

    def map(self, reference: Subject, target: Expression, context: Context) -> Array:
        """Use the fit's own encoder if it has one that can read the target, else a regression."""
        source = reference.expression
        places = match_genes(source.spellings, target.spellings, "the target", context)
        theirs = np.flatnonzero(places >= 0)
        usage = None
        if (network := reference.network) is not None:
            usage = network.usage(target.of_genes(theirs), source.genes[places[theirs]])
            if usage is None:
                context.note(
                    "The fit's own model reads only raw counts of enough of its genes, so cells "
                    "are placed through the embedding."
                )
        if usage is None and (encoder := reference.encoder) is not None:
            ours = encoder.genes.get_indexer(source.genes[places[theirs]])
            usage = _embedded(reference, encoder, ours, theirs, target, context)
        if usage is None:
            usage = _regressed(reference, places[theirs], theirs, target)
        whole, shared = target.whole, target.of_genes(theirs)
        counts = shared.stack(lambda block: (block.raw if whole else block.raw != 0).sum(axis=1))
        usage[counts < min(self.min_counts, len(theirs))] = np.nan
        return usage


def _embedded(
    reference: Subject,
    encoder: Encoder,
    ours: Array,
    theirs: Array,
    target: Expression,
    context: Context,
) -> Array | None:
    """Place the target through the embedder's own map."""
    known, place = ours >= 0, reference.place
    counted = encoder.depth is not None and target.values in ("counts", "log")
    if known.sum() < len(encoder.genes) or not (
        counted or target.values == reference.expression.values
    ):
        context.note(
            "The embedder needs all its genes, in like values, so its map is approximated."
        )
        return None
    aligned = target.of_genes(theirs[known][np.argsort(ours[known])])
    if encoder.depth is not None:
        factors = target.size_factors * _totals(target, theirs[known]) / encoder.depth
        aligned = replace(aligned, size_factors=factors)
    return aligned.stack(lambda block: place(encoder.place(block)))


def _regressed(reference: Subject, ours: Array, theirs: Array, target: Expression) -> Array:
    """Learn the embedding from the reference's shared genes, and apply that to the target's."""
    source, cells = reference.expression, reference.cells
    normalisable = [each.values in ("counts", "log") for each in (source, target)]
    if source.values == "traits":
        target = target.as_traits()
    elif all(normalisable):
        # Both sides get one total over the shared genes, since a panel has no other.
        totals = [_totals(each, genes) for each, genes in ((source, ours), (target, theirs))]
        source, target = (
            replace(
                each, size_factors=each.size_factors * own / np.median(totals[0][totals[0] > 0])
            )
            for each, own in zip((source, target), totals, strict=True)
        )
    elif any(normalisable):
        raise InputError(
            f"The reference holds {source.values} values and the target {target.values} values. "
            "Pass counts or log values for both."
        )
    genes, mapping, offset = regressed_map(source, ours, cells.load())
    if len(genes) < len(reference.names) - 1:
        raise InputError(
            f"{len(genes)} shared genes vary, too few to tell {len(reference.names)} archetypes "
            "apart."
        )
    columns, place = theirs[pd.Index(ours).get_indexer(genes)], reference.place
    order = np.argsort(columns)
    mapping = mapping[order]
    return target.of_genes(columns[order]).stack(
        lambda block: place(times(block.log, mapping) + offset)
    )


def _totals(expression: Expression, genes: Array) -> Array:
    return expression.of_genes(np.sort(genes)).stack(lambda block: block.linear.sum(axis=1))
