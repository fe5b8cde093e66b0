# An ensemble Kalman filter learns two unknown rates of a predator-prey model from noisy counts.
#   peerbatch submit --wait --to results job.yaml
#   cat results/analyse/0/estimate.csv
# `sh serial.sh DIR` does the same work without peerbatch, and leaves the same file in DIR/analyse/0/.
name: kalman-filter
inputs: [model.mjs]
resources: { time: 1m }
steps:
  observe:
    command: [node, observe.mjs]
    inputs: [observe.mjs]
  forecast:
    command: [node, forecast.mjs, "{index}", "{round}"]
    inputs: [forecast.mjs]
    array: "1-12"
    needs:
      - { step: analyse, previousRound: true, files: ["member-{index}.json"] }
  analyse:
    command: [node, analyse.mjs, "{round}"]
    inputs: [analyse.mjs]
    needs:
      - observe
      - forecast
      - { step: analyse, previousRound: true, files: [estimate.csv] }
repeat: { steps: [forecast, analyse], rounds: 8 }
