"""Tables and gene sets as spreadsheets and other locales save them."""

import gzip

import numpy as np
import pandas as pd
import pytest

import paretope as pt
from paretope.errors import InputError
from paretope_widgets.cli import main


@pytest.fixture(scope="module")
def clean():
    rng = np.random.default_rng(0)
    usage = rng.dirichlet([0.4] * 3, 120)
    table = pd.DataFrame(usage @ [[1.5, 900, 10, -3], [1.9, 4000, 12, 0], [1.7, 2500, 40, 5]])
    table = table.set_axis(["Größe (m)", "a/b", "=1+1", "$x$"], axis=1).round(
        {"Größe (m)": 2, "=1+1": 1, "$x$": 2}
    )
    table["a/b"] = table["a/b"].astype(int)
    table.insert(0, "Team", np.array(["NA", "Köln, Süd", "<b>x</b>"])[usage.argmax(axis=1)])
    table.insert(1, "Name", [f"Müller {n}" for n in range(120)])
    return table


def text(table, **options):
    return table.to_csv(index=False, **options)


def grouped(table, thousands, **options):
    return text(
        table.assign(**{"a/b": table["a/b"].map(lambda n: f"{n:,}".replace(",", thousands))}),
        **options,
    )


GERMAN = {"sep": ";", "decimal": ","}
SAVED = {
    "plain.csv": lambda t: text(t).encode(),
    "packed.csv.gz": lambda t: gzip.compress(text(t).encode()),
    "excel.CSV": lambda t: text(t, lineterminator="\r\n").encode("utf-8-sig"),
    "old_mac.csv": lambda t: text(t, lineterminator="\r").encode(),
    "german.csv": lambda t: text(t, **GERMAN).encode("cp1252"),
    "german_thousands.csv": lambda t: grouped(t, ".", **GERMAN).encode(),
    "german_tabs.tsv": lambda t: grouped(t, ".", sep="\t", decimal=",").encode(),
    "french.csv": lambda t: grouped(t, "\u202f", **GERMAN).encode(),
    "swiss.csv": lambda t: grouped(t, "'", sep=";").encode(),
    "english_thousands.csv": lambda t: grouped(t, ",").encode(),
    "quoted_commas.csv": lambda t: text(t, decimal=",").encode(),
    "all_quoted.csv": lambda t: text(t, quoting=1).encode(),
    "unicode.txt": lambda t: text(t, sep="\t").encode("utf-16"),
    "titled.csv": lambda t: f"Table 1: heights, 2020\n\n{text(t)}\n\n".encode(),
    "titled_padded.csv": lambda t: f"Title;;;;;\n;;;;;\n{text(t, **GERMAN)};;;;;\n".encode(),
    "hinted.csv": lambda t: f"sep=;\n{text(t, **GERMAN)}".encode(),
    "empty_rows.csv": lambda t: text(t).replace("\n", "\n,,,,,\n", 30).encode(),
    "empty_columns.csv": lambda t: "".join(
        f",{line},,\n" for line in text(t).splitlines()
    ).encode(),
    "spaces.csv": lambda t: text(t, sep=";").replace(";", " ; ").encode(),
    "footer.csv": lambda t: f"{text(t)},Total,200,9999,99,9\nSource: our own data\n".encode(),
}


def assert_clean(adata, clean):
    np.testing.assert_array_equal(adata.X, clean.iloc[:, 2:])
    assert list(adata.var_names) == list(clean.columns[2:])
    assert list(adata.obs_names) == list(clean["Name"])
    assert adata.obs.to_dict("list") == {"Team": list(clean["Team"])}


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_table_is_the_clean_one(clean, tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name](clean))
    assert_clean(pt.read(tmp_path / name), clean)


def test_a_workbook_is_the_clean_table_and_several_sheets_are_named(clean, tmp_path):
    clean = clean.rename(columns={"=1+1": "no formula"})
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame([["A title"]]).to_excel(book, sheet_name="Data", index=False, header=False)
        clean.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    assert_clean(pt.read(tmp_path / "a.xlsx"), clean)
    with pd.ExcelWriter(tmp_path / "a.xlsx", mode="a") as book:
        clean.head().to_excel(book, sheet_name="More")
    with pytest.raises(InputError, match="table=.*Data, More"):
        pt.read(tmp_path / "a.xlsx")
    assert_clean(pt.read(tmp_path / "a.xlsx", table="Data"), clean)


@pytest.mark.parametrize("label", ["", "ID", "specimen_id", False])
def test_row_numbers_are_not_a_trait(clean, tmp_path, label):
    numbers = clean.iloc[:, 2:]
    numbers.to_csv(tmp_path / "a.csv", index_label=label)
    np.testing.assert_array_equal(pt.read(tmp_path / "a.csv").X, numbers)


