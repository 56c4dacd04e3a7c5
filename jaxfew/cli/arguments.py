"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Data = Annotated[
    Path,
    typer.Argument(
        help="A table (CSV, TSV, Parquet, xlsx, npy or npz), an image or video, or a folder."
    ),
]
Model = Annotated[Path, typer.Argument(help="A file that `jaxfew fit` wrote.")]
NewModel = Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")]
Csv = Annotated[Path | None, typer.Option("--output", "-o", help="Write the CSV to this file.")]
Sheet = Annotated[str | None, typer.Option(help="The sheet of a workbook, or array of an npz.")]
Decimal = Annotated[
    Literal[".", ","] | None, typer.Option(help="The decimal mark, if 1,234 could be either.")
]
Header = Annotated[
    int | None,
    typer.Option(min=0, metavar="LINE", help="The line that names the columns, or 0 if none does."),
]
Identifier = Annotated[str | None, typer.Option("--id", help="The column that names each row.")]
Ignore = Annotated[list[str] | None, typer.Option(help="A column not to learn from. Repeatable.")]
Category = Annotated[list[str] | None, typer.Option(help="A column of categories. Repeatable.")]
Number = Annotated[list[str] | None, typer.Option(help="A column of measurements. Repeatable.")]
SCALE = "Scale each column on its own, or all alike (for spectra and pixels)."
Scale = Annotated[Literal["columns", "shared", "none"] | None, typer.Option(help=SCALE)]
AutoScale = Annotated[Literal["auto", "columns", "shared", "none"], typer.Option(help=SCALE)]
Label = Annotated[str | None, typer.Option(help="The column that holds the true labels.")]
Normal = Annotated[str | None, typer.Option(help="The label or subfolder of normal examples.")]
RATE = "The fraction of ordinary examples that may be flagged by mistake."
Rate = Annotated[float | None, typer.Option(help=f"{RATE} The default is the model's.")]
NewRate = Annotated[float, typer.Option(help=RATE)]
Features = Annotated[
    str | None,
    typer.Option(
        help="For images: dino (the default), sift, phog, hog, pixels, or several: dino,sift."
    ),
]
Weights = Annotated[str | None, typer.Option(help="DINOv2's folder, or its name on Hugging Face.")]
Embed = Annotated[
    bool,
    typer.Option("--embed-weights", help="Store DINOv2's weights in the model, for use offline."),
]
Method = Annotated[Literal["gp", "forest"], typer.Option(help="A Gaussian process or a forest.")]
Report = Annotated[Path | None, typer.Option(help="Write an HTML page about the results.")]
