# Every continual learner on ten languages. Add --data.
shift: natural
steps: 60
test_sentences: 300
# Those of compare_ud_genres.yaml.
method_settings:
  joint: {rate: 0.005}
  lda: {shrinkage: 0.0001}
  ewc: {strength: 10.0}
  si: {strength: 1.0}
  multihead: {rate: 0.005}
  progressive: {rate: 0.005}
