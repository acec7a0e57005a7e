# A larger Center and longer pretraining, for the lowest error.
shift: frequency-matched
training:
  pretrain_steps: 2500
  center_units: 384
  learning_rate: 0.005
