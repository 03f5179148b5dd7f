"""One embedding of several modalities. `docs/methods.md` describes it."""

import re
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field

from paretope.errors import InputError, unknown
from paretope.plugins import Context, Embedder, Embedding, Expression, ObsColumn
from paretope.toolkit import Array
from paretope.toolkit.variable_genes import N_TOP_GENES, variable_genes
from paretope_plugins.embedders.pca.batches import batch_codes, harmonize
from paretope_plugins.embedders.pca.depth_free import DepthFreePca, Names
from paretope_plugins.embedders.pca.multimodal import components
from paretope_plugins.embedders.pca.multimodal.components import Components
from paretope_plugins.embedders.pca.multimodal.joining import are_related, completed, joint

_MAX_PANEL = 500  # features; more of an unknown kind are treated as genes
_MIN_CELLS = 20
_EXTRA_DIMS = 3


@dataclass(frozen=True)
class Multimodal(Embedder):
    """Join RNA, antibodies and peaks, each normalised in its own way and weighed by its signal."""

    contract = 1
    supports = ("modalities",)

    modalities: Annotated[
        Names,
        Field(
            description="Only these are used, such as genes and antibodies, whether or not they "
            "agree. By default a modality is left out if it shares nothing with the genes."
        ),
    ] = ()
    exclude: Annotated[
        Names,
        Field(description="These features are left out. A name may have a star, as in IgG*."),
    ] = ()
    n_top_genes: Annotated[
        int, Field(ge=1, le=10_000, description="This many variable genes are used.")
    ] = N_TOP_GENES
    batch_key: Annotated[
        ObsColumn | None, Field(description="Harmony merges the batches in this column.")
    ] = None

    def embed(self, expression: Expression, context: Context) -> Embedding:
        """Return the joint components, or the default embedding if only the genes have a say."""
        column = self.batch_key and expression.annotations.column(self.batch_key)
        batches = None if self.batch_key is None else batch_codes(column)
        first, *mixed = expression.feature_types
        if mixed:
            raise InputError("Each modality is read on its own here. Leave out feature_types.")
        given = self._chosen({first: expression, **expression.other_modalities()})
        parts, plain = {}, None
        for kind, (each, excluded) in given.items():
            parts[kind], own = self._components(kind, each, excluded, context)
            plain = own if each is expression else plain
        depths = {kind: each.size_factors for kind, (each, _) in given.items()}
        used, said = self._with_a_say(parts, depths)
        for sentence in said:
            context.note(sentence)
        if used == [first] and plain is not None:
            embedding = replace(plain, methods=" ".join([plain.methods, *said]))
        else:
            embedding = _joined({kind: parts[kind] for kind in used}, depths, said, context)
            if first in used and plain is not None:
                shared = {n: getattr(plain, n) for n in ("variable", "weights", "eligible")}
            else:  # later tests take a covariance matrix of the variable features
                shared = {"variable": variable_genes(expression, self.n_top_genes)}
            embedding = replace(embedding, **shared)
        if batches is None:
            return embedding
        methods = f"{embedding.methods} Harmony merged the batches in {self.batch_key}."
        corrected = harmonize(embedding.coordinates, batches, context)
        return replace(embedding, corrected=corrected, methods=methods)

    def relearn(self, expression: Expression, rows: Array, n_dims: int) -> Array | None:
        """Relearn as the default embedder does, which holds where only the genes have a say."""
        return DepthFreePca().relearn(expression, rows, n_dims)

    def _chosen(self, found: dict[str, Expression]) -> dict[str, tuple[Expression, Array]]:
        """Return the modalities that were asked for, each with a mask of its excluded features."""
        for kind in self.modalities:
            if kind not in found:
                raise unknown("modality", kind, found)
        excluded = {kind: np.zeros(len(each.genes), bool) for kind, each in found.items()}
        for name in self.exclude:
            pattern = re.compile(f"^{'.*'.join(map(re.escape, name.split('*')))}$", re.IGNORECASE)
            matches = {kind: each.matching(pattern) for kind, each in found.items()}
            if not any(each.any() for each in matches.values()):
                names = [name for each in found.values() for name in each.spellings[-1]]
                raise unknown("feature in exclude", name, names)
            excluded = {kind: excluded[kind] | matches[kind] for kind in found}
        kinds = [kind for kind in found if kind in (self.modalities or found)]
        chosen = {kind: (found[kind], excluded[kind]) for kind in kinds if not excluded[kind].all()}
        if not chosen:
            raise InputError("No feature is left to embed. Exclude fewer.")
        return chosen

    def _components(
        self, kind: str, expression: Expression, excluded: Array, context: Context
    ) -> tuple[Components, Embedding | None]:
        """Return a modality's components, and for genes their embedding. Absent cells lie at 0."""
        rows, embedding = np.flatnonzero(expression.size_factors), None
        if len(rows) < min(_MIN_CELLS, expression.n_cells):
            return Components(np.zeros((expression.n_cells, 1), np.float32), 0, np.inf), None
        cells = expression.subset(rows)
        kept = cells.of_genes(np.flatnonzero(~excluded))
        is_panel = kind == "antibodies" or (kind != "genes" and len(kept.genes) <= _MAX_PANEL)
        if kind == "peaks" and cells.values in ("counts", "log"):
            found = components.of_peaks(kept)
        elif is_panel or cells.values == "traits":
            found = components.of_panel(kept)
        else:
            pca = DepthFreePca(self.n_top_genes, exclude=tuple(cells.genes[excluded]))
            embedding = pca.embed(cells, replace(context, quiet=kind != "genes" or context.quiet))
            found = components.of_genes(cells, embedding)
        if len(rows) < expression.n_cells:
            scores = np.zeros((expression.n_cells, found.scores.shape[1]), np.float32)
            scores[rows] = found.scores
            found = replace(found, scores=scores)
        return found, embedding

    def _with_a_say(
        self, parts: dict[str, Components], depths: dict[str, Array]
    ) -> tuple[list[str], list[str]]:
        """Return the modalities to join, with the leading one first, and why the others are not."""
        strong = [kind for kind, each in parts.items() if each.n_signal] or list(parts)[:1]
        lead = "genes" if "genes" in strong else max(strong, key=lambda kind: parts[kind].signal)
        used, said = [lead], []
        for kind in (each for each in parts if each != lead):
            if kind not in strong:
                said.append(f"The modality {kind!r} is left out, since it holds only noise.")
            elif self.modalities or are_related(parts[lead], parts[kind], depths[kind]):
                used.append(kind)
            else:
                said.append(
                    f"The modality {kind!r} is left out, since it shares nothing with {lead!r}, as "
                    "if it were noise or of other cells. To use it anyway, name both in modalities."
                )
        return used, said if len(parts) > 1 else [f"The only modality is {lead!r}."]


