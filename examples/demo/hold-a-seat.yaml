# Keeps a CatDV seat for twenty seconds. Start it three times, and the third job waits in line.
format: 1
id: hold-a-seat
name: Hold a CatDV seat
enabled: true
connections: {catdv: house}
steps:
  asked:
    type: trigger.manual
    next: clip
  clip:
    type: catdv.get_clip
    with: {clip_id: 4102}
    next: pause
  pause:
    type: flow.wait
    with: {for: 20s}