def test_a_missing_header_loses_no_row_and_years_are_a_header(clean, tmp_path):
    numbers = clean.iloc[:, 2:]
    for header in (False, [1990, 2000, 2010, 2020]):
        numbers.to_csv(tmp_path / "a.csv", index=False, header=header)
        np.testing.assert_array_equal(pt.read(tmp_path / "a.csv").X, numbers)


def test_another_code_page_is_asked_for(clean, tmp_path):
    russian = clean.assign(Name=[f"Иванов Пётр {n}" for n in range(120)], Team="Москва")
    russian.columns = ["Команда", "Имя", "Рост", "Вес", "Возраст", "Очки"]
    (tmp_path / "a.csv").write_bytes(text(russian).encode("cp1251"))
    with pytest.raises(InputError, match="encoding="):
        pt.read(tmp_path / "a.csv")
    assert pt.read(tmp_path / "a.csv", encoding="cp1251").obs_names[0] == "Иванов Пётр 0"


def test_ambiguous_marks_are_asked_about(clean, tmp_path):
    (tmp_path / "a.csv").write_text(grouped(clean[["a/b"]].assign(n=range(120)), ".", sep=";"))
    with pytest.raises(InputError, match="decimal="):
        pt.read(tmp_path / "a.csv")
    np.testing.assert_array_equal(pt.read(tmp_path / "a.csv", decimal=",").X[:, 0], clean["a/b"])


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "#DIV/0!", "-"])
def test_missing_values_are_counted_and_can_be_dropped(clean, tmp_path, gap, capsys):
    holed = clean.astype({"a/b": object, "$x$": object})
    holed.loc[[3, 4], "a/b"] = holed.loc[[4], "$x$"] = gap
    (path := tmp_path / "a.csv").write_text(text(holed), encoding="utf-8")
    assert main(["run", str(path), "-o", str(tmp_path / "out")]) == 1
    assert (
        "(a/b: 2, $x$: 1)" in (message := capsys.readouterr().err) and "--drop-missing" in message
    )
    assert_clean(pt.read(path, drop_missing=True), clean.drop([3, 4]))


def test_a_stray_word_among_numbers_is_named(clean, tmp_path):
    odd = clean.astype({"a/b": object})
    odd.loc[70, "a/b"] = "<100"
    (tmp_path / "a.csv").write_text(text(odd), encoding="utf-8")
    with pytest.raises(InputError, match="'a/b'.*'<100'"):
        pt.read(tmp_path / "a.csv")


