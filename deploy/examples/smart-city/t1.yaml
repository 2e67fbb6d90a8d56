# Scenario t1 of Sedlak et al. (IEEE EDGE 2024). README.md says where its figures come from.
hosts:
  Nano: {site: street, classes: {cpu: 1, gpu: 1}, capacity: &full {cpu: 125, memory: 125, gpu: 125}}
  Xavier: {site: edge, classes: {cpu: 2, gpu: 1}, capacity: *full}
  Orin: {site: edge, classes: {cpu: 2, gpu: 2}, capacity: *full}
  Laptop: {site: office, classes: {cpu: 3, gpu: 0}, capacity: *full}
  PC: {site: cloud, classes: {cpu: 4, gpu: 3}, capacity: *full}
delays:
  Nano: {Nano: 1, Xavier: 3, Orin: 5, Laptop: 10, PC: 20}
  Xavier: {Xavier: 1, Orin: 2, Laptop: 7, PC: 17}
  Orin: {Orin: 1, Laptop: 5, PC: 15}
  Laptop: {Laptop: 1, PC: 10}
  PC: {PC: 1}
services:
  Provider:
    hosts: Nano
    footprint: {cpu: 30, memory: 15}
    component: {type: provider}
  Processor:
    from: Provider
    metrics: {csv: data/processor.csv, host_column: device_type}
    settings: {pixel: [480, 720, 1080], fps: [15, 20, 25, 30, 35]}
    choose: lowest
    time: delta
    footprint: {cpu: cpu, memory: memory, gpu: gpu, power: consumption}
    slos: {in_time: delta <= 1000 / fps, energy: minimize power}
    component: {type: processor, connect: {video: Provider.video}}
  Consumer_B:
    from: Processor
    footprint:
      cpu: {Nano: 70, Xavier: 35, Orin: 25, Laptop: 20, PC: 15}
      memory: {Nano: 90, Xavier: 45, Orin: 45, Laptop: 30, PC: 20}
      power: {Nano: 7, Xavier: 7, Orin: 7, Laptop: 22, PC: 88}
    component: {type: consumer, connect: {results: Processor.results}}
    slos: {latency: latency < 70, size: pixel >= 480, rate: fps >= 25, energy: minimize power}
