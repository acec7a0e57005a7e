# What `make demo` runs, on the built-in corpus. Word counts say almost nothing here, and no domain brings targets.
shift: frequency-matched
adapt: true
domains: 4
context_tokens: 6000
test_sentences: 1000
