"""A certificate in words, for the terminal and the page."""

from riskmin.cli._report.layout import INDENT, aligned_table, wrap
from riskmin.cli._workflow import Summary

_CERTIFICATE_MEANINGS = {
    "duality-gap": "No model in this space has an objective below the lower bound.",
    "search-bound": "No tree of this depth has an objective below the lower bound.",
    "residual": "The violation is what is left of the normal equations.",
    "gradient": "The violation is what is left of the gradient.",
    "stationarity": "The kernel is not positive definite, so this is a stationary point, and may not be the best.",
    "none": "This model follows from a formula, a greedy rule or an average, so there is no optimum to certify.",
}


_CERTIFICATE_FORMATS = {"objective": ".8g", "lower_bound": ".8g", "gap": ".1e", "violation": ".1e"}


def certificate_rows(certificate: Summary) -> list[tuple[str, str]]:
    """Return the name and the formatted value of each figure that a certificate has."""
    rows = []
    if certificate["kind"] != "none":
        rows.append(("converged", "yes" if certificate["converged"] else "NO"))
    for name, spec in _CERTIFICATE_FORMATS.items():
        if certificate[name] is not None:
            rows.append((name.replace("_", " "), format(certificate[name], spec)))
    return rows


def describe_certificate(certificate: Summary) -> str:
    """Return what a certificate's figures mean."""
    if certificate["kind"] == "duality-gap" and certificate["lower_bound"] is None:
        return "The fit was cut short, and claims no bound."
    text = _CERTIFICATE_MEANINGS[certificate["kind"]]
    if certificate["restricted_to"]:
        text += f" The space is {certificate['restricted_to']}."
    if certificate["n_parts"]:
        text += f" The figures cover {certificate['n_parts']} problems together."
    return text


def certificate_section(certificate: Summary) -> list[str]:
    return [
        f"Certificate ({certificate['kind']})",
        *aligned_table(certificate_rows(certificate)),
        *wrap(describe_certificate(certificate), INDENT),
    ]
