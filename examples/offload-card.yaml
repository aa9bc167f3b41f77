# Offload a camera card: one read makes two verified copies, each with an ASC MHL hash list. Then the card is cleared.
format: 1
id: offload-card
name: Offload a camera card to two places
steps:
  card:
    type: trigger.watch_folder
    with: {path: /media/cards, unit: folder}      # one job for each card that is mounted here
    next: offload
  offload:
    type: file.copy
    with:
      # Add both shares or drives as storages, and the job waits for one that is away.
      to: [/media/nas/, /media/offsite/]
      mhl: true
      if_exists: rename                           # another card of the same name becomes "A001 (2)"
    next: each_copy
  each_copy:
    type: flow.for_each
    with: {items: "${steps.offload.paths}", concurrency: 2}
    first: verify
    steps:
      verify:
        type: mhl.verify
        with: {source: "${loop.value}"}
    next: clear
  clear:
    type: file.delete                             # leave this step out to keep the card as it is
    with: {source: "${trigger.path}", proof: "${steps.offload.paths}"}
    next: report
  report:
    type: log
    with: {message: "${trigger.name} is cleared: its ${steps.offload.count} files are in both places."}
