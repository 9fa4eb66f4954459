"""Options that several commands share."""

import typer

LABELS = typer.Option(help="A file, folder or zip of BDD100K, COCO, YOLO or KITTI labels.")
PREDICTIONS = typer.Option(help="uqdet's own file, Scalabel JSON or COCO results.")
IOU = typer.Option(help="The overlap from which a detection matches an object.")
