"""The sentences of a report."""

from __future__ import annotations

import math

from genelang.study.result import Estimate, Fit
from genelang.study.words import listed

HEADINGS = {
    "misfit": "Misfit",
    "outlier": "Outliers",
    "lna_unsuitable": "The Gaussian approximation is in doubt",
    "replicates_disagree": "The replicates disagree",
    "unidentified": "Not determined by the data",
    "prior_dominated": "Set by the prior",
    "improper_posterior": "A prior is needed",
    "not_converged": "The search may not be complete",
}


def heading(kind: str) -> str:
    return HEADINGS.get(kind, kind.replace("_", " ").capitalize())


def is_determined(estimate: Estimate) -> bool:
    return estimate.low is not None and estimate.high is not None


def headline(fit: Fit) -> str:
    fitted = _counted(len(fit.parameters), "parameter")
    return f"{fitted} fitted to {_counted(fit.cells, 'cell')}. Log-likelihood {fit.log_likelihood:.2f}."


def verdict(fit: Fit) -> str:
    kinds = {finding.kind for finding in fit.findings}
    remarks = {
        "outlier": "Some cells are nearly impossible under the model.",
        "replicates_disagree": "The replicates disagree, and the intervals are widened to cover that.",
        "lna_unsuitable": "The linear noise approximation may not suit this model.",
    }
    opening = (
        "No. The cells differ from the model by more than sampling explains."
        if "misfit" in kinds
        else "As far as these cells can tell: they differ from the model by no more than sampling explains."
    )
    return " ".join([opening, *(remark for kind, remark in remarks.items() if kind in kinds)])


def learned(fit: Fit) -> str:
    names = [name for name, found in {**fit.parameters, **fit.derived}.items() if is_determined(found)]
    if not fit.parameters:
        return "The model has no parameter to fit."
    if not names:
        return "The data bound no quantity on both sides."
    doubt = " That holds within a model that does not fit." * any(each.kind == "misfit" for each in fit.findings)
    return f"The data bound {listed(names)} on both sides.{doubt}"


def not_learned(fit: Fit) -> str:
    names = [name for name, found in {**fit.parameters, **fit.derived}.items() if not is_determined(found)]
    kinds = {finding.kind for finding in fit.findings}
    remarks = {
        "prior_dominated": "Some estimates say little more than their priors.",
        "not_converged": "The search or the sampling may not be complete.",
    }
    opening = f"The data leave {listed(names)} open on one side or both." if names else "No interval is left open."
    return " ".join([opening, *(remark for kind, remark in remarks.items() if kind in kinds)])


def prediction(fit: Fit, failing: int, samples: int) -> str:
    if fit.predicted_log_likelihood is None:
        return ""
    cells = sum(cells.select(cells.predicted).count for cells in fit.data)
    text = (
        f"A further {_counted(cells, 'cell')} took no part in the fit and were predicted from it, with log-likelihood "
        f"{fit.predicted_log_likelihood:.2f}."
    )
    if samples:
        text += f" Of their {_counted(samples, 'distribution')}, {failing} differ from the prediction by more than"
        text += " sampling explains; that test takes the estimates as exact."
    return text


def methods(fit: Fit) -> str:
    used = {(cells.method, cells.trace is not None) for cells in fit.data}
    routes = {
        ("fsp", False): (
            "Counts were scored under the chemical master equation, solved by finite state projection (Munsky, Fox "
            "and Neuert 2015)."
        ),
        ("lna", True): (
            "Traces were scored under the linear noise approximation with a Kalman filter (Komorowski, Finkenstädt "
            "and Rand 2010)."
        ),
        ("lna", False): "Snapshots were scored under the linear noise approximation.",
    }
    priors = any(parameter.prior and not parameter.fixed for parameter in fit.model.parameters)
    versions = ", ".join(f"{name} {version}" for name, version in fit.versions.items())
    sentences = [
        f"The model was fitted to {_counted(fit.cells, 'single cell')} with genelang.",
        *(text for route, text in routes.items() if route in used),
        f"We maximised the log-likelihood{' plus the log-prior' * priors} from {_counted(fit.search.starts, 'start')}, "
        f"of which {fit.search.reached} reached the best optimum.",
        f"There the log-likelihood is {fit.log_likelihood:.2f}, with a numerical error of at most "
        f"{fit.error_bound:.1g}." * (fit.error_bound > 0),
        "Intervals are 95% intervals from the curvature, checked against the profile likelihood and taken from the "
        "profile where the two differ.",
        "The replicates disagreed, so each interval was widened to that of the leave-one-replicate-out jackknife "
        "where that is the wider." * any(finding.kind == "replicates_disagree" for finding in fit.findings),
    ]
    summaries = [each for each in fit.posterior.summary.values() if math.isfinite(each.rhat)] if fit.posterior else []
    if fit.posterior and summaries:
        chains, draws = next(iter(fit.posterior.draws.values())).shape
        sentences.append(
            f"The posterior was sampled by Markov chain Monte Carlo in {chains} chains of {draws:,} draws, with R-hat "
            f"at most {max(each.rhat for each in summaries):.3f} and effective sample sizes of at least "
            f"{min(each.ess for each in summaries):,.0f}."
        )
    return " ".join(filter(None, [*sentences, f"The seed was {fit.seed}. Versions: {versions}."]))


def _counted(number: float, noun: str) -> str:
    return f"{number:,.10g} {noun}{'s' * (number != 1)}"
