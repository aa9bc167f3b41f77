# Take in a commercial with its XML sidecar. Register it if its loudness is right, or else reject it by e-mail.
#
# The sidecar: <spot><clock>ABC/DEFG123/030</clock><title>…</title><contact>ads@agency.example</contact></spot>
format: 1
id: take-in-commercial
name: Take in a commercial and check its loudness
connections: {catdv: catdv}
steps:
  arrived:
    type: trigger.watch_folder
    with: {path: /media/commercials/in, patterns: ["*.mov", "*.mxf"], sidecars: ["{basename}.xml"]}
    next: sidecar
  sidecar:
    type: data.read
    with: {source: "${trigger.sidecars.xml}"}
    next: loudness
  loudness:
    type: media.loudness
    with: {target: -23, tolerance: 0.5, max_true_peak: -1}
    next: passed
  passed:
    type: flow.if
    with: {condition: steps.loudness.compliant}
    next: {then: accept, else: set_aside}
  accept:
    type: file.move
    with: {to: /media/commercials/accepted/, with_sidecars: true}
    next: register
  register:
    type: catdv.create_clip
    with:
      catalog: Promos
      name: ${steps.sidecar.data.spot.title}
      notes: "Clock ${steps.sidecar.data.spot.clock}, ${steps.loudness.integrated} LUFS"
  set_aside:
    type: file.move
    with: {to: /media/commercials/rejected/, with_sidecars: true, if_exists: rename}
    next: reject
  reject:
    type: email.send
    with:
      credential: mail
      to: ${steps.sidecar.data.spot.contact}
      subject: "Rejected: ${steps.sidecar.data.spot.clock}"
      text: >-
        ${trigger.name} measures ${steps.loudness.integrated} LUFS, with peaks at ${steps.loudness.true_peak} dBTP.
        Please send it again at -23 LUFS, with no peak above -1 dBTP.
