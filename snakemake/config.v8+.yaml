# Snakemake 8 and later read this file, and need the plugin snakemake-executor-plugin-cluster-generic.
# config.yaml, for Snakemake 7, gives the reason for each setting.
executor: cluster-generic
cluster-generic-submit-cmd: peerbatch-submit.js
cluster-generic-status-cmd: peerbatch-status.js
cluster-generic-cancel-cmd: peerbatch-cancel.js
jobs: 100
max-status-checks-per-second: 4
latency-wait: 30
default-resources: [mem_mb=0, disk_mb=0]
