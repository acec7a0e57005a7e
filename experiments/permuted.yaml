# The paper's task, with the default preset. Add --data and --seed.
shift: permuted
width: 48
domains: 7
