version: 1
description: Twenty tasks of ten hours that fit only instances, on spot instances, with a checkpoint every 10 minutes
sites:
  - { name: home, cpus: 1 }
cloud:
  types:
    - { name: large, cpus: 8, memory: 16G, usdPerHour: 0.35, spotUsdPerHour: 0.14 }
  spotLife: 8h
jobs:
  - { tasks: 20, cpus: 8, taskTime: 10h, timeLimit: 11h, budgetUsd: 300, checkpointEvery: 10m }
