version: 1
description: As leal-medium, but the grid's speed halves in mid-run
sites:
  - { name: home, cpus: 16 }
  - name: grid
    cpus: 400
    speed: 0.8
    staging: 30s
    outside: { cpus: 350 }
    speedChanges: [{ at: 25m, speed: 0.4 }]
jobs:
  - { tasks: 550, taskTime: 5m }
