"""Plot scores against sentence length."""

import os

from xparse.errors import InputError
from xparse.io.writing import write_atomically
from xparse.scoring.scores import Breakdown


def plot_by_length(breakdown: Breakdown, path: str) -> None:
    """Plot the scores of `breakdown` to the image file `path`."""
    # Imported lazily: it is optional, and `allennlp --include-package` imports every module.
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    image_format = os.path.splitext(path)[1][1:].lower()
    if image_format not in figure.canvas.get_supported_filetypes():
        raise InputError("--plot must have an image extension, such as .png or .svg", path)
    axes = figure.subplots()
    ticks = [f"{bucket}\n({row['sentences']})" for bucket, row in breakdown.items()]
    score_names = [name for name in next(iter(breakdown.values())) if name != "sentences"]
    for name, marker in zip(score_names, "os^v", strict=False):
        axes.plot(ticks, [row[name] for row in breakdown.values()], marker=marker, label=name)
    axes.set(xlabel="Words in the sentence (number of sentences)", ylabel="Score (%)")
    axes.grid(alpha=0.3)
    axes.legend()
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format=image_format, dpi=150)
