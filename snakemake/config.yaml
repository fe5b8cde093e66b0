# For Snakemake 7. Runs a workflow's jobs through the node that PEERBATCH_DIR, or PEERBATCH_URL and PEERBATCH_TOKEN, name:
#   snakemake --profile "$(peerbatch snakemake profile)"
cluster: peerbatch-submit.js
cluster-status: peerbatch-status.js
cluster-cancel: peerbatch-cancel.js
jobs: 100
# Each check starts a process.
max-status-checks-per-second: 4
# A shared file system may show a new file late.
latency-wait: 30
# Snakemake's own defaults would reserve 1,000 MB of each. With 0, the site's defaults apply.
default-resources: [mem_mb=0, disk_mb=0]
