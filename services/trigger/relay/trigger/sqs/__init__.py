"""Jobs from an Amazon SQS queue."""
