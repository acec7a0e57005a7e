# Every continual learner on seven English genres. Add --data.
shift: natural
steps: 60
# Chosen by --tune true --tune_stages 2.
method_settings:
  joint: {rate: 0.005}
  lda: {shrinkage: 0.0001}
  ewc: {strength: 10.0}
  si: {strength: 1.0}
  multihead: {rate: 0.005}
  progressive: {rate: 0.005}
