# Add --data split-digits or --data permuted-digits.
seeds: 3
methods: tddi,joint,ewc,derpp,independent,expert_gate,ranpac,fecam
# The networks keep these settings, since tuning them too would take four times as long. Delete them to have them tuned.
method_settings:
  joint: {rate: 0.005}
  ewc: {strength: 10.0}
  derpp: {alpha: 0.1}
  independent: {rate: 0.005}
  expert_gate: {units: 32}
