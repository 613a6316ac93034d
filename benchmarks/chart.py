"""Pictures of the ratios of the kernel SVMs' fits, and of the table models' losses and times."""

from pathlib import Path
from statistics import geometric_mean

from matplotlib.figure import Figure

from benchmarks.sweep import Outcome
from benchmarks.tables import Ratios
from benchmarks.workloads import WORKLOADS

# The label, the marker, and a colour that colour-blind eyes can tell from the others.
_PEERS = {
    "sklearn": ("scikit-learn", "o", "#0072B2"),
    "intelex64": ("intelex, float64", "s", "#E69F00"),
    "intelex32": ("intelex, float32", "D", "#009E73"),
}
_ESTIMATORS = {
    "SVC": ("o", "#0072B2"),
    "NuSVC": ("s", "#E69F00"),
    "SVR": ("D", "#009E73"),
    "NuSVR": ("v", "#CC79A7"),
    "OneClassSVM": ("^", "#D55E00"),
}
_TABLE_MODELS = {"LightGBM": ("s", "#E69F00"), "riskmin": ("o", "#0072B2")}
_TABLE_PANELS = [
    ("loss", "held-out loss over CatBoost's", [0.25, 0.5, 0.75, 1]),
    ("fit", "time over CatBoost's", [0.1, 0.3, 1, 3]),
]
_TICKS = [1, 2, 4, 8, 16, 32, 64, 128]


def draw_workloads(seconds: dict[str, dict[str, float]], path: Path) -> None:
    """A row for each workload, with a mark for each peer. The number is the ratio to the fastest of them."""
    ratios = {
        name: {peer: time / times["riskmin"] for peer, time in times.items() if peer != "riskmin"}
        for name, times in seconds.items()
    }
    rows = [(name, own, min(own.values())) for name, own in ratios.items() if name in WORKLOADS]
    if rows:
        means = {peer: geometric_mean(own[peer] for _, own, _ in rows) for peer in rows[0][1]}
        rows.append(("geometric mean", means, geometric_mean(least for *_, least in rows)))
    rows += [(name, own, min(own.values())) for name, own in ratios.items() if own and name not in WORKLOADS]

    figure = Figure(figsize=(8, 1.3 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for peer, (label, marker, colour) in _PEERS.items():
        if marks := [(own[peer], place) for place, (_, own, _) in enumerate(rows) if peer in own]:
            axes.plot(*zip(*marks, strict=True), marker, color=colour, label=label)
    for place, (name, _, least) in enumerate(rows):
        is_mean = name not in ratios
        axes.barh(place, least - 1, 0.6, left=1, color="#bbbbbb" if is_mean else "#e4e4e4")
        axes.text(1.04, place, f"{least:.1f}", va="center", fontweight="bold" if is_mean else "normal")
    axes.set_xscale("log")
    axes.set_xticks(_TICKS, map(str, _TICKS))
    axes.set_yticks(range(len(rows)), [name for name, *_ in rows])
    axes.set_xlabel("a peer's time to fit, over riskmin's (bars: the fastest peer)")
    axes.set(xlim=(1, None), ylim=(len(rows) - 0.4, -0.6), axisbelow=True)
    axes.minorticks_off()
    axes.grid(axis="x", color="#eeeeee")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(_PEERS), frameon=False)
    figure.savefig(path, dpi=110)


def draw_sweep(outcomes: list[Outcome], path: Path) -> None:
    """A mark for each fit, at the fastest peer's time and its ratio to riskmin's."""
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for name, (marker, colour) in _ESTIMATORS.items():
        if marks := [(each.theirs, each.theirs / each.ours) for each in outcomes if each.estimator == name]:
            axes.plot(*zip(*marks, strict=True), marker, color=colour, label=name)
    ratios = [each.theirs / each.ours for each in outcomes]
    mean = geometric_mean(ratios)
    axes.axhline(mean, color="#555555", linestyle="--", linewidth=1, label=f"geometric mean, {mean:.1f}")
    axes.axhline(1, color="black", linewidth=1)
    axes.set(xscale="log", yscale="log", xlabel="the fastest peer's seconds to fit", ylabel="its time over riskmin's")
    ticks = [0.25, 0.5, *_TICKS]
    axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set(ylim=(0.8 * min(*ratios, 1), 1.25 * max(ratios)), axisbelow=True)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.grid(color="#eeeeee")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(_ESTIMATORS) + 1, frameon=False, columnspacing=1.0)
    figure.savefig(path, dpi=110)


def draw_tables(ratios: Ratios, path: Path) -> None:
    """A row for each table, and for each size a panel of the losses and one of the times, over CatBoost's."""
    figure = Figure(figsize=(10, 5.6), layout="constrained")
    for number, (half, (size, tables)) in enumerate(
        zip(figure.subfigures(1, 2, width_ratios=[6, 5]), ratios.items(), strict=True)
    ):
        half.suptitle(size)
        panels = half.subplots(1, 2, sharey=True, width_ratios=[3, 2])
        for axes, (field, label, ticks) in zip(panels, _TABLE_PANELS, strict=True):
            for who, (marker, colour) in _TABLE_MODELS.items():
                values = [getattr(own[who], field) for own in tables.values()]
                values.append(geometric_mean(values))
                axes.plot(values, range(len(values)), marker, color=colour, label=who, markersize=5)
            if field == "loss":  # Most are too near 1 to be read from the axis.
                axes.set_xlim(0.23, 1.75)
                for place, value in enumerate(values):
                    weight = "bold" if value > 1 else "normal"
                    axes.text(1.2, place, f"{value:.3f}", va="center", color=colour, fontsize=9, fontweight=weight)
            axes.axvline(1, color="black", linewidth=1, zorder=1, label="CatBoost")
            axes.axhspan(len(tables) - 0.5, len(tables) + 0.5, color="#eeeeee", zorder=0)
            axes.set(xscale="log", xlabel=label, ylim=(len(tables) + 0.5, -0.6), axisbelow=True)
            axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            axes.set_yticks(range(len(tables) + 1), [*tables, "geometric mean"])
            axes.tick_params(labelleft=number == 0 and field == "loss", left=False)
            axes.minorticks_off()
            axes.grid(color="#eeeeee")
            axes.spines[["top", "right", "left"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)
