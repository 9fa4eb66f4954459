"""Which model an ablation of less data is compared with."""

from itertools import chain

from uqdet.core.variants import MODEL_KEYS, Ablation, Ablations, Variants


def full_model(ablation: Ablation, ablations: Ablations, variants: Variants) -> str | None:
    """The same model trained on all the data: another ablation if there is one, else a variant.

    Of replicates it is the one with the same seed, so that each seed gives one comparison.
    """
    if ablation.is_novelty or ablation.fraction == 1:
        return None
    whole = [(name, other) for name, other in ablations.items() if other.fraction == 1 and not other.is_novelty]
    wanted = ablation.model_dump(include=set(MODEL_KEYS))
    trained = ((name, variant) for name, variant in variants.items() if variant.is_trained)
    alike = [each for each in chain(whole, trained) if each[1].model_dump(include=set(MODEL_KEYS)) == wanted]
    if not alike:
        return None
    group = alike[0][1].group or alike[0][0]
    paired = (name for name, other in alike if (other.group or name) == group and other.seed == ablation.seed)
    return next(paired, alike[0][0])
