"""Pack a trained model as a built-in model: exported, with its weights in half precision."""

import argparse
import tempfile
from pathlib import Path

from xparse.archives.anonymization import write_anonymized_files
from xparse.archives.files import (
    EXPORT,
    LACKS_ENCODER,
    WEIGHTS,
    repack_archive,
    unpack_archive,
)
from xparse.archives.large_encoder import read_encoder_weights
from xparse.archives.weights import read_weights
from xparse.builtin import BUILT_IN_FILES, BUILT_IN_LARGE
from xparse.plugin.archives import to_state_dict, write_weights
from xparse.plugin.tracing import write_graphs
from xparse.training.trainer import resolve_archive_file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=BUILT_IN_FILES, help="the built-in model to replace")
    parser.add_argument("model", type=Path, help="the archive of a joint model")
    args = parser.parse_args()
    target = BUILT_IN_FILES[args.name]
    pack_archive(
        resolve_archive_file(args.model), target, without_encoder=args.name == BUILT_IN_LARGE
    )
    print(f"{target}: {target.stat().st_size / 1e6:.1f} MB")


def pack_archive(source: Path, target: Path, *, without_encoder: bool) -> None:
    """Write `source` to `target`, anonymized. `without_encoder` omits the frozen encoder."""
    with unpack_archive(source) as directory, tempfile.TemporaryDirectory() as temporary_directory:
        staging = Path(temporary_directory)
        omitted_weights = read_encoder_weights() if without_encoder else {}
        write_graphs(directory, staging, str(source))
        fp16_weights = {
            key: tensor.half() if tensor.is_floating_point() else tensor
            for key, tensor in to_state_dict(read_weights(directory)).items()
            if key not in omitted_weights
        }
        write_weights(fp16_weights, staging / WEIGHTS)
        files = write_anonymized_files(directory, staging, remove_private_items=True)
        (staging / LACKS_ENCODER).touch()
        names = [WEIGHTS, EXPORT, *[LACKS_ENCODER] * without_encoder]
        repack_archive(directory, files | {name: staging / name for name in names}, target)


if __name__ == "__main__":
    main()
