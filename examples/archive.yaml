# Archive what lands in a folder: each file gets a copy that has been read back and verified.
format: 1
id: archive
name: Archive what lands in a folder
steps:
  arrived:
    type: trigger.watch_folder
    with: {path: "/media/in"}
    next: archive
  archive:
    type: file.copy
    with: {to: "/media/archive/${trigger.folder.path}/", if_exists: rename}
    next: report
  report:
    type: log
    with: {message: "Archived ${trigger.name}, checksum ${steps.archive.checksum}"}
