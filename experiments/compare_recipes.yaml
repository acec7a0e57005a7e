# Every continual learner on permuted recipes. Add --data.
shift: permuted
steps: 100
# Chosen by --tune true --tune_stages 2.
method_settings:
  finetune: {rate: 0.005}
  joint: {rate: 0.005}
  window: {rate: 0.005}
  ewc: {strength: 10.0}
  si: {strength: 1.0}
  lwf: {strength: 1.0}
  replay: {ratio: 0.25}
  generative: {ratio: 0.25}
  gem: {margin: 0.1}
  agem: {rate: 0.005}
  multihead: {rate: 0.005}
  progressive: {rate: 0.01}
  kwinners: {share: 0.3}
  cwr: {scale: 0.3}
  cwr_plus: {rate: 0.015}
  ar1: {strength: 1.0}
  centroid: {decay: 1.0}
  neighbours: {k: 5}
  lda: {shrinkage: 0.3}
