version: 1
description: The long jobs of the paper on Virtual Organization Clusters, on 16 local slots
sites:
  - { name: home, cpus: 16 }
cloud:
  billingPeriod: 1h
  boot: 160s
  burstAfter: 10s
  types:
    - { name: m1.small, cpus: 1, memory: 1.7G, usdPerHour: 0.085 }
jobs:
  - { tasks: 300, taskTime: 10m, budgetUsd: 30 }
