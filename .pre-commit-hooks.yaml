- id: twogate-guard
  name: twogate guard
  description: Stop a push of a lane's unreviewed work.
  # The installed twogate wrote the lanes, so it is the one that reads them.
  language: system
  entry: twogate guard pre-push
  stages: [pre-push]
  always_run: true
  pass_filenames: false
  minimum_pre_commit_version: 3.2.0
