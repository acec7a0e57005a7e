# The README's figure, default preset: named domains (0), and an unlabelled stream of 105 windows.
widths: [4, 8, 16, 32, 64]
seeds: 3
shifts: [permuted, frequency-matched]
contexts: [0, 105]
test_sentences: 3000
