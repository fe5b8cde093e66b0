#!/bin/sh
# The steps of job.yaml, one after another, in the folder given.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?usage: sh serial.sh DIR}"
cd "$1"
mkdir -p observe/0 analyse/0

node "$here/observe.mjs"
mv counts.json observe/0/
for round in $(seq 8); do
  for member in $(seq 12); do
    node "$here/forecast.mjs" "$member" "$round"
    mkdir -p "forecast/$member"
    mv state.json "forecast/$member/"
  done
  node "$here/analyse.mjs" "$round"
  mv member-*.json estimate.csv analyse/0/
done
cat analyse/0/estimate.csv
