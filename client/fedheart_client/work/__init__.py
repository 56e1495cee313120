"""What a site does for a run: training, evaluating, and the state that outlives a crash."""
