version: 1
description: A small home, and a large grid with 120 CPUs free
sites:
  - { name: home, cpus: 16 }
  - name: grid
    cpus: 400
    speed: 0.8
    staging: 30s
    outside: { cpus: 280 }
jobs:
  - { tasks: 550, taskTime: 5m }