def _joined(
    parts: dict[str, Components], depths: dict[str, Array], said: list[str], context: Context
) -> Embedding:
    lead, n_said = next(iter(parts.values())), len(said)
    n_lead, said, signals = max(lead.n_signal, 1), list(said), {}
    for kind, each in parts.items():
        own, present = each.scores[:, : max(each.n_signal, 1)], depths[kind] > 0
        signals[kind] = own if each is lead else completed(own, present, lead.scores[:, :n_lead])
        if n_absent := np.count_nonzero(~present):
            how = "are taken as average" if each is lead else "are predicted from the rest"
            said.append(f"{n_absent:,} cells have no {kind}, which {how}.")
    edge = min(each.edge for each in parts.values())
    coordinates, table = joint(signals, lead.scores[:, n_lead:], edge)
    total = sum(each.signal for each in parts.values())
    shares = [f"{each.signal / total:.0%} from the {kind}" for kind, each in parts.items() if total]
    if len(parts) > 1:
        said.append(
            "Each modality was normalised on its own and divided by its noise. The signal comes "
            f"{', '.join(shares[:-1])} and {shares[-1]}."
        )
    said.append(f"{table['kept'].sum()} joint components stand above noise.")
    for sentence in said[n_said:]:
        context.note(sentence)
    return Embedding(
        coordinates,
        range(table["kept"].sum()),
        dimensions=table,
        extra_dims=_EXTRA_DIMS,
        methods=" ".join(said),
        relearnable=False,
    )
