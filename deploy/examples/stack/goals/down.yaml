# Everything goes, the database's data too.
components:
  - forall: initial
allow:
  - forall: remove
