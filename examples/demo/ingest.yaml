# Registers each file that lands in a folder as a CatDV clip, and asks a person whether to approve it.
format: 1
id: ingest
name: Register new files in CatDV
enabled: true
connections: {catdv: house}
steps:
  arrived:
    type: trigger.watch_folder
    with: {path: /media/in}
    next: register
  register:
    type: catdv.create_clip
    with: {catalog: Rushes, fields: {acme.review.state: Ready}}
    next: review
  review:
    type: flow.approval                 # the job gives its seat back while it waits
    with: {question: "Approve ${trigger.name}?"}
    next: {approved: approve}
  approve:
    type: catdv.update_clip
    with:
      clip_id: ${steps.register.clip_id}
      fields: {acme.review.state: Approved}
