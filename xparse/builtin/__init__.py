"""The models and configs inside the package."""

from pathlib import Path

# These names are accepted wherever an archive path is.
BUILT_IN, BUILT_IN_LARGE = "builtin", "builtin-large"
BUILT_IN_FILES = {
    BUILT_IN: Path(__file__).parent / "model.tar.gz",
    # This archive omits the frozen weights of its encoder.
    BUILT_IN_LARGE: Path(__file__).parent / "large.tar.gz",
}
# The words of `--whole-words`, one a line, in normalized script.
WORD_LIST = Path(__file__).parent / "words.txt"

# A wheel has the configs inside the package, and a source checkout has them beside it.
_WHEEL_CONFIGS = Path(__file__).resolve().parent.with_name("training_configs")
_CHECKOUT_CONFIGS = _WHEEL_CONFIGS.parent.with_name(_WHEEL_CONFIGS.name)
CONFIGS = _WHEEL_CONFIGS if _WHEEL_CONFIGS.is_dir() else _CHECKOUT_CONFIGS
