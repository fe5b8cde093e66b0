version: 1
description: Tasks of mixed shapes at a site too small for them, with EC2's prices of 2026-01-19
sites:
  - { name: home, cpus: 1, outside: { cpus: 1 } }
cloud:
  boot: 90s
  burstAfter: 10s
  types:
    - { name: c6a.large, cpus: 2, memory: 3.5G, usdPerHour: 0.0765 }
    - { name: m6a.large, cpus: 2, memory: 7.5G, usdPerHour: 0.0864 }
    - { name: r7i.large, cpus: 2, memory: 15G, usdPerHour: 0.1323 }
    - { name: c7i.xlarge, cpus: 4, memory: 7.5G, usdPerHour: 0.1785 }
    - { name: m7i.xlarge, cpus: 4, memory: 15G, usdPerHour: 0.2016 }
    - { name: c7i.2xlarge, cpus: 8, memory: 15G, usdPerHour: 0.357 }
    - { name: r7i.2xlarge, cpus: 8, memory: 62G, usdPerHour: 0.5292 }
jobs:
  - { tasks: 40, taskTime: 10m, cpus: 1, memory: 1G, timeLimit: 15m, budgetUsd: 10 }
  - { tasks: 24, taskTime: 15m, cpus: 1, memory: 3G, timeLimit: 20m, budgetUsd: 10 }
  - { tasks: 12, taskTime: 20m, cpus: 1, memory: 7G, timeLimit: 30m, budgetUsd: 10, at: 1m }
  - { tasks: 8, taskTime: 12m, cpus: 3, memory: 6G, timeLimit: 20m, budgetUsd: 10, at: 2m }
  - { tasks: 4, taskTime: 15m, cpus: 6, memory: 12G, timeLimit: 20m, budgetUsd: 10, at: 3m }
