version: 1
description: CometCloud's conservation, where the cloud makes up for a cap on the grid's time
# A task takes a whole resource, so each resource has one CPU. The paper gives the grid's time, c1.medium's and the
# prices. The other speeds follow the order of its baseline runs, and they and the spread of tasks are ours.
sites:
  - { name: grid, cpus: 1 }
cloud:
  billingPeriod: 1h
  # The paper leaves boots out of these 33 minutes: its 7 instances spend 31 of them on tasks.
  boot: 10s
  types:
    - { name: m1.small, cpus: 1, memory: 1.7G, usdPerHour: 0.10, speed: 0.045 }
    - { name: m1.large, cpus: 1, memory: 7.5G, usdPerHour: 0.34, speed: 0.09 }
    - { name: m1.xlarge, cpus: 1, memory: 15G, usdPerHour: 0.68, speed: 0.115 }
    - { name: c1.medium, cpus: 1, memory: 1.7G, usdPerHour: 0.17, speed: 0.129 }
    - { name: c1.xlarge, cpus: 1, memory: 7G, usdPerHour: 0.68, speed: 0.155 }
jobs:
  - tasks: 128
    taskTime: 15.47s
    taskTimeDeviation: 1.5s
    sizeSpread: 0.5
    deadline: 33m
    budgetUsd: 30
    siteCaps: { grid: 10m }
