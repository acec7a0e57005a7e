# No domain labels: domains recur in one stream, and boundaries fall inside windows.
shift: frequency-matched
contexts: 105
