"""The commands that use a model. Nothing heavy is imported until one of them runs."""

from pathlib import Path
from typing import Annotated

import typer

from jaxfew.cli import arguments as arg
from jaxfew.cli.fit import fit
from jaxfew.cli.running import check_output, command

app = typer.Typer(
    help="Learn from few examples.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(fit, name="fit")


@app.command()
def predict(
    model: arg.Model,
    data: arg.Data,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the CSV here instead.")
    ] = None,
    report: arg.Report = None,
    false_alarm_rate: arg.Rate = None,
    maps: Annotated[
        Path | None, typer.Option(help="A folder for the heat maps of defects.")
    ] = None,
    window: Annotated[
        float | None, typer.Option(help="Score videos in stretches of so many seconds.")
    ] = None,
    identifier: arg.Identifier = None,
    sheet: arg.Sheet = None,
    decimal: arg.Decimal = None,
    weights: arg.Weights = None,
) -> None:
    """Label each row or file, as CSV on standard output. DATA may be - for paths as they come."""
    with command():
        from jaxfew.cli import jobs, predicting, tables

        check_output(output, model, data)
        check_output(report, model, data)
        if report is not None and report == output:
            raise ValueError("-o and --report name the same file")
        source = tables.Source(data, sheet, decimal)
        wanted = predicting.Wanted(output, identifier, report, maps, window)
        predicting.predict(jobs.load(model, false_alarm_rate, weights), source, wanted)


@app.command()
def add(
    model: arg.Model,
    data: arg.Data,
    novel: Annotated[
        bool, typer.Option("--novel", help="The examples are known anomalies to tune on.")
    ] = False,
    confirm: Annotated[
        bool,
        typer.Option("--confirm", help="The examples are certainly normal, as false alarms are."),
    ] = False,
    normal: arg.Normal = None,
    sheet: arg.Sheet = None,
    decimal: arg.Decimal = None,
    weights: arg.Weights = None,
) -> None:
    """Add examples to a model. The original files are not needed."""
    with command():
        from jaxfew.cli import editing, tables

        how = arg.Addition(novel, confirm, normal)
        editing.add(model, tables.Source(data, sheet, decimal), how, weights)


@app.command()
def remove(
    model: arg.Model,
    items: Annotated[list[str], typer.Argument(help="Identifiers, file names, or numbers from 1.")],
    forget: Annotated[
        bool, typer.Option("--forget", help="Keep no earlier copy, so that it cannot be undone.")
    ] = False,
) -> None:
    """Take examples out of a model. The original files are not needed."""
    with command():
        from jaxfew.cli import editing

        editing.remove(model, items, forget)


@app.command()
def undo(model: arg.Model) -> None:
    """Take back the last `add` or `remove`."""
    with command():
        from jaxfew.cli import editing

        editing.undo(model)


@app.command()
def evaluate(
    model: arg.Model,
    data: arg.Data,
    label: arg.Label = None,
    normal: arg.Normal = None,
    report: arg.Report = None,
    false_alarm_rate: arg.Rate = None,
    sheet: arg.Sheet = None,
    decimal: arg.Decimal = None,
    weights: arg.Weights = None,
) -> None:
    """Measure a model on labelled rows, or on a subfolder for each label."""
    with command():
        from jaxfew.cli import evaluating, jobs, tables

        check_output(report, model, data)
        source = tables.Source(data, sheet, decimal)
        evaluating.evaluate(
            jobs.load(model, false_alarm_rate, weights), source, label, normal, report
        )


@app.command()
def info(
    model: arg.Model,
    list_examples: Annotated[
        bool, typer.Option("--examples", help="List the training examples as CSV instead.")
    ] = False,
) -> None:
    """Say what a model holds and what it can promise."""
    with command():
        from jaxfew.cli import examples, jobs, output

        if list_examples:
            output.write([examples.as_table(jobs.load(model))], None)
        else:
            jobs.info(model)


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
