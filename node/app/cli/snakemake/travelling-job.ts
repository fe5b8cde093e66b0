/**
 * Makes a job that runs a Snakemake job at a site which cannot see its folder. The task finds its files at the paths
 * that they have at home, and its outputs are delivered there.
 */

import { statSync, writeFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { dirname, join } from 'node:path'
import pMap from 'p-map'
import type { DeliveryTarget } from '../../../../protocols/delivery.ts'
import type { Blob } from '../../../../protocols/files.ts'
import { JobSpec } from '../../../../protocols/job-spec.ts'
import { isWithin, PROGRAM_PATHS, whyNoMountAt } from '../../../../protocols/mount-rules.ts'
import { exposureIn } from '../../../../protocols/secret-rules.ts'
import { SecretName } from '../../../../protocols/secrets.ts'
import { EMPTY_SHA256 } from '../../../../protocols/tree.ts'
import { isFile } from '../../../base/optional-files.ts'
import { packagePath } from '../../../base/package-path.ts'
import type { SnakemakeJob } from '../../../documents/snakemake-job.ts'
import { hashFile } from '../../../files/hash-file.ts'
import { describeEntry } from '../../../files/tree-entry.ts'
import type { Client } from '../../client/index.ts'
import { activeEnvironments, kindOf } from '../../software/environments.ts'
import { ListedSoftware } from '../software/pack-software.ts'
import { type LocalEntry, localTree } from '../submission/local-tree.ts'
import type { Submission } from '../submission/prepare.ts'
import { shellVariables } from '../submission/shell-variables.ts'
import { filesOf, type JobFiles, mountFor } from './job-files.ts'
import { CannotTravelError, type Survey, surveyJob } from './survey.ts'

const HASHED_AT_ONCE = 4
/** In the task's folder: the files by their absolute paths, and its own `.snakemake`, which is not delivered. */
const [FILES, STATE] = ['files', 'state']
const NOT_SENT = 'peerbatch did not send this file, as the rule does not name it as an input\n'
/** They decide how text sorts and dates print, and so go along. */
const LOCALE = /^(LANG|LC_[A-Z]+|TZ)$/
/** A task has its own. */
const SET_AT_HOST = /^(PATH|PYTHONPATH|LD_LIBRARY_PATH|LOGNAME|SHELL|VIRTUAL_ENV|CONDA_\w+|\w+_(NUM|MAXIMUM)_THREADS)$/
/** Snakemake or Python would find such a file by its name alone, and run it at home. */
const CODE = ['**/{Snakefile,snakefile,*.smk,*.py,*.pyc,*.so}', '**/{.*,profiles}/**']
/** What a directive brings, and the options with which Snakemake heeds it. */
const DEPLOYMENTS = {
  conda_env: { what: 'a conda environment of its own', options: /--use-conda|deployment-methods?\b/ },
  container_img: { what: 'a container', options: /--use-(singularity|apptainer)|deployment-methods?\b/ },
  env_modules: { what: 'environment modules', options: /--use-envmodules|deployment-methods?\b/ },
  wrapper: { what: 'a wrapper, which is downloaded', options: /./ },
}

/** `scratch` is an empty folder, which must last until the job is sent. Throws a CannotTravelError. */
export async function prepareToTravel(
  { script, ...fields }: SnakemakeJob,
  scratch: string,
  client: Client,
): Promise<Submission> {
  const survey = await surveyJob(script, scratch)
  assertSelfContained(survey)
  assertVariablesDeclared(survey)
  const environments = environmentsOf(survey)
  const files = filesOf(survey, environments)
  const folder = survey.jobs[0]?.folder ?? survey.cwd
  const entries = entriesOf(files, survey, scratch)
  const blobs = new Map<string, Blob>()
  const sources = new Set(entries.flatMap(({ source }) => source ?? []))
  await pMap(sources, async (source) => blobs.set(source, await hashFile(source)), { concurrency: HASHED_AT_ONCE })

  // A path with `~` must name the same file as at home.
  const home = whyNoMountAt(mountFor(homedir()), { hasImage: false }) ? undefined : homedir()
  const tops = new Set(
    [home ?? folder, survey.cwd, folder, ...files.sent, ...files.named, ...files.outputs].map(mountFor),
  )
  const parsed = JobSpec.safeParse({
    ...fields,
    command: [...programOf(survey, environments), ...survey.arguments],
    env: {
      ...Object.fromEntries(Object.entries(process.env).filter(([name]) => LOCALE.test(name))),
      ...(home && { HOME: home }),
      // Byte code would come back with the outputs.
      PYTHONDONTWRITEBYTECODE: '1',
      PYTHONPATH: [`${folder}/.snakemake/peerbatch`, process.env.PYTHONPATH || []].flat().join(':'),
    },
    inputs: entries.map(({ source = '', ...entry }) => ({
      ...entry,
      sha256: blobs.get(source)?.sha256 ?? EMPTY_SHA256,
    })),
    software: await pack(environments, client),
    mounts: { ...Object.fromEntries(Array.from(tops, (top) => [top, FILES + top])), [`${folder}/.snakemake`]: STATE },
    cwd: survey.cwd,
    deliver: targetsOf(folder, files.outputs),
  })
  if (!parsed.success)
    throw new CannotTravelError(
      `it is past a limit: ${parsed.error.issues[0]?.path[0]?.toString()}: ${parsed.error.issues[0]?.message}`,
    )
  return { ...withVariables(parsed.data, survey.variables), blobs, listed: [], afterNames: [] }
}

function assertSelfContained({ jobs, arguments: words }: Survey): void {
  for (const { rule, directives, updates } of jobs) {
    const heeded = directives.find((directive) => DEPLOYMENTS[directive].options.test(words.join(' ')))
    if (heeded) throw new CannotTravelError(`the rule ${rule} uses ${DEPLOYMENTS[heeded].what}`)
    if (updates) throw new CannotTravelError(`the rule ${rule} updates an output in place`)
  }
}

/** Without the variable the rule may quietly use a default, and to send it unasked may give a key away. */
function assertVariablesDeclared({ jobs, variables, variablesRead }: Survey): void {
  const text = jobs.flatMap(({ texts }) => texts).join('\n')
  const inCommands = Array.from(text.matchAll(/\$\{?(\w+)/g), ([, name = '']) => name).filter(
    (name) => !new RegExp(`\\b${name}=(?!"?\\$\\{?${name}\\b)`).test(text),
  )
  const { env } = shellVariables()
  const missing = [...variablesRead, ...inCommands].find(
    (name) => Object.hasOwn(env, name) && !(name in variables) && !LOCALE.test(name) && !SET_AT_HOST.test(name),
  )
  if (missing) throw new CannotTravelError(`it uses your variable ${missing}, which \`envvars:\` does not name`)
}

/** The active ones, and that of Snakemake itself. */
function environmentsOf({ prefix }: Survey): string[] {
  return [...new Set([...activeEnvironments(), ...(kindOf(prefix) === 'folder' ? [] : [prefix])])]
}

/** The system's own Snakemake does not travel. It is started by its name, so that a site which lacks it is passed over. */
function programOf({ python, prefix, package: code }: Survey, environments: string[]): string[] {
  if (environments.includes(prefix)) return [python, '-m', 'snakemake']
  const program = [join(prefix, 'local/bin'), dirname(python)].map((bin) => join(bin, 'snakemake')).find(isFile)
  if (program && PROGRAM_PATHS.some((top) => isWithin(code, top))) return [program]
  throw new CannotTravelError(`no other site has the Snakemake in ${code}: install it in a conda environment or venv`)
}

function entriesOf({ inputs, sent, named }: JobFiles, { version }: Survey, scratch: string): LocalEntry[] {
  const [standIn, expected] = [join(scratch, 'not-sent'), join(scratch, 'expected.json')]
  writeFileSync(standIn, NOT_SENT)
  // Snakemake removes temporary files while other jobs are submitted.
  const found = named.flatMap((path) => {
    const stats = statSync(path, { throwIfNoEntry: false })
    return stats ? { path, stats } : []
  })
  const sizes = Object.fromEntries(found.map(({ path, stats }) => [path, stats.size]))
  writeFileSync(expected, JSON.stringify({ version, inputs, sizes }))
  const treeOf = (source: string, path: string): LocalEntry[] => [
    ...localTree(source, path, (message) => new CannotTravelError(message)),
  ]
  return [
    ...treeOf(packagePath('snakemake/sitecustomize.py'), `${STATE}/peerbatch/sitecustomize.py`),
    ...treeOf(expected, `${STATE}/peerbatch/expected.json`),
    ...sent.flatMap((path) => treeOf(path, FILES + path)),
    ...found.map(({ path, stats }): LocalEntry => {
      const { modifiedMs, path: inTask } = describeEntry(FILES + path, stats)
      // It cannot be read, so a rule that counts on it fails.
      return stats.isDirectory() ? { path: inTask } : { path: inTask, modifiedMs, mode: 0, source: standIn }
    }),
  ]
}

async function pack(environments: string[], client: Client): Promise<JobSpec['software']> {
  if (environments.length === 0) return undefined
  const software = new ListedSoftware()
  await software.add({ software: { value: environments, folder: '/', place: "Snakemake's environment" } })
  await software.pack(client, false)
  return software.fields()[0]?.[1].software
}

/** Only a rule's own outputs replace what is there. Tools also write files that no rule names, such as an index. */
function targetsOf(folder: string, outputs: string[]): DeliveryTarget[] {
  const folders = [folder, ...outputs.map(dirname)].map(
    (to): DeliveryTarget => ({ from: FILES + to, to, onlyNew: true, except: CODE }),
  )
  const own = outputs.map((to): DeliveryTarget => ({ from: FILES + to, to, replace: true }))
  return [...new Map([...folders, ...own].map((target) => [target.to, target])).values()]
}

/** `envvars:` is meant for tokens, so a variable is kept secret unless the job shows its value anyway. */
function withVariables(spec: JobSpec, variables: Record<string, string>): Pick<Submission, 'spec' | 'secrets'> {
  const given = Object.entries(variables).filter(([name]) => !['PATH', 'PYTHONPATH', 'HOME', 'TMPDIR'].includes(name))
  const isSecret = ([name, value]: [string, string]): boolean =>
    value !== '' && SecretName.safeParse(name).success && !exposureIn(spec, { [name]: value })
  const secrets = given.filter(isSecret)
  const env = { ...Object.fromEntries(given.filter((variable) => !isSecret(variable))), ...spec.env }
  if (secrets.length === 0) return { spec: { ...spec, env } }
  return { spec: { ...spec, env, secrets: secrets.map(([name]) => name) }, secrets: Object.fromEntries(secrets) }
}
