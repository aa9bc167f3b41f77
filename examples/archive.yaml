# Archive what lands in a folder: each file gets a copy that has been read back and verified.
format: 1
id: archive
name: Archive what lands in a folder
steps:
  landed:
    type: trigger.watch_folder
    with: {path: "/media/in"}
    next: keep
  keep:
    type: file.copy
    with: {if_exists: rename, to: "/media/archive/${trigger.folder.path}/"}
    next: report
  report:
    type: log
    with: {message: "Archived ${trigger.name}, checksum ${steps.keep.checksum}"}
