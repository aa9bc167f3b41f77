# Tell the team in chat when anything fails or needs a person, and when the daily feed is late.
format: 1
id: alert-the-team
name: Alert the team in chat
steps:
  trouble:
    type: trigger.event
    with:
      events: [job_failed, attention, trigger_down, storage_down]
      group_for: 30s                              # a hundred failures at once make one message
    next: alert
  late:
    type: trigger.overdue
    with: {workflow: ingest, daily_at: "09:00"}   # the workflow that takes in the feed
    next: alert
  alert:
    type: chat.post
    with: {credential: team-chat, title: Relay, text: "${trigger.message}"}
    retry: {on: [unavailable, transport], every: 1m, for: 1h}
