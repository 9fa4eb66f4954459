"""`uqdet predict`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from uqdet.cli.options import FORCE
from uqdet.core.errors import UqdetError


def predict(
    model: Annotated[str, typer.Argument(help="A file from data/models/, hf:OWNER/NAME, or a transformers folder")],
    images: Annotated[list[Path], typer.Argument(help="Image files or folders")],
    out: Annotated[Path, typer.Option(help="A .parquet, .csv or COCO .json file; for classes or depth, a folder")],
    method: Annotated[Literal["dense", "sparse", "moments"] | None, typer.Option(help="Default: sparse")] = None,
    passes: Annotated[int | None, typer.Option(help="Default: 30, or 1 for a published detector")] = None,
    augment: Annotated[bool, typer.Option("--augment", help="Merge mirrored and scaled views of each image")] = False,
    scores: Annotated[
        Literal["corrected", "published"] | None, typer.Option(help="DETR's scores. Default: corrected")
    ] = None,
    box_prior: Annotated[
        float | None, typer.Option(help="What the variance of few views is shrunk toward; 0 for the plain variance")
    ] = None,
    calibration: Annotated[Path | None, typer.Option(help="Add calibrated scores and conformal boxes")] = None,
    draw: Annotated[Path | None, typer.Option(help="A folder for pictures of the uncertainty")] = None,
    rank: Annotated[Path | None, typer.Option(help="A CSV of the frames, those most worth a look first")] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, mps, cuda or cuda:N")] = "auto",
    force: Annotated[bool, FORCE] = False,
) -> None:
    """Detect objects in your own images, or predict their classes or depth, with uncertainty."""
    from uqdet.models.file import holds_pixel_model

    if holds_pixel_model(Path(model).expanduser()):
        given = {"method": method, "augment": augment or None, "scores": scores, "box-prior": box_prior}
        for option, value in (given | {"calibration": calibration, "rank": rank}).items():
            if value is not None:
                raise UqdetError(f"--{option} is for detectors, and {model} is none. Leave it out.")
        return _predict_pixels(model, images, out.expanduser(), passes, draw, device, force)

    from uqdet.analysis.review.frame_ranking import varied_frames
    from uqdet.api.predict.detector import load_model
    from uqdet.api.predict.images import named_pictures, validate_folder, write_pictures
    from uqdet.api.predict.kinds import RANKING
    from uqdet.core.outputs import output_file
    from uqdet.io.results.recognise import PREDICTIONS_FILE
    from uqdet.io.results.write import validate_output_name, write_predictions
    from uqdet.tables.csv import write_csv

    validate_output_name(out)
    pictures = named_pictures(images)[0]
    inputs = [model, calibration, *pictures.values()]
    out = output_file(out, PREDICTIONS_FILE, *inputs, force=force)
    if rank is not None and (rank := output_file(rank, RANKING, *inputs, force=force)).resolve() == out.resolve():
        raise UqdetError(f"--rank and --out are both {out}. Give two names.")
    if draw is not None:
        validate_folder(draw, images, force)
    detector = load_model(model, device=device)
    unreadable: list[UqdetError] = []
    detections = detector.predict(
        images,
        method=method,
        passes=passes,
        augment=augment,
        scores=scores,
        box_prior=box_prior,
        calibration=calibration,
        on_error=unreadable.append,
    )
    skipped = " ".join(map(str, unreadable))
    if unreadable and detections.frames.empty:
        raise UqdetError(skipped)
    write_predictions(detections, out, force=force)
    if rank is not None:
        write_csv(rank, varied_frames(detections))
    if draw is not None:
        write_pictures(detections, pictures, draw)
    print(f"{len(detections.rows):,} detections in {len(detections.frames):,} images: {out}")
    if unreadable:
        raise UqdetError(f"{out} lacks {len(unreadable):,} of the images. {skipped}")


def _predict_pixels(
    model: str, images: list[Path], out: Path, passes: int | None, draw: Path | None, device: str, force: bool
) -> None:
    from uqdet.api.predict.images import named_pictures, validate_folder
    from uqdet.api.predict.kinds import PIXEL_MAPS, PIXEL_TABLE
    from uqdet.api.predict.pixels import DEFAULT_PASSES, TABLE, load_pixel_model, write_pixel_predictions
    from uqdet.core.errors import log_remarks
    from uqdet.core.outputs import output_file, require_replaceable

    if out.suffix.lower() in (".csv", ".json", ".parquet"):
        raise UqdetError(
            f"--out: this model writes a folder, with {TABLE} in it. Give one, such as {out.with_suffix('')}."
        )
    output_file(out / TABLE, PIXEL_TABLE, force=force)
    if draw is not None:
        validate_folder(draw, images, force)
    pictures, remarks = named_pictures(images)
    log_remarks(remarks)
    predictor = load_pixel_model(model, device=device)
    if predictor.task != "classification":
        for name in pictures:
            require_replaceable(out / f"{name}.npz", PIXEL_MAPS, force)
    unreadable = write_pixel_predictions(predictor, pictures, DEFAULT_PASSES if passes is None else passes, out, draw)
    if done := len(pictures) - len(unreadable):
        print(f"{done:,} images: {out / TABLE}")
    if unreadable:
        raise UqdetError(f"{out} lacks {len(unreadable):,} of the images. {' '.join(map(str, unreadable))}")
