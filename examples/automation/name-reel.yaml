# What the two clients in this folder start: it answers with a reel's name.
format: 1
id: name-reel
name: Name a reel
enabled: true
steps:
  asked:
    type: trigger.manual
    next: answer
  answer:
    type: flow.end
    with:
      outputs: {reel: "${trigger.payload.camera}_${trigger.payload.roll}"}
