"""The entry to the export, which loads its optional packages only when it is used."""

from typing import Any

from jaxfew.errors import InputError
from jaxfew.estimators.base import Estimator
from jaxfew.store.writing import PathLike, write_file


def export(
    model: Estimator[Any], path: PathLike, *, image_size: tuple[int, int] | None = None
) -> dict[str, Any]:
    """Write one ONNX file that goes from raw values, or a photo's pixels, to the answers.

    The file is written only after ONNX Runtime has given the model's own answers with it.

    Args:
        model: A fitted estimator. The file keeps its present false-alarm rate and coverage.
        path: The file to write.
        image_size: The width and the height of the photos that the file takes. The default is
            that of the training photos.

    Returns:
        The file's metadata, and as "deviation" the greatest difference that the check found.

    Raises:
        InputError: If the model cannot be exported. The message names the reason.
    """
    try:
        from jaxfew.store.exporting.files import checked_file
    except ModuleNotFoundError as error:
        if error.name not in ("onnx", "onnxruntime"):
            raise
        raise InputError(
            f"exporting needs {error.name}; install jaxfew[onnx] under Python 3.14, since ONNX "
            "Runtime has no release for 3.15 yet. Model files open under both"
        ) from None
    content, facts = checked_file(model, image_size)
    write_file(path, content)
    return facts
