/** The tests import what tsc has made, so that must not be older than the source. A type error does not stop them. */
import { spawnSync } from 'node:child_process'

export function setup() {
  spawnSync('node_modules/.bin/tsc', { stdio: 'inherit' })
}
