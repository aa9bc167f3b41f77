# Archive a CatDV clip to S3, note where it went, and delete the original once that is proven safe.
format: 1
id: archive-to-s3
name: Archive CatDV clips to S3
connections: {catdv: catdv}
steps:
  marked:
    type: trigger.catdv_query
    with:
      where: [{field: status, value: Archive}]
    next: upload
  upload:
    type: s3.upload
    with:
      credential: aws
      bucket: facility-archive
      source: ${trigger.clip.path | local_path}
      key: "clips/${trigger.clip.id}/"
      storage_class: GLACIER_IR
    retry: {on: [unavailable, transport], every: 5m, for: 6h}
    next: note
  note:
    type: catdv.update_clip
    with:
      clip_id: ${trigger.clip.id}
      status: Archived
      fields: {acme.archive.location: "${steps.upload.location}"}   # the identifier of your own field
    next: delete
  delete:
    type: file.delete
    with:
      source: ${trigger.clip.path | local_path}
      proof: ${steps.upload}                      # refused unless the file still is what was uploaded
