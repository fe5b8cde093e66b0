version: 1
description: CometCloud's second failure, where two instances die
# A task takes a whole resource, so each resource has one CPU. The paper gives the grid's time, c1.medium's and the
# prices. The other speeds follow the order of its baseline runs, and they and the spread of tasks are ours.
sites:
  - { name: grid, cpus: 1 }
cloud:
  billingPeriod: 1h
  boot: 210s
  bootDeviation: 20s
  types:
    - { name: m1.small, cpus: 1, memory: 1.7G, usdPerHour: 0.10, speed: 0.045 }
    - { name: m1.large, cpus: 1, memory: 7.5G, usdPerHour: 0.34, speed: 0.09 }
    - { name: m1.xlarge, cpus: 1, memory: 15G, usdPerHour: 0.68, speed: 0.115 }
    - { name: c1.medium, cpus: 1, memory: 1.7G, usdPerHour: 0.17, speed: 0.129 }
    - { name: c1.xlarge, cpus: 1, memory: 7G, usdPerHour: 0.68, speed: 0.155 }
  losses: [{ at: 8m, instances: 2 }]
jobs:
  - tasks: 128
    taskTime: 15.47s
    taskTimeDeviation: 1.5s
    sizeSpread: 0.5
    goal: cheapest
    deadline: 20m
    budgetUsd: 30