@pytest.mark.parametrize("content", [b"", b"a,b\n", b"just\nsome\nwords\n", bytes(range(256)) * 9])
def test_what_is_no_table_is_refused_by_name(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(InputError, match="a.csv"):
        pt.read(tmp_path / "a.csv")


@pytest.mark.parametrize("turned", [False, True])
def test_counts_are_read_either_way_round_or_the_option_is_named(counts, tmp_path, turned):
    table = counts.to_df().astype(int)
    (table.T if turned else table).to_csv(tmp_path / "a.tsv", sep="\t")
    adata = pt.read(tmp_path / "a.tsv")
    assert adata.to_df().equals(counts.to_df())
    table = table.rename(index=lambda n: f"x{n[4:]}", columns=lambda n: f"y{n[4:]}")
    (table.T if turned else table).to_csv(tmp_path / "a.csv")
    with pytest.raises(InputError, match="--genes-in"):
        pt.read(tmp_path / "a.csv")
    assert (
        pt.read(tmp_path / "a.csv", genes_in="rows" if turned else "columns").shape == counts.shape
    )


def test_genes_that_became_one_date_are_not_summed(counts, tmp_path):
    counts.to_df().T.rename({"gene0": "1-Mar", "gene1": "1-Mar"}).to_csv(tmp_path / "a.csv")
    with pytest.raises(InputError, match="date '1-Mar'"):
        pt.read(tmp_path / "a.csv")


def test_traits_go_from_the_command_line_to_their_own_units(clean, tmp_path, capsys):
    (tmp_path / "a.csv").write_bytes(SAVED["german.csv"](clean))
    assert main(["run", str(tmp_path / "a.csv"), "-o", str(tmp_path / "out"), "-k", "3"]) == 0
    assert "Nearest to A1: Müller" in (said := capsys.readouterr()).out and "traits" in said.err
    found = pd.read_csv(tmp_path / "out/tables/archetypes.csv").sort_values("a/b")
    np.testing.assert_allclose(found["a/b"], [900, 2500, 4000], rtol=0.05)
    np.testing.assert_allclose(found["'=1+1"], [10, 40, 12], rtol=0.05)
    teams = pd.read_csv(tmp_path / "out/tables/covariates.csv").query("score > 0")
    assert teams["feature"].nunique() == 3 and (teams["p_adjusted"] < 0.01).all()
    assert "<b>x" not in (tmp_path / "out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("options", [{}, {"optimizer": "min_volume"}, {"delta": 0.2}])
def test_units_do_not_change_the_archetypes_of_traits(clean, tmp_path, options):
    fits = []
    for factor in (1, 1000):
        (tmp_path / "a.csv").write_text(
            text(clean.assign(**{"$x$": clean["$x$"] * factor})), "utf-8"
        )
        adata = pt.read(tmp_path / "a.csv")
        pt.preprocess(adata)
        fits.append(pt.fit(adata, 3, **options).traits.sort_values("a/b"))
    np.testing.assert_allclose(fits[0] * [1, 1, 1, 1000], fits[1], rtol=1e-3, atol=1)


def test_skeletons_and_players_have_their_known_archetypes(data):
    skeletons, players = (pt.read(data / f"tables/{n}.csv") for n in ("skel", "nba_2009_10"))
    for adata in (skeletons, players):
        pt.preprocess(adata)
    fit = pt.fit(skeletons, 3)
    shortest = fit.traits["Height"].idxmin()
    assert 145 < fit.traits["Height"].min() < 160 and fit.traits["Height"].max() > 180
    top = pt.characterize(skeletons, "covariates").top(1).set_index("archetype")
    assert top["feature"][shortest] == "Gender=female"
    fit = pt.fit(players, 4)
    centre = fit.traits["Blocks"].idxmax()
    assert fit.traits.min(axis=None) >= 0 and fit.traits["Blocks"][centre] > 100
    nearest = players[fit.nearest().query("archetype == @centre")["name"]]
    assert set(nearest.obs["Position"]) <= {"C", "PF"}
    top = pt.characterize(players, "covariates").top(1).set_index("archetype")
    assert top["feature"][centre] == "Position=C"


NETWORKS = {
    "bom.csv": lambda t: text(t).encode("utf-8-sig"),
    "german.csv": lambda t: text(t, **GERMAN, lineterminator="\r\n").encode("cp1252"),
    "unicode.txt": lambda t: text(t, sep="\t").encode("utf-16"),
    "titled.csv": lambda t: f"My sets\n\n{text(t)},,\n".encode(),
    "from_r.tsv": lambda t: t.to_csv(sep="\t", index_label=False).encode(),
    "sets.gmt": lambda t: gmt(t, "\t").encode("cp1252"),
    "unicode.gmt.txt": lambda t: gmt(t, "\t").encode("utf-16"),
    "excel.gmt.csv": lambda t: gmt(t, ";").encode(),
}


def gmt(table, mark):
    sets = table.groupby("source")["target"]
    return "".join(mark.join([name, "", *genes, "", ""]) + "\r\n" for name, genes in sets)


@pytest.mark.parametrize("name", [*NETWORKS, "sets.xlsx"])
def test_saved_gene_sets_are_the_clean_ones(fitted, tmp_path, name):
    net = fitted.uns["gene_sets"].assign(source=lambda t: "Größe " + t["source"], weight=0.5)
    if name in NETWORKS:
        (tmp_path / name).write_bytes(NETWORKS[name](net))
    else:
        net.to_excel(tmp_path / name, index=False)
    found = pt.characterize(fitted, "ulm", net=tmp_path / name).table
    pd.testing.assert_frame_equal(found, pt.characterize(fitted, "ulm", net=net).table)


def test_10x_output_reads_alike_as_h5_folder_and_matrix(data):
    folder = data / "vendor/10x_v3/filtered_feature_bc_matrix"
    first, *others = (
        pt.read(p) for p in (folder.with_suffix(".h5"), folder, folder / "matrix.mtx.gz")
    )
    assert all(each.to_df().equals(first.to_df()) for each in others)


def test_an_open_quote_loses_no_rows_silently(fitted, clean, tmp_path):
    (tmp_path / "net.csv").write_text(
        text(fitted.uns["gene_sets"]).replace("\nprogram1", '\n"program1', 1)
    )
    with pytest.raises(InputError, match="quote in .*net.csv"):
        pt.characterize(fitted, "ulm", net=tmp_path / "net.csv")
    (tmp_path / "a.csv").write_text(text(clean, sep=";").replace("Müller 100", '"Müller'), "utf-8")
    with pytest.raises(InputError, match="a.csv"):
        pt.read(tmp_path / "a.csv")
