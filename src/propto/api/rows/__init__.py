"""Answers for each row of a table: predictions, averages and curves."""
