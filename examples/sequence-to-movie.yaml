# Turn a render's numbered frames into a ProRes movie. A missing frame fails the job, and is named.
format: 1
id: sequence-to-movie
name: Turn an image sequence into a movie
steps:
  rendered:
    type: trigger.watch_folder
    with:
      path: /media/renders
      patterns: ["*.dpx", "*.png", "*.tif"]
      unit: sequence
      settle: 2m                                  # longer than the slowest frame takes to render
    next: movie
  movie:
    type: media.transcode
    with:
      to: "/media/movies/${trigger.folder.path}/" # shot_010.1001.dpx and the rest become shot_010.mov
      preset: prores_422
      frame_rate: 24
      timecode: "${trigger.sequence.first | timecode(24)}"        # so that timecode counts the frame numbers
      if_exists: rename
