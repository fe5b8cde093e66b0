/** Workflows in the virtual-time federation. Each task makes the file `out`, whose hash names the task. */
import { createHash } from 'node:crypto'
import { FAILS, federation } from './federation.ts'

export const step = (runMs, fields = {}) => ({ command: ['sleep', runMs], ...fields })
export const follows = (name) => ({ needs: [{ step: name, taskByTask: true }] })
export const hashOf = (text) => createHash('sha256').update(text).digest('hex')

/** As in `fit/3`, or `fit.2/3` in the second round. */
export function nameOf({ env }) {
  return `${env.PEERBATCH_STEP}${env.PEERBATCH_ROUND ? `.${env.PEERBATCH_ROUND}` : ''}/${env.PEERBATCH_TASK_INDEX}`
}

/** The tasks named in `failing` fail for as long as they stay in it. */
export function workflows(plans, { sizeBytes = 100, paths = (_name) => ['out'], seed = 1 } = {}) {
  const failing = new Set()
  const behave = (_site, launch) => {
    const name = nameOf(launch)
    const outputs = paths(name).map((path) => ({ path, sha256: hashOf(`${name}/${path}`), sizeBytes }))
    return failing.has(name) ? FAILS : { outcome: { result: 'succeeded', outputs } }
  }
  const world = federation(plans, { behave, seed })
  const run = (name) => world.runs.findLast(({ launch }) => nameOf(launch) === name)
  return {
    ...world,
    failing,
    run,
    start: (steps, fields = {}) => world.submit(0, { steps, ...fields }),
    started: () => world.runs.map(({ launch }) => nameOf(launch)),
    inputs: (name) => Object.fromEntries(run(name).launch.inputs.map(({ path, sha256 }) => [path, sha256])),
  }
}
