- id: pilotlight-check
  name: pilotlight check
  description: Fails if the repository would not come up on an empty cluster.
  language: system
  # Naming the folder makes it read the working copy, whatever PILOTLIGHT_URL says.
  entry: pilotlight check .
  pass_filenames: false
  # A commit that only deletes a file can break the tree too.
  always_run: true
