"""Which archetypes of several fits are the same program."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from paretope._types import Array
from paretope._verbs.match import Profiles, generic_in
from paretope.toolkit.sameness import compare_profiles
from paretope.toolkit.stats import adjust

_LEVEL, _N_GENES = 0.05, 8
_COLUMNS = ["program", "group", "archetype", "similarity", "p_adjusted", "genes"]

Member = tuple[str, int]  # a group, and the place of one of its archetypes


def recurring(profiles: Mapping[str, Profiles]) -> pd.DataFrame:
    """Return a row for each archetype that is the same as one of another group."""
    tables = {
        group: pd.DataFrame(each.scores, each.genes[0])[~generic_in(each.genes)]
        for group, each in profiles.items()
    }
    symbols = {
        a: b
        for each in profiles.values()
        for a, b in zip(each.genes[0], each.genes[-1], strict=True)
    }
    links, rows = _links(tables), []
    for number, members in enumerate(_programs(links), 1):
        scores = pd.concat([tables[group][place] for group, place in members], axis=1, join="inner")
        ranks = scores.rank(ascending=False).mean(axis=1)
        genes = ", ".join(str(symbols[gene]) for gene in ranks.nsmallest(_N_GENES).index)
        for group, place in sorted(members, key=lambda member: list(tables).index(member[0])):
            best = next(
                found
                for pair, found in links.items()
                if (group, place) in pair and set(pair) <= set(members)
            )
            rows.append((f"P{number}", group, profiles[group].names[place], *best, genes))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _links(tables: Mapping[str, pd.DataFrame]) -> dict[tuple[Member, Member], tuple[float, float]]:
    """Return the similarity and adjusted p-value of the same archetypes, the most similar first."""
    nearest: dict[tuple[Member, Member], tuple[float, int]] = {}
    tests: list[Array] = []
    for left, right in combinations(tables, 2):
        ours, theirs = tables[left].align(tables[right], join="inner", axis=0)
        similarity, p_values = compare_profiles(ours.to_numpy(), theirs.to_numpy())
        for i, j in enumerate(similarity.argmax(axis=1).tolist()):
            if similarity[:, j].argmax() == i:
                test = len(tests) + i * similarity.shape[1] + j
                nearest[(left, i), (right, j)] = float(similarity[i, j]), test
        tests.extend(p_values.ravel())
    adjusted = adjust(np.array(tests, float))  # over every pair of archetypes in the study
    ranked = sorted(nearest.items(), key=lambda item: -item[1][0])
    return {pair: (like, adjusted[n]) for pair, (like, n) in ranked if adjusted[n] <= _LEVEL}


def _programs(links: Mapping[tuple[Member, Member], object]) -> list[tuple[Member, ...]]:
    """Join linked archetypes, but never two of one group. The widest program comes first."""
    joined: dict[Member, tuple[Member, ...]] = {}
    for pair in links:
        members = tuple(each for end in pair for each in joined.get(end, (end,)))
        if len({group for group, _ in members}) == len(members):
            joined |= dict.fromkeys(members, members)
    return sorted(dict.fromkeys(joined.values()), key=len, reverse=True)
