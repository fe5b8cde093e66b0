/** Chooses the files that go along with a Snakemake job, by their absolute paths. */

import { lstatSync } from 'node:fs'
import { dirname, extname, join, resolve } from 'node:path'
import { isWithin, whyNoMountAt } from '../../../../protocols/mount-rules.ts'
import { foldersAbove } from '../../../../protocols/tree.ts'
import { orElse } from '../../../base/errors.ts'
import { isFile, isFolder, isSiteFolder, namesOf } from '../../software/optional-files.ts'
import { CannotTravelError, type RuleJob, type Survey } from './survey.ts'

export interface JobFiles {
  /** Those of the job's inputs that it does not make itself. */
  inputs: string[]
  outputs: string[]
  /** The files and folders that travel whole: its inputs, and what the workflow reads. None lies in another. */
  sent: string[]
  /** What the workflow only lists or looks at, as `glob_wildcards` does. The names travel, and not the content. */
  named: string[]
}

/** `software` travels by itself. */
export function filesOf(survey: Survey, software: string[]): JobFiles {
  const { jobs } = survey
  const outputs = new Set(jobs.flatMap((job) => job.outputs))
  const inputs = [...new Set(jobs.flatMap((job) => job.inputs))].filter((path) => !isAmong(path, outputs))
  const states = new Set(jobs.map(({ folder }) => join(folder, '.snakemake')))
  for (const path of [...inputs, ...outputs, survey.cwd]) {
    const why = isAmong(path, states)
      ? `${path} is kept by Snakemake for a storage provider`
      : whyNoMountAt(mountFor(path), { hasImage: false }) && `${path} cannot be shown at another site`
    if (why) throw new CannotTravelError(why)
  }

  const snakefile = resolve(survey.cwd, survey.arguments[survey.arguments.indexOf('--snakefile') + 1] ?? '')
  const own = [survey.cwd, dirname(snakefile), ...jobs.map(({ folder }) => folder)]
  const elsewhere = new Set([
    ...survey.libraries.filter((path) => !own.some((folder) => isWithin(folder, path))),
    ...software,
    ...outputs,
  ])
  /** Nobody has named these as inputs, so none that is hidden or a site's goes, as keys are. */
  const mayGo = (path: string): boolean => {
    const known = Math.max(0, ...own.filter((folder) => isWithin(path, folder)).map(({ length }) => length))
    const isPrivate =
      path.slice(known).includes('/.') ||
      [...foldersAbove(path), path].some((folder) => folder.length > known && isSiteFolder(folder))
    return !isPrivate && !isAmong(path, elsewhere) && !whyNoMountAt(mountFor(path), { hasImage: false })
  }
  const code = [...new Set(own)].map((folder) => join(folder, 'scripts')).concat(jobs.flatMap(scriptsOf))
  const read = [...survey.read, ...jobs.flatMap(filesInTexts), ...code.flatMap(filesIn)].filter(
    (path) => isFile(path) && mayGo(path),
  )
  const sent = new Set([snakefile, ...inputs, ...read])
  const seen = [
    ...survey.listed.flatMap((folder) => [folder, ...namesOf(folder).map((name) => join(folder, name))]),
    ...survey.lookedAt,
  ]
  return {
    inputs,
    outputs: [...outputs],
    sent: [...sent].filter((path) => !isAmong(dirname(path), sent)),
    named: [...new Set(seen)].filter((path) => (isFile(path) || isFolder(path)) && mayGo(path) && !isAmong(path, sent)),
  }
}

/** A job's files lie where they do at home, in one mount for each folder at the top. */
export function mountFor(path: string): string {
  return `/${path.split('/')[1]}`
}

function isAmong(path: string, tops: Set<string>): boolean {
  return [...foldersAbove(path), path].some((each) => tops.has(each))
}

/** A script, and those of its language beside it, which it may import. */
function scriptsOf({ scripts }: RuleJob): string[] {
  return scripts.flatMap((script) =>
    namesOf(dirname(script))
      .filter((name) => extname(name) === extname(script))
      .map((name) => join(dirname(script), name)),
  )
}

/** As `tool.py` in `python tool.py {input}`. */
function filesInTexts({ texts, folder }: RuleJob): string[] {
  return texts.flatMap((text) => [text, ...text.split(/[\s'"`=,;|&<>()[\]]+/)]).map((word) => resolve(folder, word))
}

function filesIn(path: string): string[] {
  const isPlainFolder = orElse(false, () => lstatSync(path).isDirectory()) && !path.endsWith('/__pycache__')
  return isPlainFolder ? namesOf(path).flatMap((name) => filesIn(join(path, name))) : [path]
}
