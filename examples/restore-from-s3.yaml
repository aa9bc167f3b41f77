# Bring archived assets back from S3 when someone clicks in Iconik. Point an Iconik Job at this workflow.
format: 1
id: restore-from-s3
name: Restore from S3 on an Iconik click
connections: {iconik: iconik}
steps:
  clicked:
    type: trigger.iconik_job
    next: selected
  selected:
    type: iconik.expand_selection
    with: {selection: "${trigger.iconik.payload}"}
    next: each
  each:
    type: flow.for_each
    with: {items: "${steps.selected.asset_ids}", concurrency: 4, on_item_error: continue}
    first: where
    steps:
      where:
        type: iconik.get_metadata
        with:
          asset_id: ${loop.value}
          view_id: 5e1f0a9c-0000-11f0-8000-000000000002           # the view that has the field ArchiveKey
        next: restore
      restore:
        type: s3.download                         # from Glacier, the job waits until the object is ready
        with:
          credential: aws
          bucket: facility-archive
          key: ${steps.where.fields.ArchiveKey}
          to: /media/restored/
          if_exists: rename
        next: tell
      tell:
        type: iconik.add_comment
        with:
          asset_id: ${loop.value}
          text: "Restored to ${item.path} for ${trigger.iconik.user_name}."
