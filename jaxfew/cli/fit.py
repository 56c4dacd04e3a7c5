"""The commands that make a model. Nothing heavy is imported until one of them runs."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from jaxfew.cli import arguments as arg
from jaxfew.cli.running import command

fit = typer.Typer(help="Make a model from examples.", no_args_is_help=True)


def _refuse(what: str, **given: Any) -> None:
    """An option that would do nothing is a misunderstanding."""
    for name in filter(given.get, given):
        raise ValueError(f"--{name.replace('_', '-')} does not apply to {what}")


def _on_images(estimator: Any, data: Path, chosen: Any, *options: Any) -> Any:
    """The estimator behind image features, or None if the data is a table."""
    from jaxfew.cli import folders, images

    if not folders.holds_media(data):
        if data.is_dir():
            raise ValueError(f"{data} holds no images or videos")
        return images.Options(*options).refuse()
    if any(chosen):
        raise ValueError("images have no columns to name; their subfolders are their labels")
    return images.Options(*options).model(estimator, data)


@fit.command()
def novelty(
    data: arg.Data,
    output: arg.NewModel,
    false_alarm_rate: arg.NewRate = 0.05,
    identifier: arg.Identifier = None,
    ignore: arg.Ignore = None,
    category: arg.Category = None,
    number: arg.Number = None,
    group: Annotated[
        str | None, typer.Option(help="A column of batches, instruments or repeated parts.")
    ] = None,
    centre_groups: Annotated[
        bool, typer.Option("--centre-groups", help="Subtract each group's own median.")
    ] = False,
    window: Annotated[
        int,
        typer.Option(metavar="ROWS", help="Judge each row with those before it, so many in all."),
    ] = 1,
    shuffled: Annotated[
        bool, typer.Option("--shuffled", help="The rows are independent, whatever their order.")
    ] = False,
    scale: arg.Scale = None,
    label: arg.Label = None,
    normal: arg.Normal = None,
    sheet: arg.Sheet = None,
    decimal: arg.Decimal = None,
    features: arg.Features = None,
    weights: arg.Weights = None,
    embed_weights: arg.Embed = False,
) -> None:
    """Learn what is normal from normal rows, images or videos alone."""
    with command():
        from jaxfew.cli import images, jobs, novelty, tables
        from jaxfew.estimators.one_class import OneClassModel

        if centre_groups and group is None:
            raise ValueError("--centre-groups needs --group")
        jobs.check_model_output(output, data)
        chosen = tables.Chosen(identifier, group, label, ignore, category, number)
        if shuffled and window > 1:
            raise ValueError("--window needs rows in time order, so it cannot go with --shuffled")
        model, rows = (
            OneClassModel(
                false_alarm_rate,
                scale=scale or "auto",
                centre_groups=centre_groups,
                window=window,
                ordered=False if shuffled else None,
            ),
            None,
        )
        if wrapped := _on_images(model, data, chosen, features, weights, embed_weights):
            _refuse("images", window=window != 1)
            images.fit_novelty(wrapped, data, normal)
        else:
            rows = novelty.fit(model, tables.Source(data, sheet, decimal), chosen, normal)
        jobs.finish(wrapped or model, output, rows)


@fit.command()
def defects(
    data: Annotated[
        Path, typer.Argument(help="A folder of good images, or one in MVTec's layout.")
    ],
    output: arg.NewModel,
    false_alarm_rate: arg.NewRate = 0.05,
    features: Annotated[
        Literal["dino", "hog", "rope"],
        typer.Option(help="rope is HOG along a line scan, cut from its background."),
    ] = "dino",
    crop: Annotated[
        tuple[int, int, int, int] | None,
        typer.Option(help="Look only within LEFT TOP RIGHT BOTTOM, in pixels."),
    ] = None,
    period: Annotated[float | None, typer.Option(help="The lines in one lay of a rope.")] = None,
    group: Annotated[
        str | None,
        typer.Option(
            help="Which photos show one part: 'folder' for a subfolder each, or a regular "
            "expression that finds the part in the file names, such as 'part(\\d+)'."
        ),
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(help="DINOv2's window, in pixels; 294 by default. Raise it for finer flaws."),
    ] = None,
    normal: arg.Normal = None,
    weights: arg.Weights = None,
    embed_weights: arg.Embed = False,
) -> None:
    """Learn from photos of good parts where others are flawed."""
    with command():
        from jaxfew.cli import images, jobs
        from jaxfew.estimators.defects import DefectModel

        jobs.check_model_output(output, data)
        options = images.Options(features, weights, embed_weights).for_dino
        if size is not None:
            _refuse("HOG features", size=features != "dino")
            options["size"] = size
        model = DefectModel(
            false_alarm_rate, features=features, crop=crop, period=period, **options
        )
        images.fit_novelty(model, data, normal, group)
        jobs.finish(model, output)


@fit.command()
def classifier(
    data: arg.Data,
    output: arg.NewModel,
    label: arg.Label = None,
    method: arg.Method = "gp",
    inference: Literal["regression", "laplace", "ep"] = "regression",
    balanced: Annotated[
        bool, typer.Option("--balanced", help="Treat all classes as equally common.")
    ] = False,
    false_alarm_rate: Annotated[
        float | None,
        typer.Option(help="Answer 'unknown' for strange rows, and for this fraction of others."),
    ] = None,
    identifier: arg.Identifier = None,
    ignore: arg.Ignore = None,
    category: arg.Category = None,
    number: arg.Number = None,
    scale: arg.AutoScale = "auto",
    sheet: arg.Sheet = None,
    decimal: arg.Decimal = None,
    features: arg.Features = None,
    weights: arg.Weights = None,
    embed_weights: arg.Embed = False,
) -> None:
    """Learn classes from a few labelled rows, or a subfolder of images, for each."""
    with command():
        from jaxfew.cli import classifier, images, jobs, tables
        from jaxfew.estimators.classifier import ClassifierModel
        from jaxfew.estimators.forest import ForestModel

        jobs.check_model_output(output, data)
        chosen = tables.Chosen(identifier, None, label, ignore, category, number)
        weight = "balanced" if balanced else None
        model: Any = ClassifierModel(
            inference, class_weight=weight, false_alarm_rate=false_alarm_rate, scale=scale
        )
        if method == "forest":
            _refuse(
                "forests",
                inference=inference != "regression",
                false_alarm_rate=false_alarm_rate is not None,
                scale=scale != "auto",
            )
            model = ForestModel(class_weight=weight)
        if wrapped := _on_images(model, data, chosen, features, weights, embed_weights):
            images.fit_classifier(wrapped, data)
            jobs.finish(wrapped, output)
        else:
            jobs.finish(
                model, output, classifier.fit(model, tables.Source(data, sheet, decimal), chosen)
            )


@fit.command()
def transfer(
    data: arg.Data,
    output: arg.NewModel,
    support: Annotated[
        Path, typer.Option(help="Older classes: a table with labels, or a folder of classes.")
    ],
    background: Annotated[
        Path | None, typer.Option(help="Negative examples. Without them, a GP detects novelty.")
    ] = None,
    label: arg.Label = None,
    name: Annotated[
        str | None, typer.Option(help="The new class's name. The default is its file's.")
    ] = None,
    false_alarm_rate: arg.NewRate = 0.05,
    method: arg.Method = "gp",
    borrow: Annotated[
        Literal["regularised", "relevance"] | None,
        typer.Option(help="How a forest borrows. The default is regularised."),
    ] = None,
    best: Annotated[int, typer.Option(help="How many support tasks may contribute.")] = 10,
    similarity: Annotated[
        Literal["resnik", "path"] | None,
        typer.Option(help="Consider only the ten classes nearest in meaning, by WordNet."),
    ] = None,
    identifier: arg.Identifier = None,
    ignore: arg.Ignore = None,
    category: arg.Category = None,
    number: arg.Number = None,
    scale: arg.AutoScale = "auto",
    sheet: arg.Sheet = None,
    decimal: arg.Decimal = None,
    features: arg.Features = None,
    weights: arg.Weights = None,
    embed_weights: arg.Embed = False,
) -> None:
    """Learn a new class from very few examples, with help from older classes."""
    with command():
        from jaxfew.cli import images, jobs, tables, transfer
        from jaxfew.estimators.forest import ForestModel
        from jaxfew.estimators.transfer import TransferModel

        jobs.check_model_output(output, data, support)
        chosen = tables.Chosen(identifier, None, label, ignore, category, number)
        common: dict[str, Any] = {
            "target": name or (data.resolve().name if data.is_dir() else data.stem),
            "background": transfer.BACKGROUND if background else None,
            "false_alarm_rate": false_alarm_rate,
        }
        if method == "forest":
            _refuse("forests", similarity=similarity, scale=scale != "auto")
            model: Any = ForestModel(transfer=borrow or "regularised", support=best, **common)
        else:
            _refuse("Gaussian processes", borrow=borrow)
            model = TransferModel(best=best, similarity=similarity, scale=scale, **common)
        if wrapped := _on_images(model, data, chosen, features, weights, embed_weights):
            images.fit_transfer(wrapped, data, support, background)
        else:
            transfer.fit(model, tables.Source(data, sheet, decimal), support, background, chosen)
        jobs.finish(wrapped or model, output)
