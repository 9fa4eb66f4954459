# All of BDD100K with the thesis's network and schedule, which are the schemas' defaults.
data: {source: files}
inference:
  max_detections: 3000
  scores: corrected
  box_prior: fitted
autoencoder:
  models: # the thesis repeats its two from higher scores, and without an activation
    mse: {loss: mse, activation: relu, min_score: 0.15}
    mae: {loss: mae, activation: relu, min_score: 0.15}
    mse25: {loss: mse, activation: relu, min_score: 0.25}
    mae25: {loss: mae, activation: relu, min_score: 0.25}
    mse75: {loss: mse, activation: relu, min_score: 0.75}
    mae75: {loss: mae, activation: relu, min_score: 0.75}
    mse_linear: {loss: mse, activation: linear, min_score: 0.15}
    mae_linear: {loss: mae, activation: linear, min_score: 0.15}
    mse25_linear: {loss: mse, activation: linear, min_score: 0.25}
    mae25_linear: {loss: mae, activation: linear, min_score: 0.25}
    mse75_linear: {loss: mse, activation: linear, min_score: 0.75}
    mae75_linear: {loss: mae, activation: linear, min_score: 0.75}
