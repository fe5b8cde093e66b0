/** `peerbatch simulate faults` */

import { note, print, printJson } from '../../../node/app/cli/output.ts'
import { ActionError, InputError } from '../../../node/base/errors.ts'
import { parseArray } from '../../../protocols/array-notation.ts'
import { counted } from '../../../protocols/units.ts'
import { BrokenPromise } from './insist.ts'
import { runFaults } from './run.ts'

const FAILURES_SHOWN = 10

export function run(options: { seeds: string; json?: boolean }): void {
  const broken: { seed: number; promise: string }[] = []
  let seeds = 0
  let taskRuns = 0
  for (const seed of seedsIn(options.seeds)) {
    seeds++
    try {
      taskRuns += runFaults(seed)
    } catch (error) {
      const cause = error instanceof BrokenPromise ? error.message : `the core threw: ${(error as Error).stack}`
      if (broken.push({ seed, promise: cause }) === FAILURES_SHOWN) break
    }
    if (seeds % 1_000 === 0) note(`${seeds} seeds so far`)
  }
  if (options.json) printJson({ seeds, taskRuns, broken })
  else if (broken.length === 0)
    print(`every promise held in ${counted(seeds, 'seed')} (${counted(taskRuns, 'task run')})`)
  else for (const { seed, promise } of broken) print(`seed ${seed}: ${promise}`)
  if (broken[0]) throw new ActionError(`a promise was broken; replay it with --seeds ${broken[0].seed}`)
}

function* seedsIn(text: string): Generator<number> {
  const { ranges, maxParallel } = parseArray(text)
  if (maxParallel) throw new InputError(`--seeds: they run one at a time, so remove the %${maxParallel}`)
  for (const { first, step, count } of ranges) {
    for (let at = 0; at < count; at++) yield first + at * step
  }
}
