# Every continual learner on MotionSense, a person at a time. Add --data.
shift: natural
steps: 25
test_sentences: 60
# Chosen by --tune true --tune_stages 4.
method_settings:
  finetune: {rate: 0.005}
  joint: {rate: 0.005}
  window: {rate: 0.01}
  si: {strength: 30.0}
  lwf: {strength: 1.0}
  replay: {ratio: 0.25}
  generative: {ratio: 3.0}
  gem: {margin: 0.5}
  agem: {rate: 0.005}
  multihead: {rate: 0.005}
  progressive: {rate: 0.01}
  kwinners: {share: 0.03}
  cwr: {scale: 1.0}
  cwr_plus: {rate: 0.0015}
  ar1: {strength: 1.0}
  centroid: {decay: 1.0}
  neighbours: {k: 5}
  lda: {shrinkage: 0.0001}
  # Tuned on the whole stream: 4 stages favour a strength that stops all learning long before the 24th.
  ewc: {strength: 10.0}
