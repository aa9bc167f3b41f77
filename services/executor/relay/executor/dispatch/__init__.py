"""Where and when a job runs, and nothing else."""
