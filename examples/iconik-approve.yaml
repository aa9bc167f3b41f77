# Started by iconik-dispatcher: marks every asset of a click as approved.
format: 1
id: iconik-approve
name: Approve the clicked assets in Iconik
connections: {iconik: iconik}
steps:
  started:
    type: trigger.start
    next: selected
  selected:
    type: iconik.expand_selection       # includes the assets inside selected collections
    with: {selection: "${trigger.start.payload}"}
    next: each
  each:
    type: flow.for_each
    with: {items: "${steps.selected.asset_ids}", concurrency: 4, on_item_error: continue}
    first: approve
    steps:
      approve:
        type: iconik.update_metadata
        with:
          asset_id: ${loop.value}
          view_id: 5e1f0a9c-0000-11f0-8000-000000000001   # the metadata view that holds the field
          fields: {Status: Approved}
