# With no `site`, it speaks for every team in one process, and for the one that sends it to a served site.
components:
  - forall: running
