"""The ways in which tools number classes."""

from itertools import permutations

from uqdet.io.labels.classes import meaning
from uqdet.io.results.options import ClassIds
from uqdet.tables.labels import Labels

Numbering = dict[int, str]

_COCO = (  # noqa: SIM905 (80 lines otherwise)
    "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,stop sign,parking meter,"
    "bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,backpack,umbrella,handbag,tie,suitcase,frisbee,"
    "skis,snowboard,sports ball,kite,baseball bat,baseball glove,skateboard,surfboard,tennis racket,bottle,wine glass,"
    "cup,fork,knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,"
    "potted plant,bed,dining table,toilet,tv,laptop,mouse,remote,keyboard,cell phone,microwave,oven,toaster,sink,"
    "refrigerator,book,clock,vase,scissors,teddy bear,hair drier,toothbrush"
).split(",")
_COCO_IDS = [key for key in range(1, 91) if key not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]


def coco_numberings(names: list[str] = _COCO) -> dict[ClassIds, Numbering]:
    return {
        "coco91": dict(zip(_COCO_IDS, names, strict=True)),
        "coco80": dict(enumerate(names)),
        "coco80+1": dict(enumerate(names, start=1)),
    }


def numberings_of(labels: Labels, used: list[str]) -> dict[ClassIds, Numbering]:
    """The numberings that results on these labels may follow, the likelier first.

    `labels` is absent where they have no ids, or their files disagree on one that is `used`.
    """
    ids = {int(key): names for key, names in labels.category_ids.items() if key.isdecimal()}
    is_clear = all(len(ids.get(int(key), ())) <= 1 for key in used)
    own = {key: min(ids[key]) for key in sorted(ids)} if is_clear else {}
    by_order = numberings_by_order(list(own.values() or labels.classes))
    numberings: dict[ClassIds, Numbering] = {"labels": own}
    numberings |= {key: each for key, each in by_order.items() if key.startswith("from")}
    numberings["labels+1"] = {key + 1: name for key, name in own.items()}
    numberings["labels-1"] = {key - 1: name for key, name in own.items()}
    return {key: numbering for key, numbering in (numberings | by_order).items() if numbering}


def numberings_by_order(classes: list[str]) -> dict[ClassIds, Numbering]:
    """The numberings that follow from a list of classes alone, given in the order of their ids."""
    counted: dict[ClassIds, Numbering] = {
        "from-0": dict(enumerate(classes)),
        "from-1": dict(enumerate(classes, start=1)),
    }
    return counted | coco_numberings(classes if _is_coco_in_other_words(classes) else _COCO)


def renumberings(ids: list[str]) -> list[dict[str, str]]:
    """What these ids would be if counted from one more or less, or in another of COCO's numberings."""
    if not all(map(str.isdecimal, ids)):
        return []
    numbers, coco = sorted(map(int, ids)), list(coco_numberings().values())
    changes = [{key: key + step for key in numbers if key + step >= 0} for step in (1, -1)]
    changes += [dict(zip(one, other, strict=True)) for one, other in permutations(coco, 2)]
    return [{str(key): str(each[key]) for key in numbers} for each in changes if each.keys() >= set(numbers)]


def _is_coco_in_other_words(names: list[str]) -> bool:
    """Whether these are COCO's classes renamed: 80 of them, and none with the name that COCO gives another position."""
    position = {meaning(name): index for index, name in enumerate(_COCO)}
    return len(names) == 80 and all(position.get(meaning(name), index) == index for index, name in enumerate(names))
