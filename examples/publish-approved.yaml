# When a clip is approved in CatDV, copy it to playout and make a version for the web.
format: 1
id: publish-approved
name: Publish approved CatDV clips
connections: {catdv: catdv}
steps:
  approved:
    type: trigger.catdv_query
    with:
      where: [{field: status, value: Approved}]
    next: playout
  playout:
    type: file.copy
    with:
      # CatDV has the path as editors see it. The storage's other names lead back to this machine's.
      source: ${trigger.clip.path | local_path}
      to: /media/playout/
      if_exists: overwrite                        # a new cut replaces the old one in a single step
    next: web
  web:
    type: media.transcode
    with: {to: /media/web/, preset: h264_proxy, height: 1080, args: [-crf, 20], if_exists: overwrite}
    next: mark
  mark:
    type: catdv.update_clip
    with: {clip_id: "${trigger.clip.id}", status: Published}
