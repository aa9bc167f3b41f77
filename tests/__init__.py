import relay.cli  # noqa: F401 (sets gRPC up before anything loads it)
