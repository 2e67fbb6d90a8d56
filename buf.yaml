version: v2
modules:
  - path: proto
  # Printed from its Go descriptor by the Makefile, so that no registry is needed.
  - path: bin/proto
lint:
  use: [STANDARD, COMMENT_SERVICE, COMMENT_RPC, COMMENT_ENUM]
  ignore: [bin/proto]
breaking:
  use: [FILE]
  ignore: [bin/proto]
