version: 1
description: The light workload of the InterS paper, while outside jobs take 20 of its 32 cores
sites:
  - { name: home, cpus: 32, outside: { cpus: 20, from: 200s } }
cloud:
  billingPeriod: 1h
  boot: 160s
  bootDeviation: 88s
  # The scheduler is told the speed, by clock rate. The task times are what the paper then measured.
  types:
    - {
        name: m1.large,
        cpus: 2,
        memory: 7.5G,
        usdPerHour: 0.34,
        speed: 0.833,
        taskTime: 276.3s,
        taskTimeDeviation: 73.87s,
      }
    - {
        name: m1.xlarge,
        cpus: 4,
        memory: 15G,
        usdPerHour: 0.68,
        speed: 0.833,
        taskTime: 276.3s,
        taskTimeDeviation: 73.87s,
      }
    - {
        name: m2.xlarge,
        cpus: 2,
        memory: 1.7G,
        usdPerHour: 0.5,
        speed: 1.354,
        taskTime: 307.95s,
        taskTimeDeviation: 90.18s,
      }
    - {
        name: m2.2xlarge,
        cpus: 4,
        memory: 7.5G,
        usdPerHour: 1.2,
        speed: 1.354,
        taskTime: 307.95s,
        taskTimeDeviation: 90.18s,
      }
    - {
        name: m2.4xlarge,
        cpus: 8,
        memory: 15G,
        usdPerHour: 2.4,
        speed: 1.354,
        taskTime: 307.95s,
        taskTimeDeviation: 90.18s,
      }
jobs:
  - { tasks: 200, taskTime: 290.33s, taskTimeDeviation: 43.36s, deadline: 1800s, budgetUsd: 30 }
