# Twelve searches for the shortest round trip through Europe's capitals, each from another random seed.
#   peerbatch submit --wait --to results job.yaml
name: shortest-tour
command: [node, anneal.mjs, capitals.csv, "{index}"]
inputs: [anneal.mjs, capitals.csv]
outputs: [tour.json]
array: "1-12"
resources: { cpus: 1, time: 5m }
