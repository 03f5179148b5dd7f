"""ulm, ora and crosstalk."""

import gzip

import decoupler as dc
import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

import paretope as pt
from paretope.errors import InputError

RNG = np.random.default_rng(0)
GENES = [f"Gene{i}" for i in range(299)] + ["NA"]
PROFILES = pd.DataFrame(RNG.normal(size=(3, 300)), ["x", "y/1", "=z"], GENES)
SETS = {"first set": GENES[:40], "Müller, second": [*GENES[280:], "absent"], "tiny": GENES[:3]}
NET = pd.DataFrame(
    [(name, gene) for name, genes in SETS.items() for gene in genes], columns=["source", "target"]
)
GMT = "".join("\t".join([name, "about", *genes]) + "\n" for name, genes in SETS.items())


def test_ulm_equals_decoupler():
    net = NET.assign(weight=RNG.normal(size=len(NET)))
    found, (scores, adjusted) = pt.characterize(PROFILES, "ulm", net=net), dc.mt.ulm(PROFILES, net)
    np.testing.assert_allclose(found.wide()[scores.columns], scores, rtol=1e-5)
    np.testing.assert_allclose(found.wide("p_adjusted")[scores.columns], adjusted, rtol=1e-4)
    assert list(found.wide().index) == list(PROFILES.index)


def test_ora_is_fishers_test_against_the_scored_genes():
    table = pt.characterize(PROFILES.assign(constant=np.nan), "ora", net=NET, n_genes=25).table
    for row in table.itertuples():
        top, members = (
            set(PROFILES.loc[row.archetype].nlargest(25).index),
            set(SETS[row.feature]) & set(GENES),
        )
        cells = [
            [len(top & members), len(top - members)],
            [len(members - top), 300 - len(top | members)],
        ]
        assert row.p_value == pytest.approx(fisher_exact(cells, alternative="greater").pvalue)
        assert set(row.genes.split()) == top & members


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("sets.gmt", GMT),
        ("sets.GMT", "\ufeff" + GMT.replace("\n", "\t\t\r\n\r\n")),
        ("sets.gmt.gz", GMT + GMT.replace("Gene1\t", "Gene1 \tGene1\t")),
        ("sets.gmt", GMT.replace("Gene", "GENE").replace("Müller, second", '"Müller, second"')),
        ("sets.gmt", GMT.replace("about", '"5 inches', 1)),
        ("sets.csv", NET.to_csv()),
        (
            "sets.tsv",
            pd.concat([NET, NET])
            .set_axis(["Geneset", "Gene"], axis=1)
            .to_csv(sep="\t", index=False),
        ),
        (
            "sets.csv",
            "\ufeff" + NET.assign(weight=1.5).to_csv(sep=";", decimal=",", index=False) + ";;\n",
        ),
    ],
    ids=[
        "plain",
        "windows",
        "duplicates",
        "case and quotes",
        "open quote",
        "csv",
        "tsv",
        "semicolons",
    ],
)
def test_files_as_users_save_them_give_one_result(name, text, tmp_path):
    (tmp_path / name).write_bytes(
        gzip.compress(text.encode()) if name.endswith("gz") else text.encode()
    )
    found, expected = (
        pt.characterize(PROFILES, "ulm", net=net).table for net in (tmp_path / name, NET)
    )
    pd.testing.assert_frame_equal(found, expected)


def test_weights_under_another_name_are_used_or_mentioned(capsys):
    def scores(**columns):
        return pt.characterize(PROFILES, "ulm", net=NET.assign(**columns)).table["score"]

    np.testing.assert_allclose(scores(MOR=-1, likelihood=1), -scores())
    with pytest.raises(InputError, match="'direction' has negative numbers"):
        scores(direction=-1)
    scores(paretope_gene_id=-1)  # in a network that was made from var
    scores(strength=2.5)
    assert "If 'strength' holds the weights" in capsys.readouterr().err


def test_sets_are_filtered_by_size_and_name():
    def sets(**filters):
        return set(pt.characterize(PROFILES, "ulm", net=NET, **filters).table["feature"])

    assert sets(min_size=1, max_size=20) == {"tiny", "Müller, second"}
    assert sets(min_size=1, include="^first|tiny", exclude="TINY") == {"first set"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs the parameter 'net'"),
        ({"net": "missing.gmt"}, "missing.gmt does not exist"),
        ({"net": "halmark"}, "neither a file nor one of hallmark"),
        ({"net": NET.set_axis(["a", "b"], axis=1)}, "source and target; it has 'a', 'b'"),
        ({"net": NET.assign(target="ENSG" + NET.index.astype(str))}, "share 0 genes.*Gene0.*ENSG0"),
        ({"net": NET.assign(weight="high")}, "'high', not a number"),
        ({"net": pd.concat([NET.assign(weight=1), NET.assign(weight=2)])}, "two different weights"),
        ({"net": NET, "min_size": 99}, "3 to 40 measured genes"),
        ({"net": NET, "include": "("}, "not a regular expression"),
    ],
)
def test_refusals_name_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        pt.characterize(PROFILES, "ulm", **options)


def test_identifiers_are_matched_through_their_symbols(fitted):
    net = fitted.uns["gene_sets"]
    expected = pt.characterize(fitted, "ulm", net=net).table
    fitted.var["symbol"], fitted.var_names = fitted.var_names, [f"ENSG{i}" for i in range(300)]
    pd.testing.assert_frame_equal(pt.characterize(fitted, "ulm", net=net).table, expected)


def test_a_complex_counts_only_when_all_subunits_are_enriched():
    profiles = pd.DataFrame(
        {"L_1": [1, 0], "R1": [0, 1], "R2": [0, 0.5], "R3": [0, 0.05], "R4": [1, 0]}, ["a", "b"]
    )
    pairs = pd.DataFrame(
        {"ligand": "L_1", "receptor": ["R1_R2", "R1_R3", "R1_R4", "R1_R9", "R4", "R4"]}
    )
    found = pt.characterize(profiles, "crosstalk", resource=pairs)
    rows = found.table[["archetype", "receptor", "receiver", "score"]].to_numpy().tolist()
    assert rows == [["a", "R4", "a", 1], ["a", "R1_R2", "b", 0.5]]
    assert found.details["network"].to_numpy().tolist() == [["a", "a", 1], ["a", "b", 1]]


def test_the_published_hepatocyte_crosstalk_is_reproduced(data):
    pytest.importorskip("liana")
    profiles = pd.read_csv(data / "published/hepatocytes_profiles.csv.gz", index_col=0)
    table = pt.characterize(profiles, "crosstalk", resource="mouseconsensus", min_score=0.05).table
    published = pd.read_csv(data / "published/hepatocytes_crosstalk.csv")
    expected = {
        (r.ligand, r.receptor, f"arch_{r.sender_archetype}", f"arch_{r.receiver_archetype}")
        for r in published.itertuples()
    }
    assert len(table) == 56
    assert (
        set(
            table[["ligand", "receptor", "archetype", "receiver"]].itertuples(
                index=False, name=None
            )
        )
        == expected
    )


def test_the_published_fibroblast_hallmarks_are_reproduced(data):
    profiles = pd.read_csv(data / "published/fibroblasts_profiles.csv.gz", index_col=0)
    scores = pt.characterize(profiles, "ulm", net=data / "gene_sets/hallmark_v7.0_human.gmt").wide()
    published = pd.read_csv(data / "published/fibroblasts_hallmark.csv")
    ours = [scores.loc[f"arch_{row.archetype}", row.hallmark] for row in published.itertuples()]
    assert np.corrcoef(ours, published["t_value"])[0, 1] > 0.999
