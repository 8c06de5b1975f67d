"""The front page of a suite with several tracks."""
