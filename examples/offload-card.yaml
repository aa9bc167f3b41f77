# Offload a camera card: one read makes two verified copies, each with an ASC MHL hash list.
format: 1
id: offload-card
name: Offload a camera card to two drives
steps:
  card:
    type: trigger.watch_folder
    with: {path: /media/cards, unit: folder}      # one job for each card that appears here
    next: offload
  offload:
    type: file.copy
    with:
      # Add both drives as storages, and the job waits for one that is unplugged.
      to: [/media/drive-a/, /media/drive-b/]
      mhl: true
      if_exists: rename                           # another card of the same name becomes "A001 (2)"
    next: report
  report:
    type: log
    with: {message: "${trigger.name} is safe to wipe: ${steps.offload.count} files are on both drives."}
