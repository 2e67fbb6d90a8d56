# The data team's file.
include: types.yaml
sites:
  data:
    components:
      db: {type: store, count: 3, state: running, version: v1}
