#!/bin/sh
# Starts name-reel with grpcurl, waits for it to end, and prints the job.
#
#   export RELAY_ADDRESS=127.0.0.1:8788 RELAY_TOKEN=...    # an operator's token
#   ./start-job.sh
#
# With TLS, set RELAY_TLS_AUTHORITY to the certificate to trust.
set -eu

transport=-plaintext
[ -z "${RELAY_TLS_AUTHORITY:-}" ] || transport="-cacert=$RELAY_TLS_AUTHORITY"

# grpcurl learns the API by reflection. It expands the token itself, so `ps` does not show it.
call() {
    grpcurl "$transport" -expand-headers -H 'authorization: Bearer ${RELAY_TOKEN}' -d "$2" \
        "$RELAY_ADDRESS" "relay.api.v1.JobService/$1"
}

# The first text field of that name in what grpcurl printed.
field() {
    printf '%s\n' "$2" | sed -n "s/^ *\"$1\": \"\([^\"]*\)\".*/\1/p" | head -n 1
}

started=$(call StartJob '{"workflow": "name-reel", "payload_json": "{\"camera\": \"A\", \"roll\": \"014\"}"}')
id=$(field job_id "$started")

while :; do
    job=$(call GetJob "{\"id\": \"$id\"}")
    case $(field status "$job") in
        queued | running | waiting) sleep 1 ;;
        *) break ;;
    esac
done
printf '%s\n' "$job"
