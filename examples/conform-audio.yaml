# Conform a supplier's programme to the house audio layout and level. The picture is not re-encoded.
format: 1
id: conform-audio
name: Conform a supplier's audio
steps:
  arrived:
    type: trigger.watch_folder
    with: {path: /media/supplier, patterns: ["*.mov"]}
    next: layout
  layout:
    type: media.transcode
    with:
      to: "${job.scratch}/"
      # The supplier puts music and effects on channels 1 and 2, and the full mix on 3 and 4.
      # The house wants the mix first, each as one stereo track.
      audio_map: [[3, 4], [1, 2]]
      args: [-c:v, copy, -c:a, pcm_s24le, -ar, 48000]
    next: level
  level:
    type: media.loudness
    with: {target: -23, to: /media/conformed/}    # corrects the first track, and copies the other
    next: report
  report:
    type: log
    with: {message: "${item.name} is at ${steps.level.integrated} LUFS, after ${steps.level.gain} dB."}
