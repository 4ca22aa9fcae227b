"""A bar chart of speed ratios, on a logarithmic axis, as SVG."""

import io


def bars(ratios, title):
    """`ratios` maps each program to each contender's ratio."""
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 0.42 * len(ratios) + 1), layout="constrained")
    axes = figure.subplots()
    contenders = list(next(iter(ratios.values())))
    height = 0.8 / len(contenders)
    for place, who in enumerate(contenders):
        rows = [row + place * height for row in range(len(ratios))]
        axes.barh(rows, [each[who] - 1 for each in ratios.values()], height, left=1, label=who)
    axes.set_yticks([row + 0.4 - height / 2 for row in range(len(ratios))], list(ratios))
    axes.set(xscale="log", title=title)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.invert_yaxis()
    axes.legend()
    text = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart"}):
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()
