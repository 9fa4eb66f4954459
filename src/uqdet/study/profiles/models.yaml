# The variants and studies that each architecture comes with.
retinanet:
  variants:
    nodrop: {dropout: none, rate: dropout.none, head: smooth_l1}
    bb10: {dropout: backbone, rate: dropout.p_low, head: smooth_l1}
    bb: {dropout: backbone, rate: dropout.p, head: smooth_l1}
    bb2d10: {dropout: backbone, whole_channels: true, rate: dropout.p_low, head: smooth_l1}
    sn: {dropout: subnets, rate: dropout.p, head: smooth_l1}
    sn2d: {dropout: subnets, whole_channels: true, rate: dropout.p, head: smooth_l1}
    laplace: {dropout: none, rate: dropout.none, head: laplace}
    laplace_seed1: {dropout: none, rate: dropout.none, head: laplace, group: laplace, seed: 1}
    laplace_seed2: {dropout: none, rate: dropout.none, head: laplace, group: laplace, seed: 2}
    gauss: {dropout: none, rate: dropout.none, head: gaussian}
    combined: {dropout: subnets, rate: dropout.p, head: laplace}
    ensemble: {rate: dropout.none, of: [laplace, laplace_seed1, laplace_seed2], optional: true}
    bayesod: {rate: dropout.none, of: [combined], fusion: bayesod, optional: true}
  studies:
    novelty: {switch: novelty.enabled, fraction: 1.0, dropout: none, rate: dropout.none, head: laplace}
    quarter: {switch: epistemic.fractions, fraction: 0.25, dropout: subnets, rate: dropout.p, head: laplace}
    half: {switch: epistemic.fractions, fraction: 0.5, dropout: subnets, rate: dropout.p, head: laplace}
pretrained:
  variants:
    nodrop: {dropout: none, rate: dropout.none, head: smooth_l1}
    dec10: {dropout: decoder, rate: dropout.p_low, head: smooth_l1}
    tta: {dropout: none, rate: dropout.none, head: smooth_l1, augment: {flip: true}}
    laplace: {dropout: none, rate: dropout.none, head: laplace}
    gauss: {dropout: none, rate: dropout.none, head: gaussian}
    chance: {dropout: none, rate: dropout.none, head: laplace, chance: true}
    ensemble: {dropout: none, rate: dropout.none, head: laplace, chance: true, members: 5}
    combined: {dropout: decoder, rate: dropout.p, head: laplace}
  studies:
    novelty: {switch: novelty.enabled, fraction: 1.0, dropout: none, rate: dropout.none, head: laplace}
    quarter: {switch: epistemic.fractions, fraction: 0.25, dropout: decoder, rate: dropout.p, head: laplace}
    half: {switch: epistemic.fractions, fraction: 0.5, dropout: decoder, rate: dropout.p, head: laplace}
