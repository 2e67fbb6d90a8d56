# Every site wants what is placed there to run.
components:
  - forall: running
