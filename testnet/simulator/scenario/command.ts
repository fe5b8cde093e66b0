/** `peerbatch simulate scenario` */
import { existsSync, readdirSync } from 'node:fs'
import { basename, join } from 'node:path'
import { print, printJson, table } from '../../../node/app/cli/output.ts'
import { ActionError, InputError } from '../../../node/base/errors.ts'
import { packagePath } from '../../../node/base/package-path.ts'
import { readDocument } from '../../../node/documents/yaml-document.ts'
import { counted, formatDuration, formatUsd } from '../../../protocols/units.ts'
import { type Terms, withTerms } from './jobs.ts'
import { play } from './play.ts'
import { Scenario } from './schema.ts'
import type { PlayOptions } from './set-up.ts'

const BUILT_IN = packagePath('examples/scenarios/')

interface Listings {
  tasks?: boolean
  explain?: boolean
  json?: boolean
}

export function run(nameOrFile: string, options: PlayOptions & Terms & Listings): void {
  const scenario = withTerms(readDocument(fileOf(nameOrFile), Scenario), options)
  const { tasks, cpuSeconds, events, ...played } = play(scenario, options)
  const { makespanSeconds, idealMakespanSeconds: ideal, deadlineMet, failedTasks, costUsd, instances } = played
  if (makespanSeconds === Infinity) {
    throw new ActionError(
      'a job never ends: no site that is free and within its cap fits its tasks, and no budget buys one that does',
    )
  }
  const { policy, mapping, seed } = options
  const sites = scenario.sites.map(({ name }) => ({
    name,
    tasks: tasks.filter(({ on }) => on === name).length,
    cpuSeconds: cpuSeconds[name] ?? 0,
  }))
  if (options.json)
    return printJson({
      policy,
      mapping,
      seed,
      ...played,
      sites,
      events: options.explain ? events : undefined,
      tasks: options.tasks ? tasks : undefined,
    })

  const timeliness = scenario.jobs.some(({ deadline }) => deadline) && (deadlineMet ? 'on time' : 'late')
  const facts = [
    `${makespanSeconds.toFixed(1)} s`,
    ideal && `${(makespanSeconds / ideal).toFixed(3)} times the ideal ${ideal.toFixed(1)} s`,
    failedTasks > 0 ? `${counted(failedTasks, 'task')} failed` : timeliness,
    scenario.cloud && `${formatUsd(costUsd)} for ${counted(instances.length, 'instance')}`,
  ]
  print(`${mapping} (${policy}): ${facts.filter(Boolean).join(', ')}\n`)
  const rented = [...new Set(instances.map(({ type }) => type))].map((name) => [
    `${instances.filter(({ type }) => type === name).length} × ${name}`,
    tasks.filter(({ on }) => typeof on === 'number' && instances[on]?.type === name).length,
  ])
  print(table([['ON', 'TASKS'], ...sites.map(({ name, tasks }) => [name, tasks]), ...rented]))
  if (options.explain) print(`\n${table(events.map(({ atSeconds, text }) => [formatDuration(atSeconds), text]))}`)
  if (!options.tasks) return
  const rows = tasks.flatMap(({ on, startSeconds, endSeconds }, index) => [
    [index, on, startSeconds.toFixed(1), endSeconds.toFixed(1)],
  ])
  print(`\n${table([['TASK', 'ON', 'START', 'END'], ...rows])}`)
}

function fileOf(nameOrFile: string): string {
  const names = readdirSync(BUILT_IN).map((file) => basename(file, '.yaml'))
  if (names.includes(nameOrFile)) return join(BUILT_IN, `${nameOrFile}.yaml`)
  if (existsSync(nameOrFile)) return nameOrFile
  throw new InputError(`${nameOrFile} is neither a file nor a built-in scenario: those are ${names.join(', ')}`)
}
