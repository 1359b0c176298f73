"""The mean and spread of one observation over time, or across conditions."""

from __future__ import annotations

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from genelang.checks.counts.panels import moments
from genelang.ir.pipeline import network_of
from genelang.likelihood.mixture.population import solve, solve_cost
from genelang.model.checked import CheckedModel
from genelang.report.count_series import Sample, Series
from genelang.report.grid import WIDTH, legend_above
from genelang.report.style import MEASURED, Figure, canvas, finish, time_label

MOST_COURSES, _COURSES_IN_FIGURE = 8, 4  # that are drawn over time; more would be too many figures
_SLOW = 2e9  # nanoseconds, beyond which a curve is not worth a solve of its own
_CURVE_TIMES = 61  # at which the model is solved for a smooth line
NAMES = ("mean", "standard deviation")


def moment_figures(series: Series, model: CheckedModel, estimates: dict[str, float]) -> list[Figure]:
    """The figures of one observation: over time for conditions with several times, and side by side for the others."""
    courses = [course for course in series.courses() if len(course) > 1]
    singles = [course[0] for course in series.courses() if len(course) == 1]
    if len(courses) > MOST_COURSES:
        courses, singles = [], series.samples
    pages = [courses[start : start + _COURSES_IN_FIGURE] for start in range(0, len(courses), _COURSES_IN_FIGURE)]
    figures = [_over_time(series, page, model, estimates) for page in pages]
    return figures + ([_across_conditions(series, singles)] if len(singles) > 1 else [])


def _over_time(series: Series, courses: list[list[Sample]], model: CheckedModel, estimates: dict[str, float]) -> Figure:
    """The mean and the sd over time, with a pair of panels for each time course."""
    size = (min(4.2, WIDTH / len(courses)), 2.3)
    # One condition has its two panels side by side, and several have a column each.
    sharing = {"sharey": "row"} if len(courses) > 1 else {}
    with canvas(2 * len(courses), max(2, len(courses)), size, **sharing) as (drawing, panels):
        tables = []
        for column, course in enumerate(courses):
            pair = panels[column :: len(courses)]
            times, curves = _model_curves(course, model, estimates)
            for axes, curve, name in zip(pair, curves, NAMES, strict=True):
                axes.plot(times, curve, **course[0].line)
                axes.set_xlabel(time_label(model.time_unit))
                axes.set_ylabel(f"{series.observation}: {name}" if column == 0 else "")
            pair[0].set_title(textwrap.fill(course[0].heading, 32))
            source = {"time": times, "source": "model"}
            tables.append(course[0].keys | source | dict(zip(NAMES, curves, strict=True)))
            tables += _draw_measured(pair, series, course, np.array([sample.panel.time for sample in course]))
        legend_above(drawing, panels)
        caption = "Points are the measured cells, with 95% intervals from sampling alone, and lines are the model."
        title = f"Mean and spread of {series.name} over time"
        return finish(drawing, f"moments-{series.observation}", title, caption, *tables)


def _model_curves(
    course: list[Sample], model: CheckedModel, estimates: dict[str, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Times, and the model's [mean or sd, time] for one time course.

    Only the measured times have a value where cells differ in their covariates, or where a further solve is costly.
    """
    first = course[0].panel
    times = np.array([sample.panel.time for sample in course])
    rows = np.concatenate([sample.panel.rows for sample in course])
    levels = {name: np.unique(column[rows]).tolist() for name, column in first.cells.covariates.items()}
    conditioned = any(observation.given is not None for observation in model.observations)
    values = model.values({name: found[0] for name, found in levels.items()}, estimates)
    observed = network_of(model, first.cells.observed).model
    network, dense = network_of(observed), np.union1d(times, np.linspace(times[0], times[-1], _CURVE_TIMES))
    if conditioned or any(len(found) > 1 for found in levels.values()) or solve_cost(network, values, dense) > _SLOW:
        return times, np.array([sample.panel.fitted_moments() for sample in course]).T
    times, solution = dense, solve(observed, values, dense, first.cells.block.using)
    observable = solution.observables[first.observation]
    return times, np.array([observable.mean, observable.sd])


def _across_conditions(series: Series, samples: list[Sample]) -> Figure:
    """The mean and the sd of samples that stand side by side."""
    with canvas(2, 1 if len(samples) > 8 else 2, (WIDTH if len(samples) > 8 else 4.2, 2.9)) as (drawing, panels):
        places = np.arange(len(samples))
        fitted = np.array([sample.panel.fitted_moments() for sample in samples])
        labels = [", ".join(filter(None, [sample.heading[:40], sample.panel.when])) for sample in samples]
        every = -(-len(samples) // 40)
        for axes, heights, name in zip(panels, fitted.T, NAMES, strict=True):
            for place, height, sample in zip(places, heights, samples, strict=True):
                axes.plot([place - 0.35, place + 0.35], [height, height], **sample.line)
            axes.set_xticks(places[::every], labels[::every], rotation=30, ha="right", rotation_mode="anchor")
            axes.set_ylabel(f"{series.observation}: {name}")
        tables = [
            sample.keys | {"source": "model"} | dict(zip(NAMES, pair, strict=True))
            for sample, pair in zip(samples, fitted, strict=True)
        ]
        tables += _draw_measured(panels, series, samples, places)
        legend_above(drawing, panels)
        caption = "Points are the measured cells, with 95% intervals from sampling alone, and bars are the model."
        title = f"Mean and spread of {series.name} by condition"
        return finish(drawing, f"moments-{series.observation}", title, caption, *tables)


def _draw_measured(pair: list[Axes], series: Series, samples: list[Sample], places: np.ndarray) -> list[dict[str, Any]]:
    """Draws the cells' mean and sd at `places`, for each replicate if there are several. Returns the numbers drawn."""
    colours = series.replicate_colours()
    points: dict[str, list[list[float]]] = {}
    tables = []
    for place, sample in zip(places, samples, strict=True):
        groups = sample.replicates() if colours else {"": sample.panel.weight > 0}
        for name, rows in groups.items():
            found = _moments_with_errors(sample.panel.values[rows], sample.panel.weight[rows])
            points.setdefault(name, []).append([place, *found])
            headers = [*NAMES, *(f"standard error of the {each}" for each in NAMES)]
            source = {"source": f"replicate {name}" if colours else "measured"}
            tables.append(sample.keys | source | dict(zip(headers, found, strict=True)))
    for name, rows_of_points in points.items():
        across, *columns = np.array(rows_of_points).T
        colour, label = (colours[name], series.replicate_label(name, colours)) if colours else (MEASURED, "measured")
        marker = "os^Dv<"[list(colours).index(name) % 6] if colours else "o"
        for axes, heights, errors in zip(pair, columns[:2], columns[2:], strict=True):
            axes.errorbar(across, heights, 1.96 * errors, fmt=marker, color=colour, elinewidth=0.8, label=label)
    return tables


def _moments_with_errors(values: np.ndarray, weight: np.ndarray) -> tuple[float, float, float, float]:
    """The mean, the sd, and their standard errors: Var(s²) = (m₄ − s⁴) / n."""
    mean, sd = moments(values, weight)
    fourth = np.average((values - mean) ** 4, weights=weight)
    root = np.sqrt(weight.sum())
    return mean, sd, sd / root, np.sqrt(max(fourth - sd**4, 0)) / (2 * sd * root) if sd else 0.0
