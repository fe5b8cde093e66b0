/** `peerbatch simulate scenario` */
import { existsSync, readdirSync } from 'node:fs'
import { basename, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { print, printJson, table } from '../../../node/cli/output.ts'
import { readDocument } from '../../../node/documents/yaml-document.ts'
import { ActionError, InputError } from '../../../node/errors.ts'
import { type PlayOptions, play } from './play.ts'
import { Scenario } from './schema.ts'

/** From dist/testnet/simulator/scenario/. */
const BUILT_IN = fileURLToPath(new URL('../../../../examples/scenarios/', import.meta.url))

export function run(nameOrFile: string, options: PlayOptions & { tasks?: boolean; json?: boolean }): void {
  const scenario = readDocument(fileOf(nameOrFile), Scenario)
  const { makespanSeconds, idealMakespanSeconds, tasks } = play(scenario, options)
  if (makespanSeconds === Infinity)
    throw new ActionError('the job never ends: outside jobs hold the CPUs that it waits for')
  const { policy, mapping, seed } = options
  const sites = scenario.sites.map(({ name }) => ({ name, tasks: tasks.filter(({ on }) => on === name).length }))

  if (options.json) {
    // A scenario has no deadline to miss, and no cloud.
    const cloud = { deadlineMet: true, costUsd: 0, instances: [] }
    return printJson({
      policy,
      mapping,
      seed,
      makespanSeconds,
      idealMakespanSeconds,
      ...cloud,
      sites,
      tasks: options.tasks ? tasks : undefined,
    })
  }
  const ratio = (makespanSeconds / idealMakespanSeconds).toFixed(3)
  print(
    `${mapping} (${policy}): ${makespanSeconds.toFixed(1)} s, ${ratio} times the ideal ${idealMakespanSeconds.toFixed(1)} s\n`,
  )
  print(table([['SITE', 'TASKS'], ...sites.map(({ name, tasks }) => [name, tasks])]))
  if (!options.tasks) return
  const rows = tasks.map(({ on, startSeconds, endSeconds }, index) => [
    index,
    on,
    startSeconds.toFixed(1),
    endSeconds.toFixed(1),
  ])
  print(`\n${table([['TASK', 'SITE', 'START', 'END'], ...rows])}`)
}

function fileOf(nameOrFile: string): string {
  const names = readdirSync(BUILT_IN).map((file) => basename(file, '.yaml'))
  if (names.includes(nameOrFile)) return join(BUILT_IN, `${nameOrFile}.yaml`)
  if (existsSync(nameOrFile)) return nameOrFile
  throw new InputError(`${nameOrFile} is neither a file nor a built-in scenario: those are ${names.join(', ')}`)
}
