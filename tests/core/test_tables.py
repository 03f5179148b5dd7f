"""Tables and gene sets as spreadsheets and other locales save them."""

import gzip
import tracemalloc
import unicodedata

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
    "german.csv": lambda t: text(t, **GERMAN).encode(),
    "german_thousands.csv": lambda t: grouped(t, ".", **GERMAN).encode(),
    "german_tabs.tsv": lambda t: grouped(t, ".", sep="\t", decimal=",").encode(),
    "french.csv": lambda t: grouped(t, "\u202f", **GERMAN).encode(),
    "swiss.csv": lambda t: grouped(t, "'", sep=";").encode(),
    "english_thousands.csv": lambda t: grouped(t, ",").encode(),
    "quoted_commas.csv": lambda t: text(t, decimal=",").encode(),
    "all_quoted.csv": lambda t: text(t, quoting=1).encode(),
    "trailing.csv": lambda t: text(t).replace("\n", ",\n").replace(",\n", "\n", 1).encode(),
    "trailing_header.csv": lambda t: text(t).replace("\n", ",\n", 1).encode(),
    "trailing_at_times.csv": lambda t: text(t).replace("1\n", "1,,\n").encode(),
    "commented.csv": lambda t: f'# made by "a" "b"; c\n# today\n{text(t)}'.encode(),
    "no_units.csv": lambda t: text(t).replace("\n", "\n,,-,-,-,-\n", 1).encode(),
    "padded_text.csv": lambda t: text(t).replace("Müller 1,", "Müller 1\0,").encode(),
    "decomposed.csv": lambda t: unicodedata.normalize("NFD", text(t)).encode(),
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


@pytest.mark.parametrize(
    "header", [False, [1990, 2000, 2010, 2020], [2023, 2022, 2021, 2020], [0, 1, 2, 3]]
)
@pytest.mark.parametrize("labels", [[], ["Name"]])
def test_a_missing_header_loses_no_row_and_years_are_a_header(clean, tmp_path, header, labels):
    numbers = clean.iloc[:, 2:]
    table = clean[[*labels, *numbers]]
    table.to_csv(tmp_path / "a.csv", index=False, header=header and [*labels, *header])
    np.testing.assert_array_equal(pt.read(tmp_path / "a.csv").X, numbers)


def test_numbers_in_no_order_are_a_header_beside_a_heading_and_else_are_asked_about(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(50, 5, (30, 3)), columns=[0.5, 10, 2.5])
    table.rename(index="p{}".format).to_csv(tmp_path / "named.csv", index_label="sample")
    table.to_csv(tmp_path / "cornered.csv")
    table.to_csv(path := tmp_path / "bare.csv", index=False)
    for name in ("named.csv", "cornered.csv"):
        assert list(pt.read(tmp_path / name).var_names) == ["0.5", "10.0", "2.5"]
    with pytest.raises(InputError, match=r"Line 1 .*\(0.5, 10.0, 2.5\).*header=True"):
        pt.read(path)
    assert (pt.read(path, header=True).n_obs, pt.read(path, header=False).n_obs) == (30, 31)


@pytest.mark.parametrize(
    ("top", "row", "message"),
    [
        ("name,a,b,c", "odd,1,234,5,6", "Line 22 .*more fields.*quotes"),
        ("name,a,b,c,", "odd,1,234,5,6,", "Line 22 .*more fields.*quotes"),
        ("a,b,c,", "last,7,8,9", "Line 1 .*move the names one to the right"),
        ("a,b", "last,7,8,9", "Line 1 .*Name every column"),
        ("name,a,b,c\n,cm,kg,s", "last,7,8,9", "line 2 has 'cm'. Remove that line"),
    ],
)
def test_fields_that_do_not_line_up_with_their_names_are_refused(tmp_path, top, row, message):
    end = "," * (top == "name,a,b,c,")
    rows = [f"p{n},{n % 7},{n % 5},{n % 3}{end}" for n in range(20)]
    (tmp_path / "a.csv").write_text("\n".join([top, *rows, row]))
    with pytest.raises(InputError, match=message):
        pt.read(tmp_path / "a.csv")


@pytest.mark.parametrize("name", ["IL-1β (pg/ml)", "≥65", "µ"])
def test_text_is_utf_8(clean, tmp_path, name):
    clean.iloc[:, 3:].rename(columns={"a/b": name}).to_csv(tmp_path / "a.csv", index=False)
    assert pt.read(tmp_path / "a.csv").var_names[0] == name


