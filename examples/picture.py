"""Draw the README's picture: a search over C and gamma, and the model that it chose."""

from pathlib import Path

from matplotlib.figure import Figure
from sklearn.datasets import make_moons

from riskmin import SVC, SearchCV, plot

X, y = make_moons(400, noise=0.25, random_state=3)
search = SearchCV(SVC()).fit(X, y)

figure = Figure(figsize=(11, 4.2), layout="constrained")
left, right = figure.subplots(1, 2, width_ratios=[1, 1.3])
plot.heat_map(search, ax=left)
plot.decision_boundary(search, X, y, ax=right).set_title(str(search.best_estimator_))
figure.savefig(Path(__file__).parents[1] / "docs" / "search.png", dpi=100)
