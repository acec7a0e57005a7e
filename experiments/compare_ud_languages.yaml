# Every continual learner on ten languages. Add --data.
shift: natural
steps: 60
test_sentences: 300
# Those of compare_ud_genres.yaml.
method_settings:
  finetune: {rate: 0.005}
  joint: {rate: 0.005}
  window: {rate: 0.005}
  ewc: {strength: 10.0}
  si: {strength: 1.0}
  lwf: {strength: 1.0}
  replay: {ratio: 1.0}
  generative: {ratio: 3.0}
  gem: {margin: 0.0}
  agem: {rate: 0.005}
  multihead: {rate: 0.005}
  progressive: {rate: 0.005}
  kwinners: {share: 0.3}
  cwr: {scale: 1.0}
  cwr_plus: {rate: 0.005}
  ar1: {strength: 1.0}
  l2p: {rate: 0.03}
  centroid: {decay: 0.9999}
  neighbours: {k: 15}
  lda: {shrinkage: 0.0001}
