"""A table's distribution answers each question as its own draws and density do."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_dens import TableDensity

NUMBERS = ["size", "spent", "visits", "share"]
NAMES = ["kind", *NUMBERS, "hour"]


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    kind, z = rng.integers(3, size=n_rows), rng.normal(size=n_rows)
    spent = np.exp(z + rng.normal(3, 0.3, n_rows)) * (
        rng.random(n_rows) < 0.3 + kind / 4
    )
    return pd.DataFrame(
        {
            "kind": np.array(["ant", "bee", "cod"])[kind],
            "size": 5 * kind + z,
            "spent": spent.round(2),
            "visits": rng.poisson(1 + 2 * kind),
            "share": rng.beta(1 + kind, 2),
            "hour": rng.normal(6 * kind, 2) % 24,
        }
    )


@pytest.fixture(scope="module")
def joint():
    columns = {"share": {"bounds": (0, 1)}, "hour": {"period": 24}}
    return TableDensity(columns, 0).fit(table(800, 0)).distribution_


@pytest.fixture(scope="module")
def draws(joint):
    return pd.DataFrame(joint.sample(60_000, 1), columns=NAMES).infer_objects()


@pytest.mark.parametrize("given", [["kind"], ["spent", "hour"], ["visits", "size"]])
def test_the_joint_is_the_marginal_times_the_conditional(joint, given):
    rows = table(4, 1)
    for i, expected in enumerate(joint.logpdf(rows)):
        row = rows[i : i + 1]
        rest = joint.conditional(given, row[given].iloc[0].tolist())
        found = joint.marginal(given).logpdf(row[given])
        assert_allclose(found + rest.logpdf(row.drop(columns=given)), expected)


@pytest.mark.parametrize("name", NAMES[1:])
def test_tails_and_quantiles_follow_the_draws(joint, draws, name):
    column, x = joint.marginal([name]), draws[name].to_numpy()
    levels = np.array([0.02, 0.3, 0.6, 0.95])
    values = column.ppf(levels)
    assert_allclose(
        column.cdf(values), np.mean(x <= values[:, None], axis=1), atol=0.01
    )
    assert_allclose(column.cdf(values) + column.sf(values), 1)
    assert np.all(column.cdf(values) > levels - 1e-9)
    assert np.all(column.cdf(values - 1e-6) < levels)
    low, high = values[1:3]
    assert_allclose(
        column.probability(low, high), np.mean((low <= x) & (x <= high)), atol=0.01
    )
    assert_allclose(column.region(0.8).contains(x[:3000]).mean(), 0.8, atol=0.1)


def test_a_heap_that_only_some_parts_know_is_drawn_as_its_cdf_says():
    rng = np.random.default_rng(0)
    x = -rng.poisson(2, 300)
    X = np.column_stack([x, rng.normal(x, 0.7)])
    column = TableDensity(random_state=0).fit(X).distribution_.marginal(0)
    values = np.arange(-4, 0)
    below = np.mean(column.sample(20_000, 0) <= values, axis=0)
    assert_allclose(column.cdf(values), below, atol=0.01)


def test_moments_follow_the_draws(joint, draws):
    numbers = joint.marginal(NUMBERS)
    assert_allclose(numbers.mean, draws[NUMBERS].mean(), rtol=0.04)
    assert_allclose(numbers.covariance, draws[NUMBERS].cov(), rtol=0.25, atol=0.02)
    assert np.isnan(joint.mean[0])


def test_labels_go_in_and_come_out(joint, draws):
    kind = joint.marginal(["kind"])
    assert_allclose(np.exp(kind.logpdf(["ant", "bee", "cod"])).sum(), 1)
    assert_allclose(
        kind.probability("bee", "bee"), np.mean(draws["kind"] == "bee"), 0.03
    )
    assert kind.ppf([0.1, 0.5, 0.9]).tolist() == ["ant", "bee", "cod"]
    assert joint.conditional(["size"], [10]).marginal(["kind"]).modes().tolist() == [
        ["cod"]
    ]
    assert joint.conditional_mean(["size"], [0, 5])[:, 0].tolist() == ["ant", "bee"]
    box = joint.marginal(["kind", "size"]).probability([-np.inf, 0], ["bee", np.inf])
    assert_allclose(
        box, np.mean((draws["kind"] != "cod") & (draws["size"] > 0)), atol=0.01
    )
    modes = joint.marginal(["kind", "size"]).modes()[:3]
    assert {label: round(x) for label, x in modes} == {"ant": 0, "bee": 5, "cod": 10}
    assert_allclose(joint.region(0.5).contains(draws[:15_000]).mean(), 0.5, atol=0.02)


@pytest.mark.parametrize("name", NAMES[1:])
def test_many_rows_at_once_equal_one_at_a_time(joint, name):
    rows = table(2, 2).mask(np.eye(2, 6, 2, dtype=bool))
    together = joint.conditionals(rows, name)
    quantiles, means = together.ppf([0.1, 0.7]), together.mean()
    for i, row in rows.drop(columns=name).iterrows():
        known = row.dropna()
        alone = joint.conditional(list(known.index), list(known)).marginal([name])
        assert_allclose(quantiles[i], alone.ppf([0.1, 0.7]), 1e-6)
        assert_allclose(means[i], alone.mean[0], 1e-3)
    shares = np.mean(together.sample(4000, 0) <= quantiles[:, 1:], axis=1)
    assert_allclose(shares, together.cdf(quantiles[:, 1]), atol=0.03)


def test_a_few_wild_rows_do_not_blow_up_means_or_draws():
    rng = np.random.default_rng(0)
    X = rng.standard_t(4, (2000, 2)) + 60
    X[:3] = [[0, 3000], [5000, 1], [-4000, -4000]]
    body = TableDensity(random_state=0).fit(X).distribution_
    assert np.abs(body.conditional_mean([0], np.arange(50, 70)) - 60).max() < 100
    assert np.abs(body.sample(50_000, 0)).max() < 1e6


def test_a_derived_column_leaves_unrelated_ones_alone():
    rng = np.random.default_rng(0)
    u, v = rng.lognormal(size=(2, 1500))
    X = np.column_stack([rng.normal(size=1500), u, v, u * v, u + v])
    unrelated = TableDensity(random_state=0).fit(X).distribution_.marginal([0])
    assert_allclose(unrelated.ppf([0.01, 0.99]), [-2.33, 2.33], atol=0.25)


def test_modes_on_a_point_mass_are_found_once(joint):
    modes = joint.marginal(["spent", "size"]).modes()
    assert 3 <= np.sum(modes[:, 0] == 0) < 15


def test_intervals_cover_fresh_rows(joint):
    rows = table(1500, 3)
    low, high = joint.conditionals(rows, "size").ppf([0.05, 0.95]).T
    assert_allclose(rows["size"].between(low, high).mean(), 0.9, atol=0.03)


def test_gaps_are_drawn_jointly_and_known_cells_stay(joint):
    rows = table(2000, 4)
    hidden = rows.assign(kind=None, size=np.nan)
    filled = pd.DataFrame(
        joint.impute(hidden, "draw", 0), columns=NAMES
    ).infer_objects()
    assert_array_equal(filled[NAMES[2:]], rows[NAMES[2:]])
    sizes = filled.groupby("kind")["size"]
    assert_allclose(sizes.median(), [0, 5, 10], atol=0.3)
    assert np.mean(joint.impute(rows.assign(kind=None))[:, 0] == rows["kind"]) > 0.97


def test_a_wrong_label_is_in_the_tail(joint):
    rows = table(3, 5).assign(size=0.0, visits=1, share=0.3, hour=0.0, spent=0.0)
    usual, odd, unseen = joint.conditionals(rows, "kind").tail_probability(
        ["ant", "cod", "eel"]
    )
    assert usual > 0.99
    assert 0 < unseen <= odd < 0.01


def test_impossible_conditions_are_refused(joint):
    with pytest.raises(ValueError, match="'share' has zero density"):
        joint.conditional(["share"], [1.5])
    with pytest.raises(ValueError, match="'kind' has no such label"):
        joint.conditional(["kind"], ["eel"])
    rows = table(2, 0).assign(share=2.0, size=np.nan)
    for strategy in ("mean", "draw"):
        with pytest.raises(ValueError, match="zero density"):
            joint.impute(rows, strategy)


def test_questions_are_asked_in_the_tables_own_terms():
    frame = table(600, 0)[["kind", "size"]].assign(
        day=pd.date_range("2020", periods=600)
    )
    joint = TableDensity(random_state=0).fit(frame).distribution_
    middle = pd.Timestamp("2020-10-27")
    before = joint.marginal("day").cdf([middle])[0]
    assert before == pytest.approx(0.5, abs=0.03)
    assert joint.probability({}, {"day": middle}) == pytest.approx(before, abs=0.002)
    large_bees = (frame["kind"] == "bee") & (frame["size"] > 5)
    found = joint.probability({"kind": "bee", "size": 5}, {"kind": "bee"})
    assert found == pytest.approx(large_bees.mean(), abs=0.02)
    found = joint.probability({"kind": "bee"}, {})
    assert found == pytest.approx(np.mean(frame["kind"] != "ant"), abs=0.02)
    assert joint.marginal("kind").region(0.9).intervals.tolist() == [["ant", "cod"]]
    with pytest.raises(TypeError, match="both be dicts"):
        joint.probability({"size": 0}, 5)


def test_the_mean_of_many_rows_is_that_of_each_conditional(joint):
    joint = joint.marginal(NUMBERS)
    sizes = [[0.0], [4.0], [11.0]]
    expected = [joint.conditional("size", size).mean for size in sizes]
    assert_allclose(joint.conditional_mean("size", sizes), expected, rtol=1e-9)


def test_imputing_keeps_a_label_that_was_never_seen():
    joint = (
        TableDensity(random_state=0).fit(table(100, 0)[["kind", "size"]]).distribution_
    )
    filled = joint.impute([["elk", None], [None, 10.0]])
    assert filled[:, 0].tolist() == ["elk", "cod"]
    assert joint.impute({"size": None, "kind": "elk"}).tolist() == filled[:1].tolist()
