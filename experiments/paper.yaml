# The published architecture and losses. The paper reports widths 16, 32 and 48.
preset: paper
shift: permuted
width: 48
