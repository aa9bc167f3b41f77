# Make a master's deliverables side by side, wait for a person's approval, then send them by SFTP.
format: 1
id: deliver-master
name: Make deliverables, get approval, send by SFTP
steps:
  master:
    type: trigger.watch_folder
    with: {path: /media/masters, patterns: ["*.mov", "*.mxf"]}
    next: where
  where:
    type: vars.set
    with:
      values: {folder: "/media/deliveries/${trigger.basename}"}
    next: make
  make:
    type: flow.parallel
    first: [broadcast, screener, mix, poster]
    steps:
      broadcast:
        type: media.transcode
        with: {to: "${vars.folder}/", preset: prores_422}
      screener:
        type: media.transcode
        with: {to: "${vars.folder}/", preset: h264_proxy}
      mix:
        type: media.transcode
        with: {to: "${vars.folder}/", preset: wav}
      poster:
        type: media.thumbnail
        with: {to: "${vars.folder}/", at: 25%}
    next: approval
  approval:
    type: flow.approval
    with: {question: "Send ${trigger.basename}? The files are in ${vars.folder}.", expires: 3d}
    next: {approved: send, rejected: held, expired: held}
  send:
    type: sftp.upload
    with: {credential: client, source: "${vars.folder}", to: /incoming/}
    retry: {on: [unavailable, transport], every: 10m, for: 12h}
  held:
    type: flow.end
    with: {status: cancelled, message: "${trigger.basename} was not approved, so nothing was sent."}
