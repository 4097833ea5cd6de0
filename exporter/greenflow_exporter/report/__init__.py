"""A run's report: its stored format, its derived figures, and its forms for people."""
