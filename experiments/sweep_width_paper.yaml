# The README's figure, paper preset. Its errors are higher, so fewer test sentences do.
presets: paper
widths: [4, 16, 64]
seeds: 3
shifts: [permuted, frequency-matched]
test_sentences: 500
