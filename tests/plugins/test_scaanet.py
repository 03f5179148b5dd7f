import sys
from contextlib import contextmanager

import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import paretope as pt
from paretope.errors import InputError, PluginError
from paretope.toolkit.matching import correlations, pair_up

jax = pytest.importorskip("jax")

from paretope_plugins.optimizers.scaanet import ScAAnet, inputs, likelihoods, network, training  # noqa: E402
from paretope_plugins.optimizers.scaanet.settings import PRESETS  # noqa: E402

COUNTS, MEANS, THETAS = np.meshgrid(
    [0.0, 1, 2, 7, 100, 1e4, 1e6], [1e-8, 0.01, 1, 30, 1e4, 1e6], [1e-4, 0.03, 1, 9, 1e4]
)


@contextmanager
def double_precision(enabled):
    """Do what `jax.enable_x64` does, which the oldest jax that is allowed lacks."""
    jax.config.update("jax_enable_x64", enabled)
    try:
        yield
    finally:
        jax.config.update("jax_enable_x64", False)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", ["poisson", "nb", "zip", "zinb"])
def test_likelihoods_equal_scipys_at_extremes(name, dtype):
    x, mean, theta = (each.astype(dtype) for each in (COUNTS, MEANS, THETAS))
    logit = np.linspace(-20, 20, x.size, dtype=dtype).reshape(x.shape)
    with double_precision(dtype is np.float64):
        if "nb" in name:
            ours = likelihoods.negative_binomial(x, np.log(mean), mean, theta)
            expected = stats.nbinom.logpmf(COUNTS, THETAS, THETAS / (THETAS + MEANS))
        else:
            ours, expected = (
                likelihoods.poisson(x, np.log(mean), mean),
                stats.poisson.logpmf(COUNTS, MEANS),
            )
        if name.startswith("zi"):
            ours = likelihoods.zero_inflated(x, ours, logit)
            zeros = np.where(COUNTS == 0, special.log_expit(logit), -np.inf)
            expected = np.logaddexp(zeros, special.log_expit(-logit) + expected)
    constant = special.gammaln(COUNTS + 1)
    # Rounding is relative to the constant that cancels; scipy itself loses digits where μ ≪ θ.
    allowed = (
        2e-6
        + 30 * np.finfo(dtype).eps * (1 + constant + np.abs(expected))
        + 1e-15 * COUNTS * THETAS / MEANS
    )
    assert (np.abs(np.asarray(ours, float) - constant - expected) <= allowed).all()


def test_the_negative_binomials_derivatives_equal_the_textbooks():
    def total(log_mean, theta):
        return likelihoods.negative_binomial(COUNTS, log_mean, jax.numpy.exp(log_mean), theta).sum()

    with double_precision(True):
        by_mean, by_theta = jax.grad(total, (0, 1))(np.log(MEANS), THETAS)
    np.testing.assert_allclose(by_mean, THETAS * (COUNTS - MEANS) / (THETAS + MEANS), atol=1e-7)
    digammas = special.digamma(COUNTS + THETAS) - special.digamma(THETAS)
    expected = digammas - np.log1p(MEANS / THETAS) + (MEANS - COUNTS) / (THETAS + MEANS)
    np.testing.assert_allclose(by_theta, expected, atol=2e-6)


@pytest.mark.parametrize("k", [2, 3, 7])
def test_the_fixed_archetypes_are_a_regular_simplex(k):
    simplex = network.regular_simplex(k)
    np.testing.assert_allclose(simplex @ simplex.T, (k * np.eye(k) - 1) / (k - 1), atol=1e-12)
    assert simplex[0, 0] == pytest.approx(1)


