import os

# gRPC reads these as it loads. Its own log lines would come before Relay's one-sentence errors, and Relay
# forks only to run another program at once.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
