"""Draws the headline ratios for the README."""

from matplotlib import rc_context
from matplotlib.figure import Figure

WIN, LOSS = "#2166ac", "#c2410c"


def draw(headlines, path):
    """Bars start at equal speed, so that a loss points left. Whiskers span the rounds."""
    ordered = sorted(headlines, key=lambda headline: headline.ratio.median)
    figure = Figure(figsize=(9, 1 + 0.4 * len(ordered)), layout="constrained")
    axes = figure.subplots()
    for at, (workload, peer, (median, low, high)) in enumerate(ordered):
        is_win = median >= 1
        axes.barh(at, median - 1, 0.62, left=1, color=WIN if is_win else LOSS)
        axes.plot([low, high], [at, at], color="black", linewidth=1)
        shown = f"{median:.0f}" if median >= 10 else f"{median:.2g}"
        axes.text(
            1.08 * high if is_win else low / 1.08,
            at,
            f"{shown}\N{MULTIPLICATION SIGN}",
            ha="left" if is_win else "right",
            va="center",
            weight="bold",
        )
        beside = {"transform": axes.get_yaxis_transform(), "ha": "right"}
        axes.text(0, at - 0.02, workload, va="bottom", **beside)
        axes.text(0, at - 0.04, f"against {peer}", va="top", color="0.35", size=8, **beside)
    lowest = min(0.5, *(headline.ratio.low for headline in ordered))
    highest = max(2, *(headline.ratio.high for headline in ordered))
    axes.set(xscale="log", xlim=(lowest / 4, 3 * highest), ylim=(-0.6, len(ordered) - 0.4))
    axes.set(yticks=[], xlabel="streameval's speed over the peer's: median and range of the rounds")
    axes.xaxis.set_major_formatter("{x:g}\N{MULTIPLICATION SIGN}")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["left", "right", "top"]].set_visible(False)
    with rc_context({"svg.hashsalt": "streameval"}):  # The same ratios then give the same file.
        figure.savefig(path, metadata={"Date": None, "Creator": None})
