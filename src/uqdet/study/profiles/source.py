"""Which data a profile runs on, given the paths in the command and those kept from before."""

from contextlib import suppress

from uqdet.core.errors import UqdetError
from uqdet.datasets.params import Data
from uqdet.io.images.source import is_url
from uqdet.study.profiles.draft import Draft, parent
from uqdet.study.profiles.survey import Survey, survey_labels

_MIRROR = {"data.images": Data().images, "data.labels": Data().labels}


def choose_source(draft: Draft) -> None:
    """Paths in the command select `files`; paths kept from before do not."""
    given = [key for key in _MIRROR if key in draft.given]
    if given and draft.suggest("data.source", "files"):
        draft.notes.append(f"data.source: files, because you gave {' and '.join(given)}.")
    source = _value(draft, "data.source")
    if source == "files" and _value(draft, "base.split") == "pretrain" and draft.suggest("base.split", "train"):
        draft.notes.append("base.split: train, because only synthetic data has a pretrain split.")
    own = [key for key in _MIRROR if key in given or not _is_mirror(draft, key)]
    if source == "synthetic" and own:
        draft.notes.append(
            f"data.source is synthetic, which leaves {' and '.join(own)} unused. "
            "To run on your files, give data.source=files."
        )
    elif len(given) == 1 and len(own) == 2:
        own.remove(given[0])
        draft.notes.append(f"{own[0]} is kept from before. Check that it belongs with the new {given[0]}.")


def survey_source(draft: Draft, data: Data) -> Survey | None:
    """What the labels hold, or None where the profile stays as it is: they are BDD100K's, or cannot be read.

    Where only one path is given, the other one is settled here, since that depends on what the first holds.
    """
    if _is_alone(draft, "data.images", "data.labels"):
        return _labels_beside_images(draft, data)
    try:
        survey = survey_labels(data.labels, data.checksums.labels)
    except (UqdetError, OSError) as error:
        survey = None
        draft.notes.append(
            "warning: data.labels cannot be read, so the classes were not taken from them, and the split names and "
            "the novelty study are still BDD100K's. Run this command again once they can be read, or set data.classes "
            f"yourself. The cause: {' '.join(str(error).splitlines())}"
        )
    if _is_alone(draft, "data.labels", "data.images"):
        _images_beside_labels(draft, data, survey)
    return survey


def _labels_beside_images(draft: Draft, data: Data) -> Survey | None:
    survey = None
    if not is_url(data.images):  # images may be gigabytes, too much to fetch on a guess
        with suppress(UqdetError, OSError):  # most folders of images hold no labels
            survey = survey_labels(data.images)
    if survey is None:
        draft.notes.append(_still_the_mirror("data.labels"))
    else:
        draft.suggest("data.labels", data.images)
        draft.notes.append("data.labels: the same as data.images, which holds labels too.")
    return survey


def _images_beside_labels(draft: Draft, data: Data, survey: Survey | None) -> None:
    if survey is None:
        draft.notes.append(_still_the_mirror("data.images"))
    elif survey.images is None:
        draft.notes.append(
            "warning: data.images is still BDD100K's mirror, but these labels are not BDD100K's. "
            "Before `dvc repro`, run this command again with data.images=PATH too."
        )
    else:
        draft.suggest("data.images", data.labels if is_url(data.labels) else str(survey.images))
        draft.notes.append("data.images: the folder or zip of data.labels, which holds images too.")


def _still_the_mirror(key: str) -> str:
    return (
        f"{key} is still BDD100K's mirror, which `dvc repro` will download. "
        f"If your data is not BDD100K, run this command again with {key}=PATH too."
    )


def _is_alone(draft: Draft, key: str, other: str) -> bool:
    """Whether `key` is a path of the user's, while `other` was left at the mirror."""
    return not _is_mirror(draft, key) and _is_mirror(draft, other) and other not in draft.given


def _is_mirror(draft: Draft, key: str) -> bool:
    return _value(draft, key) in (_MIRROR[key], None)


def _value(draft: Draft, key: str) -> object:
    section, leaf = parent(draft.values, key)
    return section.get(leaf)