def test_the_loss_follows_the_papers_equations_and_ignores_padding():
    rng, settings = np.random.default_rng(0), PRESETS["paper"]
    x = rng.poisson(2, (9, 20)).astype(float)
    w = network.random_weights(20, 20, 3, settings, rng)
    w["archetypes"] = z = w["archetypes"] + rng.normal(0, 0.1, (3, 2))

    def layer(name, values, leak=1):
        out = values @ w[name] + w[f"{name}_bias"]
        return np.where(out > 0, out, leak * out)

    library = x.sum(axis=1, keepdims=True)
    h = layer("encoder", x / library, 0.2)
    a, b = special.softmax(layer("usage", h), 1), special.softmax(layer("support", h), 0).T
    mean = library * special.softmax(layer("shares", layer("decoder", a @ z, 0.2)), 1)
    g = layer("noise", np.hstack([a @ z, library]), 0.2)
    theta, pi = (
        np.logaddexp(0, layer("dispersion", g)).clip(1e-4, 1e4),
        special.expit(layer("dropout", g)),
    )
    misfit = -np.log(
        pi * (x == 0) + (1 - pi) * stats.nbinom.pmf(x, theta, theta / (theta + mean))
    ).mean()
    archetypal = np.square(network.regular_simplex(3) - b @ a @ z).mean()
    rows = np.arange(12) % 9
    batch = inputs.Batch(
        x[rows],
        (x / library)[rows],
        library[rows],
        np.arange(12) < 9,
        special.gammaln(x + 1).sum(1)[rows],
    )
    np.testing.assert_allclose(
        training.losses(w, batch, settings), [misfit + archetypal, misfit], rtol=1e-4
    )


@pytest.mark.parametrize(
    "options",
    [
        {"likelihood": "poisson"},
        {"likelihood": "zip"},
        {"likelihood": "mse"},
        {"likelihood": "nb", "dispersion": "gene_cell"},
        {"preset": "paper", "epochs": 40},
    ],
    ids=str,
)
def test_every_variant_recovers_planted_usages(fitted, options):
    fit = pt.fit(fitted, 3, optimizer=ScAAnet(**options))
    assert pt.simulate.recovery(fit.usage, fitted.obsm["true_usage"]).min() > 0.85


def test_archetypes_stay_fixed_during_the_warm_up(fitted):
    def moved(warm_up):
        state = pt.fit(fitted, 3, optimizer=ScAAnet(epochs=4, warm_up=warm_up)).state
        return np.abs(state["archetypes"] - network.regular_simplex(3)).max()

    assert moved(4) < 1e-7 < 1e-3 < moved(0)


def test_early_stopping_restores_the_best_weights(fitted, monkeypatch):
    real, seen = training._step, []

    def worsening(weights, memory, batch, rate, thawed, layout, settings):
        result = real(weights, memory, batch, rate, thawed, layout, settings)
        if rate == 0:
            seen.append(training._unpack(np.asarray(weights), layout)["usage"])
            return *result[:2], abs(len(seen) - 3)
        return result

    monkeypatch.setattr(training, "_step", worsening)
    fit = pt.fit(fitted, 3, optimizer=ScAAnet(epochs=50, patience=4))
    assert fit.record["metrics"]["epochs"] == 7
    np.testing.assert_array_equal(fit.state["usage"], seen[2])


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_a_reloaded_fit_places_and_reconstructs_cells_identically(fitted, suffix, tmp_path):
    fit, new = pt.fit(fitted, 3, optimizer="scaanet"), fitted[::-7, ::-1].copy()
    placed = pt.project(fitted, new, "simplex")
    np.testing.assert_allclose(placed, fit.usage[::-7], atol=1e-9)
    pt.write(fitted, tmp_path / f"fit.{suffix}")
    again = pt.read(tmp_path / f"fit.{suffix}")
    assert pt.project(again, new, "simplex").equals(placed)
    shares = pt.reconstruct(again)
    assert shares.equals(pt.reconstruct(fitted))
    truth = fitted.obsm["true_usage"] @ fitted.varm["true_programs"].T
    assert np.corrcoef(np.log(shares).to_numpy().ravel(), np.log(truth).ravel())[0, 1] > 0.99


def test_counts_on_disk_are_read_a_part_at_a_time(fitted, tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "_SHUFFLED_TOGETHER", 200)
    pt.write(fitted, tmp_path / "cells.zarr")
    in_memory, on_disk = (
        pt.fit(each, 3, optimizer="scaanet")
        for each in (fitted, pt.read(tmp_path / "cells.zarr", lazy=True))
    )
    np.testing.assert_array_equal(on_disk.usage, in_memory.usage)
    assert pt.simulate.recovery(on_disk.usage, fitted.obsm["true_usage"]).min() > 0.95


def test_genes_that_the_network_skips_still_get_programs(counts):
    pt.preprocess(counts, n_top_genes=100)
    fit, truth = pt.fit(counts, 3, optimizer="scaanet"), counts.varm["true_programs"]
    others = ~counts.var["paretope_variable"].to_numpy()
    assert correlations(fit.programs.T[others], truth[others]).max(axis=1).min() > 0.95


