"""The ratios of the kernel SVMs' fits as one picture."""

from pathlib import Path
from statistics import geometric_mean

from matplotlib.figure import Figure

from benchmarks.workloads import WORKLOADS

# The label, the marker, and a colour that colour-blind eyes can tell from the others.
_PEERS = {
    "sklearn": ("scikit-learn", "o", "#0072B2"),
    "intelex64": ("intelex, float64", "s", "#E69F00"),
    "intelex32": ("intelex, float32", "D", "#009E73"),
}
_TICKS = [1, 2, 4, 8, 16, 32, 64, 128]


def draw(seconds: dict[str, dict[str, float]], path: Path) -> None:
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
