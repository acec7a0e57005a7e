"""TDDI beside other continual learners, on one stream."""
