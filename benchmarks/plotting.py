"""The figure layout that all benchmarks share."""

from contextlib import contextmanager

from matplotlib.figure import Figure


@contextmanager
def create_plot(output_path, panel_count=1, title=None):
    """Yield a row of `panel_count` axes, then save the figure with the legend of the first one."""
    figure = Figure(figsize=(max(7.5, 3.8 * panel_count), 4.2), layout="constrained")
    panels = figure.subplots(1, panel_count, squeeze=False)[0]
    yield panels
    for axes in panels:
        axes.grid(color="0.9")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.suptitle(title)
    figure.savefig(output_path, dpi=90)
