# Each clip that becomes approved in CatDV gets an asset in Iconik, and a note of that asset's id.
format: 1
id: publish
name: Publish approved clips to Iconik
enabled: true
connections: {catdv: house, iconik: cloud}
steps:
  approved:
    type: trigger.catdv_query
    with:
      where: [{field: acme.review.state, value: Approved}]
      every: 5s
      existing: ignore
    next: asset
  asset:
    type: iconik.create_asset
    with: {title: "${trigger.clip.name}"}
    next: note
  note:
    type: catdv.update_clip
    with:
      clip_id: ${trigger.clip.id}
      fields: {acme.archive.location: "Iconik asset ${steps.asset.asset_id}"}
