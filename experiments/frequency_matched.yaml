# Word counts say almost nothing here, so word order must decide.
shift: frequency-matched
width: 48
domains: 7
