# The life cycles of the pipeline's services. 'tutti place --assembly' writes the sites beside this file.
types:
  provider:
    <<: &stateless {places: [absent, running], initial: absent, running: running, destructive: []}
    provides: {video: [running]}
    behaviors:
      deploy:
        start: {from: absent, to: running, run: [sh, stage.sh, start]}
      stop:
        stop: {from: running, to: absent, run: [sh, stage.sh, stop]}
  processor:
    <<: *stateless
    params: {pixel: {required: true}, fps: {required: true}}
    on_change: restart
    uses: {video: [running]}
    provides: {results: [running]}
    behaviors:
      deploy:
        start: {from: absent, to: running, run: [sh, stage.sh, start], needs: [video]}
      restart:
        restart: {from: running, to: running, run: [sh, stage.sh, start]}
      stop:
        stop: {from: running, to: absent, run: [sh, stage.sh, stop], needs: [video]}
  consumer:
    <<: *stateless
    uses: {results: [running]}
    behaviors:
      deploy:
        start: {from: absent, to: running, run: [sh, stage.sh, start], needs: [results]}
      stop:
        stop: {from: running, to: absent, run: [sh, stage.sh, stop]}
