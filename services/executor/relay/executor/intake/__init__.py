"""What the trigger service asks of the executor: what to arm, and jobs for its events."""
