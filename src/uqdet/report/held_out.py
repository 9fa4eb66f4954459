"""The words which say that figures are on a part of the frames, because the other frames were fitted on."""

from collections.abc import Iterable

from uqdet.report.results import Results
from uqdet.report.wording import listed

GAINS = "The gains from a fitted calibration, threshold or model"


def held_out_frames(results: Results, variants: Iterable[str], splits: Iterable[str] = ("test",)) -> str:
    """The frames that were left to score on, as in "100 of the 200 test frames". Empty if none was fitted on."""
    variants, parts = list(variants), []
    for split in splits:
        having: dict[tuple[int, int], list[str]] = {}
        for name in variants:
            if counts := results.surveys[name].held_out.get(split):
                having.setdefault(counts, []).append(results.title(name))
        for (kept, total), titles in having.items():
            who = f" for {listed(titles)}" if len(titles) < len(variants) else ""
            parts.append(f"{kept:,} of the {total:,} {results.splits[split]} frames{who}")
    return listed(parts) if parts else ""


def on_a_part(results: Results, subject: str = "These figures") -> str:
    """A sentence for a caption, which says that `subject` is on a part of the frames. Empty if it is on all."""
    frames = held_out_frames(results, results.variants, results.splits)
    return f" {subject} are on {frames}; the others were set aside for fitting." if frames else ""


def of_corruptions(results: Results) -> str:
    """A corruption has frames of its own, so the counts of the test split would be wrong for it."""
    is_on_a_part = held_out_frames(results, results.variants)
    return " All but the mAP leave out the test frames that were set aside for fitting." if is_on_a_part else ""


def of_pdq(results: Results) -> str:
    return on_a_part(results) if _is_pdq_fitted(results) else ""


def of_comparison(results: Results) -> str:
    return on_a_part(results, "The figures of LaECE0 and PDQ" if _is_pdq_fitted(results) else "The figures of LaECE0")


def _is_pdq_fitted(results: Results) -> bool:
    """With a threshold that the user gives, PDQ fits nothing."""
    return any(
        results.cell("literature", name, "test", "pdq_frames").value
        < results.cell("accuracy", name, "test", "frames").value
        for name in results.variants
    )
