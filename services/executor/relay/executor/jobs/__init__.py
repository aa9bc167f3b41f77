"""The job record: accepting, waking, committing, reading and pruning it."""
