"""tilewise.doe, with its statistics held to NumPy, to simulations and to statsmodels' figures."""

import itertools
import math
import re

import numpy as np
import pytest

from tilewise import InputError, doe

pytest.importorskip("pandas")


def coded(names):
    return dict.fromkeys(names, (-1, 1))


def by_term(rows, column):
    return {row["term"]: row[column] for row in rows}


def with_response(design, truth):
    frame = design.to_frame()
    return frame.assign(y=truth(frame))


def model_matrix(runs, names, squares=False):
    x = np.array([[run[name] for name in names] for run in runs], dtype=float)
    choose = itertools.combinations_with_replacement if squares else itertools.combinations
    products = [x[:, i] * x[:, j] for i, j in choose(range(len(names)), 2)]
    blocks = np.array([run["block"] for run in runs])
    return np.column_stack([x, *products, blocks[:, None] == np.unique(blocks)])


def test_factors_keep_their_types():
    design = doe.design(
        {"tile": range(16, 129), "rate": (0, 1), "unroll": [1, 2, 4], "fuse": [True, None]},
        "latin_hypercube",
        lhs_samples=12,
        constraints="tile > 20 * unroll",
    )
    assert len(design) == 12 and {run["fuse"] for run in design} == {True, None}
    for run in design:
        assert type(run["tile"]) is int and run["tile"] > 20 * run["unroll"] and 0 < run["rate"] < 1


def test_every_form_of_table_gives_the_same_effects(tmp_path):
    design = doe.design({"a": (1.234, 2), "b": ["# x, y", '="z"']}, replicates=3)
    frame = with_response(design, lambda f: f.a / 3 + (f.b == '="z"') + f.run % 3 / 100)
    frame.to_csv(tmp_path / "runs.csv")
    expected = by_term(doe.analyze(frame, "y", design=design).effects, "effect")
    assert (expected["a"], expected["b"]) == pytest.approx((0.766 / 3, 1), abs=0.02)
    arrays = {name: frame[name].to_numpy() for name in frame}
    for data in [frame, frame.convert_dtypes(), frame.to_dict("records"), arrays]:
        assert by_term(doe.analyze(data, "y").effects, "effect") == pytest.approx(expected)


