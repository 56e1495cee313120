"""What to train and to measure, as data: the study, its task and its plan."""
