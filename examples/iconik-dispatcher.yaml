# Takes Iconik's clicks from an SQS queue, and hands each to the workflow for its job type.
# docs/sqs.md shows the set-up. Put the URL of your own SQS connection here.
format: 1
id: iconik-dispatcher
name: Dispatch Iconik clicks from SQS
steps:
  clicked:
    type: trigger.sqs
    with: {queue: "https://sqs.eu-west-1.amazonaws.com/123456789012/iconik-clicks"}
    next: which
  which:
    type: flow.switch
    with:
      value: ${trigger.queue.job_type}
      cases: {approve: approve}           # one case, and one workflow.start, for each job type
    next: {approve: start_approve, default: unknown}
  start_approve:
    type: workflow.start
    with: {workflow: iconik-approve, body: "${trigger.queue.payload}"}
  unknown:
    type: flow.end
    with: {status: failed, message: "No workflow takes the job type '${trigger.queue.job_type}'."}
