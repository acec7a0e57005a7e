# The paper's second experiment: a context for each of 105 windows, with no merging.
presets: paper
widths: [16, 32]
seeds: 1
contexts: 105
test_sentences: 200
