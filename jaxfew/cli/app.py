"""Commands and their arguments. Nothing heavy is imported until one of them runs."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from jaxfew.cli.running import check_output, command

app = typer.Typer(
    help="Learn from few examples.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
fit = typer.Typer(help="Make a model from examples.", no_args_is_help=True)
app.add_typer(fit, name="fit")

Data = Annotated[Path, typer.Argument(help="A table: CSV, TSV, Parquet, xlsx, npy or npz.")]
Model = Annotated[Path, typer.Argument(help="A file that `jaxfew fit` wrote.")]
NewModel = Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")]
Sheet = Annotated[str | None, typer.Option(help="The sheet of a workbook, or array of an npz.")]
Decimal = Annotated[
    Literal[".", ","] | None, typer.Option(help="The decimal mark, if 1,234 could be either.")
]
Identifier = Annotated[str | None, typer.Option("--id", help="The column that names each row.")]
Ignore = Annotated[list[str] | None, typer.Option(help="A column not to learn from. Repeatable.")]
Category = Annotated[list[str] | None, typer.Option(help="A column of categories. Repeatable.")]
Number = Annotated[list[str] | None, typer.Option(help="A column of measurements. Repeatable.")]
_SCALE = "Scale each column on its own, or all alike (for spectra and pixels)."
Scale = Annotated[Literal["columns", "shared", "none"], typer.Option(help=_SCALE)]
AutoScale = Annotated[Literal["auto", "columns", "shared", "none"], typer.Option(help=_SCALE)]
Label = Annotated[str | None, typer.Option(help="The column that holds the true labels.")]
Normal = Annotated[str | None, typer.Option(help="The label of normal rows; others are novel.")]
_RATE = "The fraction of normal rows that may be flagged."
Rate = Annotated[float | None, typer.Option(help=f"{_RATE} The default is the model's.")]


@fit.command()
def novelty(
    data: Data,
    output: NewModel,
    false_alarm_rate: Annotated[float, typer.Option(help=_RATE)] = 0.05,
    identifier: Identifier = None,
    ignore: Ignore = None,
    category: Category = None,
    number: Number = None,
    group: Annotated[
        str | None, typer.Option(help="A column of batches, instruments or repeated parts.")
    ] = None,
    centre_groups: Annotated[
        bool, typer.Option("--centre-groups", help="Subtract each group's own median.")
    ] = False,
    scale: Scale = "columns",
    label: Label = None,
    normal: Normal = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
) -> None:
    """Learn what is normal from normal rows alone."""
    with command():
        from jaxfew.cli import jobs, novelty, tables
        from jaxfew.estimators.one_class import OneClassModel

        if centre_groups and group is None:
            raise ValueError("--centre-groups needs --group")
        jobs.check_model_output(output, data)
        chosen = tables.Chosen(identifier, group, label, ignore, category, number)
        model = OneClassModel(false_alarm_rate, scale=scale, centre_groups=centre_groups)
        novelty.fit(model, tables.Source(data, sheet, decimal), chosen, normal)
        jobs.finish(model, output)


@fit.command()
def classifier(
    data: Data,
    output: NewModel,
    label: Label = None,
    inference: Literal["regression", "laplace", "ep"] = "regression",
    balanced: Annotated[
        bool, typer.Option("--balanced", help="Treat all classes as equally common.")
    ] = False,
    false_alarm_rate: Annotated[
        float | None,
        typer.Option(help="Answer 'unknown' for strange rows, and for this fraction of others."),
    ] = None,
    identifier: Identifier = None,
    ignore: Ignore = None,
    category: Category = None,
    number: Number = None,
    scale: AutoScale = "auto",
    sheet: Sheet = None,
    decimal: Decimal = None,
) -> None:
    """Learn classes from a few labelled rows of each."""
    with command():
        from jaxfew.cli import classifier, jobs, tables
        from jaxfew.estimators.classifier import ClassifierModel

        jobs.check_model_output(output, data)
        chosen = tables.Chosen(identifier, None, label, ignore, category, number)
        model = ClassifierModel(
            inference,
            class_weight="balanced" if balanced else None,
            false_alarm_rate=false_alarm_rate,
            scale=scale,
        )
        classifier.fit(model, tables.Source(data, sheet, decimal), chosen)
        jobs.finish(model, output)


@fit.command()
def transfer(
    data: Data,
    output: NewModel,
    support: Annotated[
        Path, typer.Option(help="Older classes: a table with labels, or a folder of tables.")
    ],
    background: Annotated[
        Path | None, typer.Option(help="Negative rows. Without them, it detects novelty.")
    ] = None,
    label: Label = None,
    name: Annotated[
        str | None, typer.Option(help="The new class's name. The default is its file's.")
    ] = None,
    false_alarm_rate: Annotated[float, typer.Option(help=_RATE)] = 0.05,
    best: Annotated[int, typer.Option(help="How many support tasks may contribute.")] = 10,
    similarity: Annotated[
        Literal["resnik", "path"] | None,
        typer.Option(help="Consider only the ten classes nearest in meaning, by WordNet."),
    ] = None,
    identifier: Identifier = None,
    ignore: Ignore = None,
    category: Category = None,
    number: Number = None,
    scale: AutoScale = "auto",
    sheet: Sheet = None,
    decimal: Decimal = None,
) -> None:
    """Learn a new class from very few rows, with help from older classes."""
    with command():
        from jaxfew.cli import jobs, tables, transfer
        from jaxfew.estimators.transfer import TransferModel

        jobs.check_model_output(output, data, support)
        chosen = tables.Chosen(identifier, None, label, ignore, category, number)
        model = TransferModel(
            name or data.stem,
            transfer.BACKGROUND if background else None,
            false_alarm_rate=false_alarm_rate,
            best=best,
            similarity=similarity,
            scale=scale,
        )
        transfer.fit(model, tables.Source(data, sheet, decimal), support, background, chosen)
        jobs.finish(model, output)


@app.command()
def predict(
    model: Model,
    data: Data,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the CSV here instead.")
    ] = None,
    false_alarm_rate: Rate = None,
    identifier: Identifier = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
) -> None:
    """Label each row, as CSV on standard output."""
    with command():
        from jaxfew.cli import jobs, tables

        check_output(output, model, data)
        source = tables.Source(data, sheet, decimal)
        jobs.predict(jobs.load(model, false_alarm_rate), source, output, identifier)


@app.command()
def add(
    model: Model,
    data: Data,
    novel: Annotated[
        bool, typer.Option("--novel", help="The rows are known anomalies to tune on.")
    ] = False,
    normal: Normal = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
) -> None:
    """Add examples to a model. The original files are not needed."""
    with command():
        from jaxfew.cli import jobs, tables

        jobs.add(model, tables.Source(data, sheet, decimal), novel, normal)


@app.command()
def evaluate(
    model: Model,
    data: Data,
    label: Label = None,
    normal: Normal = None,
    false_alarm_rate: Rate = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
) -> None:
    """Measure a model on labelled rows."""
    with command():
        from jaxfew.cli import jobs, tables

        source = tables.Source(data, sheet, decimal)
        jobs.evaluate(jobs.load(model, false_alarm_rate), source, label, normal)


@app.command()
def info(model: Model) -> None:
    """Say what a model holds and what it can promise."""
    with command():
        from jaxfew.cli import jobs

        jobs.info(jobs.load(model))


@app.command()
def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The picture to write.")] = Path(
        "jaxfew-demo.png"
    ),
) -> None:
    """Learn one handwritten digit from 15 examples, and spot the others."""
    with command():
        from jaxfew.cli import demo

        check_output(output)
        demo.run(output)
