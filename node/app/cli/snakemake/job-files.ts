/** Chooses the files that go along with a Snakemake job, by their absolute paths. */

import { lstatSync } from 'node:fs'
import { dirname, extname, join, resolve } from 'node:path'
import { globSync } from 'glob'
import { LIMITS } from '../../../../protocols/limits.ts'
import { isWithin, whyNoMountAt } from '../../../../protocols/mount-rules.ts'
import { withFoldersAbove } from '../../../../protocols/tree.ts'
import { orElse } from '../../../base/errors.ts'
import { isFile, isFolder, namesOf } from '../../../base/optional-files.ts'
import { isHiddenOrInSite, isPrivate } from '../../../base/private-files.ts'
import { withHome } from '../home-path.ts'
import { CannotTravelError, type RuleJob, type Survey } from './survey.ts'

const SHELL_GLOB = { noglobstar: true, noext: true, nobrace: true, absolute: true }

export interface JobFiles {
  /** Those of the job's inputs that it does not make itself. */
  inputs: string[]
  outputs: string[]
  /** The files and folders that travel whole: its inputs, and what the workflow reads. None lies in another. */
  sent: string[]
  /** What the workflow or the command only lists or looks at, as a glob does. The names travel, and not the content. */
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
  const topOf = (path: string): string => withFoldersAbove(path).findLast((folder) => own.includes(folder)) ?? '/'
  const isShowable = (path: string): boolean =>
    !isAmong(path, elsewhere) && !whyNoMountAt(mountFor(path), { hasImage: false })
  const isSecret = (path: string): boolean => isPrivate(path, topOf(path))
  const isInSight = (path: string): boolean => !isHiddenOrInSite(path, topOf(path))
  const code = [...new Set(own)]
    .map((folder) => join(folder, 'scripts'))
    .concat(jobs.flatMap(scriptsOf))
    .flatMap(filesIn)
  const read = [
    // Snakemake and its libraries read their own hidden settings and caches, which a host does without.
    ...survey.read.filter((path) => isInSight(path) || own.includes(dirname(path))),
    ...jobs.flatMap((job) => wordsOf(job).map((word) => resolve(job.folder, word))),
    ...code.filter((path) => !isSecret(path)),
  ].filter((path) => isFile(path) && isShowable(path))
  const declared = new Set([snakefile, ...inputs])
  const secret = read.find((path) => !isAmong(path, declared) && isSecret(path))
  if (secret)
    throw new CannotTravelError(`${secret} may hold a secret, and travels only if the rule names it as an input`)
  const sent = new Set([snakefile, ...inputs, ...read])
  const seen = [
    ...survey.listed.flatMap((folder) => [folder, ...namesOf(folder).map((name) => join(folder, name))]),
    ...survey.lookedAt,
    ...code,
    ...jobs.flatMap(listedByCommand),
  ]
  return {
    inputs,
    outputs: [...outputs],
    sent: [...sent].filter((path) => !isAmong(dirname(path), sent)),
    named: [...new Set(seen)].filter(
      (path) => (isFile(path) || isFolder(path)) && isInSight(path) && isShowable(path) && !isAmong(path, sent),
    ),
  }
}

/** A job's files lie where they do at home, in one mount for each folder at the top. */
export function mountFor(path: string): string {
  return `/${path.split('/')[1]}`
}

function isAmong(path: string, tops: Set<string>): boolean {
  return withFoldersAbove(path).some((each) => tops.has(each))
}

/** A script, and those of its language beside it, which it may import. */
function scriptsOf({ scripts }: RuleJob): string[] {
  return scripts.flatMap((script) =>
    namesOf(dirname(script))
      .filter((name) => extname(name) === extname(script))
      .map((name) => join(dirname(script), name)),
  )
}

/** Whatever in the command or the params may be a path, as `tool.py` is in `python tool.py {input}`. */
function wordsOf({ texts }: RuleJob): string[] {
  const words = texts.flatMap((text) => [
    text,
    ...text.split(/['"]/),
    ...text.replace(/['"]/g, '').split(/[\s`=;|&<>()]+/),
    ...text.split(/[\s'"`=,;|&<>()[\]]+/),
  ])
  return [...new Set(words)]
    .filter((word) => word !== '' && word.length <= LIMITS.pathLength)
    .map((word) => withHome(word.replace(/^\$(HOME|\{HOME\})\//, '~/')))
}

/**
 * What the command's globs match, and what lies in the folders that it names. A host that had only the inputs among
 * these would run `cat parts/*` on fewer files, and succeed.
 */
function listedByCommand(job: RuleJob): string[] {
  const folders = [job.folder, ...job.inputs.map(dirname)]
  return wordsOf(job).flatMap((word) => {
    const path = resolve(job.folder, word)
    if (!folders.some((folder) => isWithin(path, folder))) return []
    if (/[*?[]/.test(word)) return globSync(word, { ...SHELL_GLOB, cwd: job.folder })
    const takesOutputs = job.outputs.some((output) => isWithin(output, path))
    return isFolder(path) && !takesOutputs ? filesIn(path) : []
  })
}

function filesIn(path: string): string[] {
  const isPlainFolder = orElse(false, () => lstatSync(path).isDirectory()) && !path.endsWith('/__pycache__')
  return isPlainFolder ? namesOf(path).flatMap((name) => filesIn(join(path, name))) : [path]
}
