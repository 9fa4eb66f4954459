"""One set of objects and one flawed detector, written into the working folder as each tool writes them."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

WIDTH, HEIGHT = 640, 480
FRAMES = 8


def write(path, content):
    (path := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return str(path)


def fractions(x, y, width, height):
    return f"{(x + width / 2) / WIDTH} {(y + height / 2) / HEIGHT} {width / WIDTH} {height / HEIGHT}"


@dataclass(frozen=True)
class Scene:
    """`objects` are (frame, class, xywh), and `found` has a score after those. Frames and classes are positions."""

    objects: list
    found: list
    classes: tuple = ("nut", "bolt", "washer")
    files: tuple = tuple(f"shot_{letter}.jpg" for letter in "abcdefgh")

    @classmethod
    def random(cls, seed):
        """The detector misses some objects, and raises false alarms in a strip that has none."""
        rng, objects, found = np.random.default_rng(seed), [], []
        for frame in range(FRAMES):
            for place in range(4):
                box = np.array([155 * place, 0, 0, 0]) + rng.integers([10, 10, 40, 40], [60, 260, 90, 90])
                objects.append((frame, (frame + place) % 3, box.tolist()))
                if rng.random() < 0.85:
                    found.append((*objects[-1][:2], (box + rng.uniform(-2, 2, 4)).tolist(), rng.uniform(0.4, 1)))
            found.append((frame, frame % 3, [rng.uniform(0, 500), 400, 50, 50], rng.uniform(0.1, 0.9)))
        return cls(objects, found)

    def named(self, pattern, first=0):
        return replace(self, files=tuple(pattern.format(first + frame) for frame in range(FRAMES)))

    def stem(self, frame):
        return Path(self.files[frame]).stem

    def ap50(self):
        """By pycocotools, on the files that leave nothing to guess."""
        truth = COCO(self.coco("clean/labels.json"))
        scoring = COCOeval(truth, truth.loadRes(self.results("clean/results.json")), "bbox")
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
        return scoring.stats[1]

    def coco(self, path="labels.json", ids=(1, 2, 3), categories=None, box=lambda xywh: {"bbox": xywh}, first=1):
        categories = categories or [{"id": key, "name": name} for key, name in zip(ids, self.classes, strict=True)]
        images = [
            {"id": key, "file_name": file, "width": WIDTH, "height": HEIGHT}
            for key, file in enumerate(self.files, start=first)
        ]
        annotations = [
            {"id": key, "image_id": frame + first, "category_id": ids[label], "iscrowd": 0, "area": xywh[2] * xywh[3]}
            | box(xywh)
            for key, (frame, label, xywh) in enumerate(self.objects, start=1)
        ]
        return write(path, {"info": {}, "images": images, "annotations": annotations, "categories": categories})

    def results(self, path="results.json", ids=(1, 2, 3), image=lambda frame: frame + 1, scale=1):
        results = [
            {"image_id": image(frame), "category_id": ids[label], "bbox": (np.array(xywh) * scale).tolist()}
            | {"score": score}
            for frame, label, xywh, score in self.found
        ]
        return write(path, results)

    def ultralytics(self, path="predictions.json", ids=(1, 2, 3)):
        """Its image_id is the file's stem, as a number where it is one."""
        stems = [self.stem(frame) for frame in range(FRAMES)]
        return self.results(path, ids, lambda frame: int(stems[frame]) if stems[frame].isdigit() else stems[frame])

    def text_results(self, folder="runs/detect/predict/labels", line="{label} {box} {score}\n"):
        for frame in range(FRAMES):
            own = [each[1:] for each in self.found if each[0] == frame]
            lines = [line.format(label=label, box=fractions(*xywh), score=score) for label, xywh, score in own]
            write(f"{folder}/{self.stem(frame)}.txt", "".join(lines))
        return folder

    def yolo(self, folder, ids=(0, 1, 2), with_images=True):
        """`{}` in the folder stands for `images` and `labels`."""
        for frame, own in self.by_frame():
            lines = [f"{ids[label]} {fractions(*xywh)}\n" for label, xywh in own]
            write(f"{folder.format('labels')}/{self.stem(frame)}.txt", "".join(lines))
        if with_images:
            self.images(folder.format("images"))

    def images(self, folder):
        Path(folder).mkdir(parents=True, exist_ok=True)
        for file in self.files:
            Image.new("L", (WIDTH, HEIGHT)).save(f"{folder}/{file}")
        return folder

    def listing(self, path, folder):
        return write(path, "".join(f"{folder}/{file}\n" for file in self.files))

    def voc(self, folder="Annotations"):
        for frame, own in self.by_frame():
            objects = "".join(
                f"<object><name>{self.classes[label]}</name><bndbox><xmin>{x + 1}</xmin><ymin>{y + 1}</ymin>"
                f"<xmax>{x + width}</xmax><ymax>{y + height}</ymax></bndbox></object>"
                for label, (x, y, width, height) in own
            )
            size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
            write(f"{folder}/{self.stem(frame)}.xml", f"<annotation>{size}{objects}</annotation>")
        return folder

    def by_frame(self):
        return [(frame, [each[1:] for each in self.objects if each[0] == frame]) for frame in range(FRAMES)]
