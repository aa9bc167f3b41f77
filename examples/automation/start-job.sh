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

started=$(call StartJob '{"workflow": "name-reel", "payload_json": "{\"camera\": \"A\", \"roll\": \"014\"}"}')
id=$(printf '%s\n' "$started" | sed -n 's/.*"jobId": "\(.*\)".*/\1/p')

while job=$(call ListJobs "{\"ids\": [\"$id\"]}") || exit; do
    case $job in *'"endedAt": "'*) break ;; esac
    sleep 1
done
printf '%s\n' "$job"
