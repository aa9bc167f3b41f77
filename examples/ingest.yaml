# Ingest camera files: make a proxy with burnt-in timecode, and register the original in CatDV.
format: 1
id: ingest
name: Ingest with a proxy into CatDV
connections: {catdv: catdv}
steps:
  arrived:
    type: trigger.watch_folder
    with: {path: /media/ingest, patterns: ["*.mov", "*.mxf", "*.mp4"]}
    next: probe
  probe:
    type: media.probe
    next: proxy
  proxy:
    type: media.transcode
    with: {to: "/media/proxies/${trigger.folder.path}/", preset: h264_proxy, burn_timecode: true}
    next: register
  register:
    type: catdv.create_clip
    with:
      catalog: Promos
      path: ${trigger.path}                       # the original: the job carries the proxy by now
      size: ${steps.probe.size}
      start: ${steps.probe.start}
      duration: ${steps.probe.duration}
      fps: ${steps.probe.fps}
      notes: "Proxy: ${steps.proxy.path}"
