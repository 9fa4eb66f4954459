"""Options that several commands share."""

import typer

LABELS = typer.Option(help="A file, folder or zip of BDD100K, COCO, YOLO, KITTI or VOC labels.")
PREDICTIONS = typer.Option(help="COCO results, CSV, BDD100K JSON, uqdet's own file, or a folder of text results.")
IOU = typer.Option(help="The overlap from which a detection matches an object.")
