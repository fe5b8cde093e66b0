/** Makes a batch script's request into the fields of a job, given submit's flags and shell, and says what came of it. */
import { existsSync } from 'node:fs'
import { dirname, resolve } from 'node:path'
import { SCHEDULER_NAMES } from '../../../../protocols/batch-script.ts'
import { counted } from '../../../../protocols/units.ts'
import type { ScriptRequest } from '../../../documents/batch-scripts/request.ts'
import type { SubmittedFile as DraftedFile } from '../../../documents/drafts/job-draft.ts'
import { callsSrun, scriptFields } from '../../../documents/drafts/script-fields.ts'
import { withHome } from '../home-path.ts'
import { note } from '../output.ts'
import { shellVariables } from './shell-variables.ts'
import type { SpecFlags } from './spec-flags.ts'

const WARNINGS_SHOWN = 20

export interface SubmittedScript {
  request: ScriptRequest
  /** It is to run at any site as it would here. script-travel.ts has yet to find out whether it can. */
  travelsWithFolder: boolean
  /** Tells the user what its directives came to. `where` replaces the line on where it runs. */
  describe(where?: string[]): void
}

export interface SubmittedFile extends DraftedFile {
  script?: SubmittedScript
}

export function scriptJob(request: ScriptRequest, text: string, args: string[], flags: SpecFlags): SubmittedFile {
  const { path, system } = request
  const travels =
    flags.chdir === undefined &&
    Boolean(flags.site ?? flags.inputs ?? flags.shared ?? flags.dataset ?? flags.outputs ?? flags.checkpoint)
  const travelsWithFolder = travels && !flags.asIs
  const { env, functions, inherited } = environmentOf(request, travels, flags)
  for (const name of flags.secret ?? []) delete env[name]
  const submitDir = travels && flags.asIs ? undefined : process.cwd()
  const keepsLog = travelsWithFolder ? (pattern: string): boolean => hasFolderFor(pattern, request) : undefined
  const file = scriptFields(request, text, args, flags, {
    travels,
    submitDir,
    keepsLog,
    hasStandIns: travelsWithFolder,
    env,
    functions,
  })

  const describe = (where?: string[]): void => {
    const folder = flags.chdir ?? request.workdir ?? '.'
    const shown = folder.startsWith('~') ? folder : resolve(folder)
    const { batch } = file.fields
    const remedy = `${flags.chdir === undefined ? '' : 'without --chdir, '}--site any lets it travel`
    showWarnings(request)
    if (travelsWithFolder) note(`${path} travels, and finds its files at the paths that they have here`)
    else if (travels)
      note(`${path} travels: it starts in a folder that holds only its --inputs, and its logs come back as outputs`)
    else if (!where) note(`${path} runs in place, with workdir ${shown}, so at home only: ${remedy}`)
    for (const line of where ?? []) note(line)
    if (inherited) note(inherited)
    if (batch)
      note(`kept for the home's own ${SCHEDULER_NAMES[system]}, and unused elsewhere: ${batch.options.join(' ')}`)
    if (system === 'slurm' && !travelsWithFolder && callsSrun(text))
      note(`${path} calls srun, which works only under Slurm`)
    if (file.afterNames.length > 0)
      note(`it waits for the unfinished jobs that are called ${file.afterNames.join(' or ')}`)
  }
  return { ...file, folder: process.cwd(), script: { request, travelsWithFolder, describe } }
}

/** A script that was written on another cluster often names a folder for its log that is not here. */
function hasFolderFor(pattern: string, { workdir = '.' }: ScriptRequest): boolean {
  const folder = dirname(resolve(withHome(workdir), withHome(pattern.replace(/^\$HOME/, '~'))))
  return existsSync(/[%$]/.test(folder) ? dirname(folder.replace(/[%$].*/s, 'x')) : folder)
}

/** The shell's variables may hold secrets, so they do not travel as a whole, and a dry run shows them only if the script asks. */
function environmentOf(
  request: ScriptRequest,
  travels: boolean,
  { dryRun }: SpecFlags,
): { env: Record<string, string>; functions: Record<string, string>; inherited?: string } {
  const env: Record<string, string> = {}
  const functions: Record<string, string> = {}
  let inherited: string | undefined
  if (request.inherits === 'as asked' && travels) {
    inherited = "this shell's variables do not travel: name those that its programs need with --env"
  } else if (request.inherits === 'by default' && !travels && dryRun) {
    inherited = "as under sbatch, it gets this shell's variables, which a dry run leaves out"
  } else if (request.inherits !== 'no' && !travels) {
    const shell = shellVariables()
    Object.assign(env, shell.env)
    Object.assign(functions, shell.functions)
    inherited = `it gets ${counted(Object.keys(env).length, 'variable')} of this shell`
  }
  for (const [name, written] of request.env) {
    const value = written ?? (Object.hasOwn(process.env, name) ? process.env[name] : undefined)
    if (value === undefined)
      request.warn(`${name} is not set in this shell, so the job lacks it`, request.lines.get('env'))
    else env[name] = value
  }
  return { env, functions, inherited }
}

function showWarnings({ path, warnings }: ScriptRequest): void {
  const inOrder = warnings.toSorted((a, b) => a.line - b.line)
  for (const { line, text } of inOrder.slice(0, WARNINGS_SHOWN)) note(`warning: ${path}:${line}: ${text}`)
  if (warnings.length > WARNINGS_SHOWN) note(`warning: ${path}: and more, from line ${inOrder[WARNINGS_SHOWN]?.line}`)
}