def test_the_fit_works_with_every_characterizer_mapper_and_the_report(fitted, tmp_path):
    pt.fit(fitted, 3, optimizer="scaanet")
    for offer in pt.plugins.offers("characterizer"):
        plugin = pt.testing.example(pt.plugins.load_offer(offer))
        assert len(pt.characterize(fitted, plugin).table)
    for target in (fitted, fitted[:, :150].copy()):
        for offer in pt.plugins.offers("mapper"):
            mapped = pt.project(fitted, target, offer.name).to_numpy()
            assert np.diag(correlations(mapped, fitted.obsm["archetypes"])).min() > 0.8
    pt.widgets.report(fitted, tmp_path / "report.html")


def test_bad_input_and_divergence_raise(fitted):
    with pytest.raises(PluginError, match="diverged.*learning_rate"):
        pt.fit(fitted, 3, optimizer=ScAAnet(learning_rate=1e30))
    fitted.X = fitted.X.sqrt()
    pt.preprocess(fitted, n_dims=2)
    with pytest.raises(InputError, match="needs raw counts.*layer="):
        pt.fit(fitted, 3, optimizer="scaanet")


def test_a_missing_extra_names_its_install_command(fitted, monkeypatch):
    monkeypatch.setitem(sys.modules, "optax", None)
    with pytest.raises(PluginError, match=r"needs optax.*\[deep\]"):
        pt.fit(fitted, 3, optimizer=ScAAnet())


def test_select_chooses_k_and_the_likelihood():
    adata = pt.simulate.scaanet(1500, 500, dropout_decay=None)
    pt.preprocess(adata)
    choice = pt.select(
        adata, range(3, 6), optimizer=[ScAAnet(likelihood=name) for name in ("poisson", "nb")]
    )
    assert (choice.recommended, choice.optimizer) == (4, ScAAnet(likelihood="nb"))
    with pytest.raises(InputError, match="cost to compare"):
        pt.select(adata, [3], optimizer=["active_set", "pcha"])


def test_usages_find_changed_genes_better_than_hard_labels():
    adata = pt.simulate.scaanet(1500, 600, strength=0.5, overlap=False)
    pt.preprocess(adata)
    fit = pt.fit(adata, 4, optimizer="scaanet")
    changed = (
        adata.varm["true_log_fold"].T[pair_up(-correlations(fit.usage, adata.obsm["true_usage"]))]
        != 0
    )

    def auc():
        p = pt.characterize(adata, "usage_regression", calibrate=False).wide("p_value").fillna(1)
        return roc_auc_score(changed.ravel(), -p.to_numpy().ravel())

    soft = auc()
    adata.obsm["archetypes"] = np.eye(4)[fit.usage.argmax(axis=1)]
    assert soft > auc()


@pytest.mark.parametrize(
    ("name", "mse", "r"),
    [("zinb", 0.013, 0.987), ("nb", 0.013, 0.992), ("zinb_weak", 0.019, 0.985)],
)
def test_the_papers_simulations_are_recovered(data, name, mse, r):
    adata = pt.read(data / f"simulated/{name}.h5ad")
    pt.preprocess(adata)
    fit, truth = pt.fit(adata, 4, optimizer="scaanet"), adata.obsm["true_usage"]
    order = pair_up(-correlations(truth, fit.usage))
    assert np.square(fit.usage[:, order] - truth).mean() <= mse
    assert np.diag(correlations(adata.varm["true_gep"], fit.programs[order].T)).mean() >= r


def test_pancreas_archetypes_are_its_cell_types_and_then_stressed_beta_cells(data):
    adata = pt.read(data / "counts/pancreas.h5ad")
    pt.preprocess(adata)
    types = adata.obs["assigned_cluster"]
    assert adjusted_rand_score(types, pt.fit(adata, 9, optimizer="scaanet").dominant) >= 0.9
    beta = pt.fit(adata, 10, optimizer="scaanet").dominant[types == "beta"].value_counts()
    smaller = beta.nlargest(2).index[1]
    assert set(pt.characterize(adata).wide("specificity").idxmax()[["HERPUD1", "DDIT3"]]) == {
        smaller
    }
