/** A runner that is renamed or removed would leave its jobs to run unwatched, while their tasks run again elsewhere. */
import { existsSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { type RunnerConfig, runnerName } from '../../../protocols/runners.ts'
import { counted } from '../../../protocols/units.ts'
import { InputError } from '../../base/errors.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import { jobFolder } from './job-folder.ts'

export function refuseMissingRunners(site: SiteFolder, runners: RunnerConfig[]): void {
  const names = runners.map(runnerName)
  for (const name of namesIn(site.batch).filter((known) => !names.includes(known))) {
    const attempts = join(site.batch, name, 'attempts')
    const unfinished = namesIn(attempts)
      .map((key) => jobFolder(join(attempts, key), ''))
      .filter(
        ({ journal, verdict, forgotten }) => existsSync(journal) && !existsSync(verdict) && !existsSync(forgotten),
      )
    if (unfinished.length === 0) continue
    throw new InputError(
      `${site.config}: runners: the runner ${name} is missing, and has ${counted(unfinished.length, 'unfinished job')}: ` +
        `put it back under that name for now; or cancel its jobs in the batch system, and delete ${join(site.batch, name)}`,
    )
  }
}

const namesIn = (dir: string): string[] => (existsSync(dir) ? readdirSync(dir) : [])
