"""SQS connections. The trigger service reads the queues; they are only verified here."""
