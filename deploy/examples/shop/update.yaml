# The data team moves to v2. The web team's goal that the shop runs still stands, so the shop follows.
site: data
components:
  - {component: db, version: v2}
