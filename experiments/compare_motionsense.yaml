# Every continual learner on MotionSense, a person at a time. Add --data.
shift: natural
steps: 25
test_sentences: 60
# Chosen by --tune true --tune_stages 4.
method_settings:
  joint: {rate: 0.005}
  lda: {shrinkage: 0.0001}
  ewc: {strength: 10000.0}
  si: {strength: 30.0}
  multihead: {rate: 0.005}
  progressive: {rate: 0.01}
