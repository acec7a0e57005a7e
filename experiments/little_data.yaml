# Each context learns from about 250 sentences.
shift: frequency-matched
context_tokens: 3000
