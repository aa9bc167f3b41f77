version: v2
lint:
  use: [STANDARD]
  # In these, a stream carries the messages of the call that it stands in for.
  ignore_only:
    RPC_REQUEST_RESPONSE_UNIQUE: [relay/api/v1/hooks.proto, relay/api/v1/intake.proto]
    RPC_REQUEST_STANDARD_NAME: [relay/api/v1/hooks.proto, relay/api/v1/intake.proto]
    RPC_RESPONSE_STANDARD_NAME: [relay/api/v1/hooks.proto, relay/api/v1/intake.proto]
breaking:
  use: [FILE]
