# The charts that lead the page of `dvc plots`. DVC adds one for each `plots:` output of ../dvc.yaml, in stage order.
# Data paths start here, and template paths at the repository's root. See docs/plots.md in uqdet.
plots:
  - headline:
      title: Accuracy and uncertainty of each variant
      template: plots/templates/headline.json
      y:
        ../metrics/accuracy.csv: value
        ../metrics/calibration.csv: value
        ../metrics/regression.csv: value
        ../metrics/shift.csv: value
  - left_out:
      title: What was left out
      template: plots/templates/left_out.json
      y:
        ../metrics/training.csv: variant # never empty, so that every revision gets a line
        ../metrics/shift.csv: variant
        ../metrics/novelty.csv: variant
        ../plots/fractions.csv: variant
        ../plots/passes.csv: variant
        ../plots/sparsification.csv: variant
        ../plots/score_variance.csv: variant
        ../plots/interval_coverage.csv: variant