def test_errors_are_in_pythons_terms():
    design = doe.design(coded("abc"))
    frame = with_response(design, lambda f: f.a + f.run / 100)
    holed = frame.assign(y=frame.y.where(frame.index != 5))
    for call, message in [
        (lambda: doe.analyze(frame), "response="),
        (lambda: doe.analyze(holed, "y"), "row 5.*partial=True"),
        (lambda: doe.analyze(frame, "y").optimize(), "goals={'y': 'max'}"),
        (lambda: doe.analyze(frame, "y", design=design).steepest(), "goals={'y': 'max'}"),
        (lambda: doe.analyze(frame, "y").predict(d=1), "'d' is not among"),
        (lambda: doe.analyze({"a": [1, 2], "y": [1]}, "y"), "differ in length"),
        (lambda: design.augment("fold_over", runs=2), "^runs is only for type='star_points'"),
        (lambda: design.power(sigma=-1), "^sigma"),
        (lambda: doe.design(coded("ab"), blocks=2), "unknown key 'blocks'"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    with pytest.warns(UserWarning, match="1 of 8"):
        assert doe.analyze(holed, "y", partial=True).fit[0]["runs"] == 7


def test_power_is_that_of_statsmodels():
    """TTestIndPower and FTestAnovaPower, with their solve_power."""
    [two] = doe.design({"a": [0, 1]}, replicates=6).power(sigma=2, delta=3)
    assert (two["power"], two["detectable"]) == pytest.approx((0.6495815, 3.591082), rel=1e-5)
    assert two["copies_needed"] == 2
    [four] = doe.design({"a": list("pqrs")}, replicates=5).power(delta=2, alpha=0.01)
    assert four["power"] == pytest.approx(0.35363930, rel=1e-6)


UNBALANCED = {"constraints": "a < 1 or b < 1 or c < 1", "replicates": 2}
SPLIT = {"a": {"type": "continuous", "levels": [-1, 1], "role": "whole_plot"}, **coded("bc")}
BLENDS = dict.fromkeys("abc", (0, 1))
LEVELS = {"a": list("pqr"), "b": list("xyz")}


@pytest.mark.parametrize(
    "make, term, signal",
    [
        (lambda: doe.design(coded("abc"), **UNBALANCED), "a", lambda f: f.a / 2),
        (lambda: doe.design(coded("abc"), block_count=2), "a:b", lambda f: f.a * f.b / 2),
        (lambda: doe.design(coded("abc")).augment("star_points"), "a^2", lambda f: f.a**2 / 2),
        (lambda: doe.design(SPLIT, "split_plot", whole_plot_replicates=4), "a", lambda f: f.a / 2),
        (
            lambda: doe.design(LEVELS, replicates=3),
            "a:b",
            lambda f: ((f.a == "p") * 1 - (f.a == "q")) * ((f.b == "x") * 1 - (f.b == "y")) / 2,
        ),
        (
            lambda: doe.design(BLENDS, "mixture_simplex_lattice", replicates=2),
            "a:b",
            lambda f: 4 * f.a * f.b,
        ),
    ],
)
def test_power_is_how_often_the_analysis_finds_the_effect(make, term, signal):
    design, random, trials = make(), np.random.default_rng(1), 1000
    model, delta = ("quadratic", 4) if "^" in term else ("interactions", 1.8)
    frame = design.to_frame()
    noise = random.normal(size=(trials, len(frame)))
    if "whole_plot" in frame:
        noise += 0.7 * random.normal(size=(trials, len(frame)))[:, frame.whole_plot]
    values = {f"y{i}": row for i, row in enumerate(delta * signal(frame).to_numpy() + noise)}
    analysis = doe.analyze({**frame, **values}, values, model=model, design=design)
    found = np.mean([row["p_value"] < 0.05 for row in analysis.effects if row["term"] == term])
    power = by_term(design.power(delta=delta, model=model, plot_sigma=0.7), "power")[term]
    assert 0.2 < power < 0.95
    assert found == pytest.approx(power, abs=3.5 * math.sqrt(power * (1 - power) / trials))


def test_the_copies_needed_are_the_fewest_that_reach_the_power():
    def main_effect(blocks):
        return doe.design(coded("abc"), block_count=blocks).power(delta=0.7, model="main")[0]

    copies = main_effect(1)["copies_needed"]
    assert main_effect(copies - 1)["power"] < 0.8 <= main_effect(copies)["power"]


@pytest.mark.parametrize("operation, count", [("fractional_factorial", 7), ("plackett_burman", 11)])
def test_a_fold_over_frees_main_effects_from_interactions(operation, count):
    names = "abcdefghijk"[:count]
    design = doe.design(coded(names), operation)
    folded = design.augment("fold_over")
    assert (design.resolution, folded.resolution) == (3, 4)
    assert folded.runs[: len(design)] == design.runs
    x = model_matrix(folded, names)
    assert not (x[:, :count].T @ x[:, count:]).any()


def test_folding_one_factor_frees_its_interactions():
    design = doe.design(coded("abcdefg"), "fractional_factorial").augment("fold_over", factors="d")
    aliased = {name for terms in design.aliases for term in terms for name in term.split(":")}
    assert aliased & set("abcdefg") == set("abcefg")


def test_axial_runs_make_a_rotatable_composite_design():
    design = doe.design(coded("ab")).augment("star_points", distance=math.sqrt(2))
    x = np.array([[run["a"], run["b"]] for run in design])
    assert (x[:, 0] ** 4).sum() == pytest.approx(3 * (x[:, 0] ** 2 * x[:, 1] ** 2).sum())
    assert design.models[-1]["lost_terms"] == []


def test_a_design_says_what_its_blocks_hide():
    design = doe.design(coded("abc"), "fractional_factorial")
    for more in [design.augment("center_points", new_block=True), design.augment("fold_over")]:
        x = model_matrix(more, "abc", squares=True)
        assert more.models[-1]["error_df"] == len(more) - np.linalg.matrix_rank(x)


@pytest.mark.parametrize("new_block", [True, False])
def test_d_optimal_runs_are_the_best_that_there_are(new_block):
    def information(runs):
        x = model_matrix(runs, "ab", squares=True)
        return np.linalg.det(x.T @ x)

    design = doe.design(coded("ab"))
    grid = [{"a": a, "b": b, "block": 1 + new_block} for a in (-1, 0, 1) for b in (-1, 0, 1)]
    best = max(
        information([*design, *runs]) for runs in itertools.combinations_with_replacement(grid, 4)
    )
    more = design.augment("d_optimal", model="quadratic", runs=4, new_block=new_block)
    assert information(more) == pytest.approx(best)


def test_a_few_d_optimal_runs_separate_the_aliases_that_are_named():
    design = doe.design(coded("abcd"), "fractional_factorial")
    more = design.augment("d_optimal", model="a:b + c:d", runs=2)
    frame = with_response(more, lambda f: f.a * f.b + 3 * f.c * f.d + 5 * f.block)
    found = by_term(doe.analyze(frame, model="y ~ . + a:b + c:d", design=more).effects, "effect")
    assert (found["a:b"], found["c:d"]) == pytest.approx((2, 6))


@pytest.mark.parametrize(
    "options",
    [
        {"operation": "mixture_simplex_lattice", "lattice_degree": 1, "replicates": 2},
        {"operation": "d_optimal", "model": "linear", "constraints": "a + b + c == 1"},
    ],
)
def test_added_blends_keep_their_total(options):
    design = doe.design(BLENDS, **options).augment("d_optimal").augment("center_points")
    assert design.models[-1]["lost_terms"] == []
    for strategy in ["refine", "explore", "model_guided", "bayesian"]:
        frame = with_response(design, lambda f: f.a * f.b + f.c / 9)
        design = doe.analyze(frame, goals={"y": "max"}, design=design).next_batch(strategy)
    blends = design.to_frame()[list("abc")]
    assert blends.min(axis=None) >= 0 and np.allclose(blends.sum(axis=1), 1, atol=1e-9)


def test_a_batch_repeats_the_best_runs_when_none_is_new():
    design = doe.design({"a": ["p", "q"], "b": ["x", "y"]})
    frame = with_response(design, lambda f: 2 * (f.a == "p") + (f.b == "y"))
    more = doe.analyze(frame, goals={"y": "min"}, design=design).next_batch("bayesian", 1)
    assert (more.runs[-1]["a"], more.runs[-1]["b"]) == ("q", "x") and "repeat" in more.notes[-1]


def test_a_batch_for_two_responses_spreads_along_their_trade_off():
    design = doe.design(coded("ab"), "latin_hypercube", lhs_samples=14)
    frame = design.to_frame().eval("y = (a - 0.6)**2 + b**2\nz = (a + 0.6)**2 + b**2")
    analysis = doe.analyze(frame, goals={"y": "min", "z": "min"}, design=design)
    batch = analysis.next_batch("multi_objective", 10).to_frame()[14:]
    assert batch.b.abs().median() < 0.2 and batch.a.min() < -0.2 and batch.a.max() > 0.2


def test_the_steepest_path_follows_the_coded_slopes_downhill():
    design = doe.design({"a": (10, 20), "b": (100, 300), "c": ["p", "q"]}, replicates=2)
    frame = with_response(design, lambda f: np.exp(-f.a / 5 + f.b / 200 + (f.c == "p")))
    path = doe.analyze(frame, model="log(y) ~ main", goals={"y": "min"}, design=design).steepest()
    assert [path[2][key] for key in ["a", "b", "predicted"]] == pytest.approx(
        [20, 150, math.exp(-4 + 0.75)]
    )
    assert [step["inside"] for step in path[:4]] == [True, True, True, False]
    assert {step["c"] for step in path} == {"q"} and min(step["b"] for step in path) > 0


@pytest.mark.parametrize("power, scale", [(0, "log(y)"), (0.5, "sqrt(y)"), (-1, "1/y"), (1, None)])
def test_box_cox_finds_the_scale_that_effects_add_on(power, scale):
    design, random = doe.design(coded("abc"), replicates=4), np.random.default_rng(3)
    frame = design.to_frame()
    z = 3 + frame.a + 0.8 * frame.b + 0.5 * frame.c + random.normal(0, 0.1, len(frame))
    frame["y"] = z ** (1 / power) if power else np.exp(z)
    [found] = [each["box_cox"] for each in doe.analyze(frame, model="y ~ a + b + c").responses]
    assert found["suggestion"] == scale and found["low"] < power < found["high"]

    x = np.column_stack([np.ones(len(frame)), frame[list("abc")]])
    y = frame.y.to_numpy() / np.exp(np.log(frame.y).mean())
    powers = np.arange(-1.9995, 2, 0.001)
    misfits = np.linalg.lstsq(x, (y[:, None] ** powers - 1) / powers, rcond=None)[1]
    assert found["power"] == pytest.approx(powers[misfits.argmin()], abs=0.001)


def test_a_transformed_response_is_predicted_in_its_own_units(tmp_path):
    design = doe.design(coded("abc"), replicates=2)
    frame = with_response(design, lambda f: 10 * 2.0**f.a * 3.0**f.b * (1 + f.run % 3 / 1000))
    analysis = doe.analyze(frame, model="log(y) ~ default", goals={"y": "min"}, design=design)
    [point] = analysis.predict(a=1, b=-1)
    assert point["pi_low"] < point["ci_low"] < point["value"] < point["ci_high"] < point["pi_high"]
    assert point["value"] == pytest.approx(20 / 3, rel=0.003)
    assert analysis.optimize()[-1]["value"] == pytest.approx(10 / 6, rel=0.003)
    assert re.search(r"Changing b .* multiplies y by (9|8\.99)", analysis.findings[0])
    analysis.report(page := tmp_path / "report.html")
    assert "Half-normal plot" in page.read_text()
    frame.to_csv(table := tmp_path / "runs.csv")
    with pytest.raises(InputError, match="would be overwritten"):
        analysis.report(table)
