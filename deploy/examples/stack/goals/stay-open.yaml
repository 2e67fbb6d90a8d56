# This goal stands: from now on, no team's change may close the proxy.
site: edge
ports:
  - {component: proxy, port: http, status: uninterrupted}