@pytest.mark.parametrize("encoding", ["cp1252", "mac_roman", "utf-16", "utf-16-le"])
def test_another_encoding_is_asked_for(clean, tmp_path, encoding):
    (path := tmp_path / "a.csv").write_bytes(text(clean).encode(encoding))
    with pytest.raises(InputError, match=r"a.csv is not text in UTF-8.*encoding= \(--encoding\)"):
        pt.read(path)
    assert_clean(pt.read(path, encoding=encoding), clean)
    with pytest.raises(InputError, match="'ansi!' is no text encoding"):
        pt.read(path, encoding="ansi!")


def test_an_archive_that_is_misnamed_or_cut_off_is_said_to_be(clean, tmp_path):
    (tmp_path / "a.csv").write_bytes(SAVED["packed.csv.gz"](clean))
    with pytest.raises(InputError, match="Add .gz to its name"):
        pt.read(tmp_path / "a.csv")
    (tmp_path / "a.csv.gz").write_bytes(SAVED["packed.csv.gz"](clean)[:-200])
    with pytest.raises(InputError, match="a.csv.gz is truncated"):
        pt.read(tmp_path / "a.csv.gz")


@pytest.mark.parametrize(
    ("name", "thousands"),
    [("a.xlsx", "."), ("a.xlsx", ","), ("a.tsv", "."), ("a.tsv", ","), ("a.csv", ".")],
)
def test_a_mark_that_no_number_explains_is_asked_about(tmp_path, name, thousands):
    sums = np.arange(800, 4000, 100)
    typed = [n if n < 1000 else f"{n:,}".replace(",", thousands) for n in sums]
    table = pd.DataFrame({"sum": typed, "size": sums // 100})
    if name == "a.xlsx":  # where a cell that holds a number says nothing about the text
        table["size"] = (sums + 1) / 1000
        table.to_excel(tmp_path / name, index=False)
    else:
        table.to_csv(tmp_path / name, index=False, sep="," if name == "a.csv" else "\t")
    with pytest.raises(InputError, match=rf"line 4 .* 1\{thousands}000 may have.*decimal="):
        pt.read(tmp_path / name)
    found = pt.read(tmp_path / name, decimal=".,".replace(thousands, "")).X
    np.testing.assert_array_equal(found, np.column_stack([sums, table["size"]]))


@pytest.fixture
def short_blocks(monkeypatch):
    monkeypatch.setattr("paretope_plugins.readers.table.grid._BLOCK_CHARACTERS", 300)
    monkeypatch.setattr("paretope_plugins.readers.table.header._FIRST_FIELDS", 100)


@pytest.mark.parametrize("name", ["german_thousands.csv", "quoted_commas.csv", "footer.csv"])
def test_blocks_do_not_change_a_table(clean, tmp_path, name, short_blocks):
    clean = clean.assign(Name=clean["Name"].str.replace(" ", ".\n"))
    (tmp_path / name).write_bytes(SAVED[name](clean))
    assert_clean(pt.read(tmp_path / name), clean)


@pytest.mark.parametrize("gap", ["", "NA"])
def test_gaps_in_many_blocks_leave_the_text_as_it_is(clean, tmp_path, gap, short_blocks):
    holed = clean.astype(object)
    holed.iloc[::7, 3:] = gap
    (tmp_path / "a.csv").write_text(f"{text(holed)},,,,,\nSource: ours,,,,,\n", "utf-8")
    with pytest.raises(InputError, match="18 of 120 rows"):
        pt.read(tmp_path / "a.csv")
    assert_clean(pt.read(tmp_path / "a.csv", drop_missing=True), clean.drop(clean.index[::7]))


def test_later_rows_tell_the_mark_and_what_a_column_holds(tmp_path, short_blocks):
    rows = [f"p{n};1.{n:03};{n if n > 60 else ''}" for n in range(99)]
    (tmp_path / "a.csv").write_text("\n".join(["name;a;Length", *rows, "last;0,5;1"]))
    found = pt.read(tmp_path / "a.csv", drop_missing=True).to_df()
    assert found.loc[["p70", "last"]].to_dict("list") == {"a": [1070, 0.5], "Length": [70, 1]}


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
    with pytest.raises(InputError, match="'a/b'.*line 72 has '<100'"):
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


@pytest.mark.parametrize(
    ("name", "turned", "mean"), [("a.csv", True, 0.2), ("a.csv.gz", False, 0.6), ("a.tsv", True, 3)]
)
def test_counts_take_at_most_three_times_the_size_of_their_text(tmp_path, name, turned, mean):
    some = np.random.default_rng(0).poisson(mean, (50, 1000))
    mark, kinds = ",\t"[name == "a.tsv"], ("gene", "cell") if turned else ("cell", "gene")
    rows = [mark.join(map(str, row)) for row in some]
    lines = [mark.join(["", *(f"{kinds[1]}{n}" for n in range(1000))])]
    lines += [f"{kinds[0]}{n}{mark}{rows[n % 50]}" for n in range(4000)]
    for stem, n_lines in (("first", 20), ("all", None)):  # the first pays for the imports
        content, path = "\n".join(lines[:n_lines]).encode(), tmp_path / (stem + name)
        path.write_bytes(gzip.compress(content, 1) if name.endswith(".gz") else content)
        tracemalloc.start()
        adata = pt.read(path)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 3 * len(content)
    found = adata.to_df().to_numpy()
    np.testing.assert_array_equal(found.T if turned else found, np.tile(some, (80, 1)))


@pytest.fixture(scope="module")
def bulk():
    """Counts whose names do not tell that the rows are genes."""
    genes = pd.Index([f"YAL{n:03}C" for n in range(40)], name="Geneid")
    return pd.DataFrame(np.random.default_rng(0).poisson(30, (40, 6)), genes, list("ABCDEF"))


def described(table, **columns):
    return pd.DataFrame(columns, table.index).join(table).to_csv(sep="\t")


STARTS = np.arange(40) + 200_000_001  # which single precision would round
COUNTERS = {
    "featurecounts.txt": (
        lambda t: (
            '# Program:featureCounts v2; Command:"featureCounts" "-a" "x.gtf"\n'
            + described(t, Chr=1, Start=STARTS, End=[*STARTS[1:], "5;9"], Strand="+", Length=STARTS)
        ),
        ["Chr", "Start", "End", "Strand", "Length"],
    ),
    "nf_core.tsv": (
        lambda t: described(
            t.rename_axis("gene_id"), gene_name="x", length=STARTS, effective_length=0.5
        ),
        ["gene_name", "length", "effective_length"],
    ),
    "broad.gct": (
        lambda t: "#1.2\n40\t6\n" + described(t.rename_axis("Name"), Description="na"),
        ["Description"],
    ),
    "totals.csv": (
        lambda t: (
            pd.concat([t, t.sum().to_frame("Total").T, t.mean().to_frame("Mean").T])
            .assign(Total=lambda each: each.sum(axis=1))
            .to_csv(index_label="gene")
        ),
        ["Total"],
    ),
    "sum_by_another_name.csv": (
        lambda t: pd.concat([t, t.sum().to_frame("合计").T]).to_csv(index_label="gene"),
        [],
    ),
}


@pytest.mark.parametrize("name", COUNTERS)
def test_what_describes_the_genes_is_no_cell(bulk, tmp_path, name, capsys):
    write, annotations = COUNTERS[name]
    (tmp_path / name).write_text(write(bulk), "utf-8")
    adata = pt.read(tmp_path / name)
    assert adata.to_df().T.to_dict() == bulk.to_dict()
    assert list(adata.var) == annotations
    assert all((adata.var[each] == STARTS).all() for each in {"Start", "length"} & {*annotations})
    said = capsys.readouterr().err
    assert f"in var: {', '.join(annotations)}." in said if annotations else "'合计'" in said
    adata.write_h5ad(tmp_path / "kept.h5ad")


def test_what_describes_the_cells_is_no_gene(counts, tmp_path):
    table = counts.to_df().assign(nCount_RNA=lambda t: t.sum(axis=1), seurat_clusters=3)
    for way in (table, table.T):
        way.to_csv(tmp_path / "a.csv")
        adata = pt.read(tmp_path / "a.csv")
        assert adata.to_df().equals(counts.to_df())
        assert adata.obs.to_dict() == table.iloc[:, -2:].to_dict()


def test_one_category_typed_in_two_ways_is_pointed_out(clean, tmp_path, capsys):
    clean.assign(Team=["Red."] + ["red", "blue"] * 59 + ["red"]).to_csv(tmp_path / "a.csv")
    pt.read(tmp_path / "a.csv")
    assert "Team has 'Red.', 'red' as separate" in capsys.readouterr().err


def test_a_geo_series_matrix_gives_its_samples_descriptions(bulk, tmp_path):
    top = ['!Series_summary\t"A "quoted" word, and; more"', ""] * 40
    top += ["\t".join(["!Sample_characteristics_ch1", *['"tissue: liver"', '"tissue: gut"'] * 3])]
    table = bulk.set_axis(range(7000, 7040)).to_csv(sep="\t", index_label="ID_REF", quoting=2)
    lines = [*top, "!series_matrix_table_begin", f"{table}!series_matrix_table_end"]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    adata = pt.read(tmp_path / "a.txt")
    np.testing.assert_array_equal(adata.to_df().T, bulk)
    assert adata.var_names[0] == "7000" and list(adata.obs["tissue"]) == ["liver", "gut"] * 3


def test_genes_that_often_repeat_still_name_the_rows_and_an_empty_cell_is_named(
    bulk, tmp_path, capsys
):
    bulk.set_axis([f"RPL{n // 2}" for n in range(40)]).assign(C=None).to_csv(tmp_path / "a.csv")
    adata = pt.read(tmp_path / "a.csv")
    assert adata.shape == (5, 40) and adata.var_names[3] == "RPL1"
    assert "empty: C." in capsys.readouterr().err


def test_one_samples_estimates_are_not_taken_for_cells(bulk, tmp_path):
    estimates = bulk.iloc[:, :4].set_axis(["Length", "EffectiveLength", "TPM", "NumReads"], axis=1)
    estimates.to_csv(tmp_path / "quant.tsv", sep="\t")
    with pytest.raises(InputError, match="no columns of numbers for cells or samples.*NumReads"):
        pt.read(tmp_path / "quant.tsv")


def test_traits_may_be_named_like_annotations_and_categories_like_totals(clean, tmp_path):
    table = clean.set_axis(["Team", "Name", "Length", "Width", "Total", "x"], axis=1)
    table["Team"] = ["Good", "Average"] * 60
    table.to_csv(tmp_path / "a.csv", index=False)
    assert_clean(pt.read(tmp_path / "a.csv"), table)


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
    "german.csv": lambda t: text(t, **GERMAN, lineterminator="\r\n").encode(),
    "trailing.csv": lambda t: text(t).replace("\n", ",\n").replace(",\n", "\n", 1).encode(),
    "trailing_r.csv": lambda t: t.to_csv(index_label=False, lineterminator=",\n").encode(),
    "titled.csv": lambda t: f"My sets\n\n{text(t)},,\n".encode(),
    "from_r.tsv": lambda t: t.to_csv(sep="\t", index_label=False).encode(),
    "sets.gmt": lambda t: gmt(t, "\t").encode("utf-8-sig"),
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


def test_gene_sets_and_ligands_in_another_encoding_are_asked_about(fitted, tmp_path, capsys):
    net = fitted.uns["gene_sets"].assign(source=lambda t: "Größe " + t["source"])
    (sets := tmp_path / "sets.gmt").write_bytes(gmt(net, "\t").encode("cp1252"))
    pairs = pd.DataFrame({"ligand": net["target"], "receptor": net["target"], "by": "Müller"})
    pairs.to_csv(resource := tmp_path / "pairs.csv", encoding="utf-16")
    with pytest.raises(InputError, match="sets.gmt.*encoding="):
        pt.characterize(fitted, "ulm", net=sets)
    with pytest.raises(InputError, match="pairs.csv.*encoding="):
        pt.characterize(fitted, "crosstalk", resource=resource)
    assert len(pt.characterize(fitted, "crosstalk", resource=resource, encoding="utf-16").table)
    pt.write(fitted, cells := tmp_path / "cells.h5ad")
    words = [cells, "-o", tmp_path / "out", "-k", 3, "--gene-sets", sets, "--encoding", "cp1252"]
    assert main(["run", *map(str, words)]) == 0
    assert "Größe program1" in (tmp_path / "out/tables/ulm.csv").read_text("utf-8")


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
