version: 1
description: The heavy workload of the InterS paper, on 32 cores of its own
sites:
  - { name: home, cpus: 32 }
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
        taskTime: 2689.5s,
        taskTimeDeviation: 233.79s,
      }
    - {
        name: m1.xlarge,
        cpus: 4,
        memory: 15G,
        usdPerHour: 0.68,
        speed: 0.833,
        taskTime: 2689.5s,
        taskTimeDeviation: 233.79s,
      }
    - {
        name: m2.xlarge,
        cpus: 2,
        memory: 1.7G,
        usdPerHour: 0.5,
        speed: 1.354,
        taskTime: 2923.6s,
        taskTimeDeviation: 1043.21s,
      }
    - {
        name: m2.2xlarge,
        cpus: 4,
        memory: 7.5G,
        usdPerHour: 1.2,
        speed: 1.354,
        taskTime: 2923.6s,
        taskTimeDeviation: 1043.21s,
      }
    - {
        name: m2.4xlarge,
        cpus: 8,
        memory: 15G,
        usdPerHour: 2.4,
        speed: 1.354,
        taskTime: 2923.6s,
        taskTimeDeviation: 1043.21s,
      }
jobs:
  - { tasks: 100, taskTime: 2564.9s, taskTimeDeviation: 266.05s, deadline: 9000s, budgetUsd: 30 }
