"""How the work grows with the number of records and workflows. It is counted, never timed."""
