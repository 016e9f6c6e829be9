"""Dependency trees and semantic graphs. Model code is imported lazily, by `load`."""

from typing import TYPE_CHECKING, Literal

from xparse.builtin import BUILT_IN
from xparse.display.page import show
from xparse.errors import InputError
from xparse.formats.conll import read_conll
from xparse.formats.sentence import Arc, Argument, Confidence, Entity, Event, Layout, Sentence, Word
from xparse.io.reading import PathLike

if TYPE_CHECKING:
    from xparse.pipeline.parser import Parser

__version__ = "0.3.0.dev0"

__all__ = [
    "Arc",
    "Argument",
    "Confidence",
    "Entity",
    "Event",
    "InputError",
    "Layout",
    "Parser",
    "Sentence",
    "Word",
    "load",
    "read_conll",
    "show",
]


def load(
    archive: PathLike = BUILT_IN,
    *,
    tagger: PathLike | None = None,
    device: str = "cpu",
    beam_size: int | None = None,
    precision: Literal["fp32", "bf16", "int8"] | None = None,
) -> "Parser":  # noqa: UP037 (quoted, so that `inspect.signature` needs no import)
    """Return the parser in `archive`: a `model.tar.gz`, "builtin" or "builtin-large" (Chinese).

    `tagger` is the archive of a segmenter and tagger, which overrides any in the model. `device` is
    where the model runs. `beam_size` applies to tree models, and defaults to the archive's setting.
    `precision` defaults to int8 for "builtin" and other small, exported joint models, on any CPU
    but an x86 without VNNI, and otherwise to fp32.
    """
    from xparse.loading import load_parser

    return load_parser(
        archive, tagger=tagger, device=device, beam_size=beam_size, precision=precision
    )


if not TYPE_CHECKING:  # a type checker would accept every attribute of the module

    def __getattr__(name: str) -> type:
        """Import `Parser` on first access, because its module imports NumPy."""
        if name != "Parser":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from xparse.pipeline.parser import Parser

        return Parser
