"""What to do with a posterior: estimates, rankings, predictions and designs."""
