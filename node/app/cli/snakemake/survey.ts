/** Runs snakemake/survey.py on a job script, to learn what the job reads and writes. */

import { execFile } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { z } from 'zod'
import { orElse } from '../../../base/errors.ts'
import { packagePath } from '../../../base/package-path.ts'
import { quote } from '../../../base/shell-words.ts'

/** The job cannot run at another site as it would at home. The message follows "as". */
export class CannotTravelError extends Error {}

/** The line of a job script that starts Snakemake, in the parts before and after that. */
const START = /^(?!#)(.*?) -m snakemake (?=.*--snakefile)/m
const QUOTED_CHARACTERS = 1_000

const Paths = z.array(z.string())

/** One job of a rule. A group has several. */
const RuleJob = z.object({
  rule: z.string(),
  /** Where it runs, and its relative paths start. */
  folder: z.string(),
  inputs: Paths,
  /** With its logs and its benchmark. */
  outputs: Paths,
  scripts: Paths,
  /** Its shell command, its params, and the strings in its `run:` block. */
  texts: z.array(z.string()),
  /** Those of the rule's that bring software. */
  directives: z.array(z.enum(['conda_env', 'container_img', 'env_modules', 'wrapper'])),
  updates: z.boolean(),
})
export type RuleJob = z.infer<typeof RuleJob>

const Survey = z.object({
  version: z.string(),
  python: z.string(),
  prefix: z.string(),
  /** The folder of Snakemake's own code. */
  package: z.string(),
  /** What is read from these is Python's. */
  libraries: Paths,
  cwd: z.string(),
  /** Without those that need a shared disk. */
  arguments: z.array(z.string()),
  variables: z.record(z.string(), z.string()),
  /** The names of those that the workflow's own code asks for. */
  variablesRead: z.array(z.string()),
  read: Paths,
  listed: Paths,
  lookedAt: Paths,
  jobs: z.array(RuleJob).min(1),
})
export type Survey = z.infer<typeof Survey>

/** `scratch` is an empty folder. Only the variables that the script itself sets are kept: those of `envvars:`. */
export async function surveyJob(script: string, scratch: string): Promise<Survey> {
  const start = START.exec(script)
  if (!start) throw new CannotTravelError('its job script does not start Snakemake in the usual way')
  if (script.includes('.jobfinished')) throw new CannotTravelError('the profile has no status command')
  const [before, after] = [script.slice(0, start.index) + start[1], script.slice(start.index + start[0].length)]
  const result = join(scratch, 'survey.json')
  const text = `${before} ${quote(packagePath('snakemake/survey.py'))} ${after}`.replace(/^#.*/gm, '')
  const options = { env: { ...process.env, PEERBATCH_SURVEY: result }, maxBuffer: Infinity }
  const running = promisify(execFile)('/bin/bash', ['-s'], options)
  running.child.stdin?.end(text)
  const { stdout = '', stderr = '' } = await running.catch((error) => error)
  const survey = orElse(undefined, () => Survey.parse(JSON.parse(readFileSync(result, 'utf8'))))
  if (!survey)
    throw new CannotTravelError(`a dry run of it failed:\n${`${stdout}${stderr}`.slice(-QUOTED_CHARACTERS).trim()}`)
  const names = new Set(
    Array.from(before.replace(/^#.*/gm, '').matchAll(/(?<=^|\s)([A-Za-z_]\w*)=/gm), ([, name]) => name),
  )
  return {
    ...survey,
    variables: Object.fromEntries(Object.entries(survey.variables).filter(([name]) => names.has(name))),
  }
}
