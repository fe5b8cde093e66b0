/**
 * Lays submit's flags over a job file or a batch script. A flag replaces a value or a list, and one name among
 * named values (env, labels, sweep), but it lifts no exclusion of a site. The draft remembers who said what, so that a
 * refusal can name the flag or the line. It reads no file itself, so the node can draft the job of a form.
 */

import { basename } from 'node:path'
import { JobFields, type SpecInput } from '../../../protocols/job-fields.ts'
import { JobSpec, type JobSpecInput } from '../../../protocols/job-spec.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { append } from '../../../src/model/collections/multimap.ts'
import type { Parameters } from '../../../src/model/jobs/parameters.ts'
import { InputError } from '../../base/errors.ts'
import { describeIssues, type FieldPath } from '../issues.ts'
import type { JobFile } from '../job-file.ts'
import { type JobFlags, placementOf } from './job-flags.ts'
import type { SoftwareRequest, Written } from './software-request.ts'

/** The higher, the more clouds a job's data may go to. */
const REACH = { never: 0, private: 1, any: 2 }

type InputField = 'inputs' | 'shared'

const LINE_COMMAND = ['bash', '-c', '{line}']

/** An input as it was written. */
export interface InputRequest {
  entry: string | SpecInput
  /** What a relative path starts from. */
  folder: string
  /** Absent for an input of the whole job. */
  step?: string
  shared?: boolean
  /** The command names it, or imports it as part of this module or package. A task may do without it. */
  implied?: { importedFrom?: string }
  /** Only the tasks with these indexes get it. */
  indexes?: number[]
  place(): string
}

export interface SubmittedFile extends JobFile {
  /** Names of other jobs to wait for, which only the node can turn into ids. */
  afterNames?: string[]
}

/** What the paths mean to whoever wrote them. */
export interface Submitter {
  /** What a flag's relative path starts from. */
  folder: string
  workdirAt(folder: string, path: string): string
  readSweep(path: string): Parameters[]
  readLines(path: string): string[]
}

export class JobDraft {
  readonly inputs: InputRequest[]
  /** First the job's own, and then those of the steps that name any. */
  readonly software: SoftwareRequest[]
  readonly afterNames: string[]
  readonly hasLines: boolean
  /** What the paths in the command start from. */
  readonly folder: string
  readonly #file: JobFile | undefined
  readonly #submitter: Submitter
  readonly #fields: Omit<JobSpecInput, 'inputs'>
  readonly #flagged: { path: string[]; flag: string }[] = []

  /** `command` counts only without a file. */
  constructor(file: SubmittedFile | undefined, command: string[], flags: JobFlags, submitter: Submitter) {
    const written: JobFile['fields'] = file?.fields ?? JobFields.parse({})
    const { inputs, shared, steps, software, image, ...fields } = written
    this.#file = file
    this.#submitter = submitter
    this.#fields = fields
    this.folder = file?.folder ?? submitter.folder
    this.hasLines = flags.eachLine !== undefined
    this.afterNames = file?.afterNames ?? []
    if (file && fields.workdir) this.#fields.workdir = submitter.workdirAt(file.folder, fields.workdir)
    if (!file) this.#fields.command = command
    const requests = (field: InputField, entries: InputRequest['entry'][] = []): InputRequest[] =>
      flags[field]?.map((entry) => ({
        entry,
        folder: submitter.folder,
        shared: field === 'shared',
        place: () => `--${field}`,
      })) ?? (file ? requestsIn(file, field, entries) : [])
    this.inputs = [...requests('inputs', inputs), ...requests('shared', shared)]
    const flagged = <T>(flag: string, value: T | undefined): Written<T> | undefined =>
      value === undefined ? undefined : { value, folder: submitter.folder, place: flag }
    this.software = [
      {
        software: flagged('--software', flags.software) ?? writtenIn(file, ['software'], software),
        image: flagged('--image', flags.image) ?? writtenIn(file, ['image'], image),
      },
    ]
    if (file && steps) this.#takeSteps(file, steps)
    this.#applyFlags(flags)
    this.#applyPlacementFlags(flags)
    this.#applyTaskFlags(flags)
    if (flags.eachLine !== undefined) this.#takeLines(flags.eachLine)
  }

  /** The canonical spec, with these files for what was requested. */
  toSpec(inputs: { file: SpecInput; request: InputRequest }[]): JobSpec {
    const byStep = new Map<PropertyKey | undefined, typeof inputs>()
    for (const input of inputs) append(byStep, input.request.step, input)
    const filesOf = (step?: string): SpecInput[] => byStep.get(step)?.map(({ file }) => file) ?? []
    const { steps } = this.#fields
    const withInputs = Object.entries(steps ?? {}).map(([name, step]) => [name, { ...step, inputs: filesOf(name) }])
    const result = JobSpec.safeParse({
      ...this.#fields,
      inputs: filesOf(),
      ...(steps && { steps: Object.fromEntries(withInputs) }),
    })
    if (result.success) return result.data
    const placeOfInput = (path: FieldPath): string | undefined => {
      const [step, field, at] = path[0] === 'steps' ? path.slice(1) : [undefined, ...path]
      return field === 'inputs' ? byStep.get(step)?.[Number(at)]?.request.place() : undefined
    }
    throw new InputError(describeIssues(result.error, (path) => placeOfInput(path) ?? this.placeOf(path)))
  }

  /** The fields as they stand, before the rules that span several, and without inputs or software. */
  written(): JobSpec {
    return JobFields.parse(this.#fields)
  }

  /** The flag or the line that gave a field. */
  placeOf(path: FieldPath): string {
    const flagged = this.#flagged.findLast((set) => set.path.every((key, at) => at >= path.length || key === path[at]))
    return flagged?.flag ?? this.#file?.placeOf(path) ?? ''
  }

  /** Takes what a request came to, once that is packed. */
  setSoftware({ step, ...request }: SoftwareRequest, packed: Pick<JobSpec, 'software' | 'image'>): void {
    const part = step === undefined ? this.#fields : this.#fields.steps?.[step]
    for (const field of ['software', 'image'] as const) {
      const flag = request[field]?.place
      if (!part || flag === undefined) continue
      Object.assign(part, { [field]: packed[field] })
      this.#flagged.push({ path: step === undefined ? [field] : ['steps', step, field], flag })
    }
  }

  /** Gives each command the program that `locate` returns for its own. A job that runs in place keeps its commands. */
  relocatePrograms(locate: (program: string) => string): void {
    for (const part of [this.#fields, ...Object.values(this.#fields.steps ?? {})]) {
      const [program, ...rest] = part.command ?? []
      if (typeof program === 'string' && !part.workdir && !this.#fields.workdir)
        part.command = [locate(program), ...rest]
    }
  }

  /** Holds the job, or one step, to its home's own machines, where these variables activate its environment. */
  keepAtHome(step: string | undefined, home: string, env: Record<string, string>): void {
    const part = step === undefined ? this.#fields : this.#fields.steps?.[step]
    if (!part) return
    part.env = { ...part.env, ...env }
    part.placement = { ...part.placement, sites: [home], cloud: 'never' }
  }

  #takeSteps(file: JobFile, steps: NonNullable<JobFile['fields']['steps']>): void {
    const { folder } = file
    this.#fields.steps = {}
    for (const [step, { inputs, shared = [], software, image, ...fields }] of Object.entries(steps)) {
      if (fields.workdir) fields.workdir = this.#submitter.workdirAt(folder, fields.workdir)
      this.#fields.steps[step] = fields
      if (software || image) {
        this.software.push({
          step,
          software: writtenIn(file, ['steps', step, 'software'], software),
          image: writtenIn(file, ['steps', step, 'image'], image),
        })
      }
      for (const request of [
        ...requestsIn(file, 'inputs', inputs, step),
        ...requestsIn(file, 'shared', shared, step),
      ]) {
        this.inputs.push(request)
      }
    }
  }

  /** The lines are a sweep's values, in which no placeholder is filled in. */
  #takeLines(path: string): void {
    const { command, script, steps } = this.#fields
    if (script || steps || (command?.length && !command.some((word) => String(word).includes('{line}')))) {
      throw new InputError('--each-line: the lines are the commands: give no other, or one that has {line} in it')
    }
    if (!command?.length) this.#fields.command = LINE_COMMAND
    delete this.#fields.array
    this.#set('--each-line', ['sweep'], { line: this.#submitter.readLines(path) })
    this.#fields.name ??= (path === '-' ? 'commands' : basename(path)).slice(0, LIMITS.nameLength)
  }

  #set(flag: string, path: string[], value: unknown): void {
    if (value === undefined) return
    if (path.includes('__proto__')) throw new InputError(`${flag}: the name __proto__ is reserved: choose another`)
    Object.assign(this.#fields, withValue(this.#fields, path, value))
    this.#flagged.push({ path, flag })
  }

  #applyFlags(flags: JobFlags): void {
    this.#set('--name', ['name'], flags.name)
    this.#set('--notify', ['notify'], flags.notify)
    this.#set('--cpus', ['resources', 'cpus'], flags.cpus)
    this.#set('--mem', ['resources', 'memoryMiB'], flags.mem)
    this.#set('--disk', ['resources', 'diskMiB'], flags.disk)
    this.#set('--gpus', ['resources', 'gpus'], flags.gpus)
    this.#set('--gpu-type', ['resources', 'gpuType'], flags.gpuType)
    this.#set('--time', ['resources', 'timeSeconds'], flags.time)
    this.#set('--secret', ['secrets'], flags.secret && [...new Set([...(this.#fields.secrets ?? []), ...flags.secret])])
    this.#set('--outputs', ['outputs'], flags.outputs)
    this.#set('--checkpoint', ['checkpoint', 'paths'], flags.checkpoint)
    this.#set('--checkpoint-every', ['checkpoint', 'every'], flags.checkpointEvery)
    this.#set('--grace', ['grace'], flags.grace)
    this.#set('--dataset', ['datasets'], flags.dataset)
    this.#set('--module', ['modules'], flags.module)
    this.#set('--project', ['project'], flags.project)
    this.#set('--retries', ['retries'], flags.retries)
    this.#set('--when-unreachable', ['whenUnreachable'], flags.whenUnreachable)
    this.#set('--chdir', ['workdir'], flags.chdir && this.#submitter.workdirAt(this.#submitter.folder, flags.chdir))
    this.#set('--after', ['after'], flags.after?.flatMap((list) => list.split(',')).map(awaitedJob))
    this.#set('--deadline', ['deadline'], flags.deadline)
    this.#set('--budget', ['budgetUsd'], flags.budget)
    this.#set('--goal', ['goal'], flags.goal)
    this.#set('--size', ['size'], flags.size?.replace(/^\w+$/, '{$&}'))
    for (const [site, cpuTime] of flags.siteCap ?? []) {
      if (cpuTime === null) delete this.#fields.siteCaps?.[site]
      else this.#set('--site-cap', ['siteCaps', site], cpuTime)
    }
    for (const [name, value] of flags.env ?? []) this.#set('--env', ['env', name], value)
    for (const [name, value] of flags.require ?? []) {
      this.#set(
        '--require',
        name === 'os' || name === 'arch' ? ['requires', name] : ['requires', 'labels', name],
        value,
      )
    }
  }

  /** Whoever gives these is keeping data from going elsewhere, so they also bind a step that has its own placement. */
  #applyPlacementFlags({ cloud, ...flags }: JobFlags): void {
    const { sites, excludeSites } = placementOf(flags)
    const excluded = excludeSites && [...(this.#fields.placement?.excludeSites ?? []), ...excludeSites]
    const only = sites === 'any' ? undefined : sites
    this.#set('--exclude-site', ['placement', 'excludeSites'], excluded && [...new Set(excluded)])
    this.#set('--site', ['placement', 'sites'], sites)
    this.#set('--cloud', ['placement', 'cloud'], cloud)

    for (const [name, { placement }] of Object.entries(this.#fields.steps ?? {})) {
      if (cloud && placement?.cloud && REACH[placement.cloud] > REACH[cloud]) placement.cloud = cloud
      if (!only || !placement?.sites) continue
      const own = placement.sites
      placement.sites = own === 'any' ? only : only.filter((allowed) => own.includes(allowed))
      if (placement.sites.length > 0) continue
      const place = this.#file?.placeOf(['steps', name, 'placement', 'sites'])
      throw new InputError(`${place}: --site allows none of the sites of step ${name}: add one, or change the step`)
    }
  }

  #applyTaskFlags({ array, sweep, sweepFile, maxParallel }: JobFlags): void {
    if (array !== undefined || (sweep && Array.isArray(this.#fields.sweep))) delete this.#fields.sweep
    if (sweep || sweepFile !== undefined) delete this.#fields.array
    this.#set('--array', ['array'], array)
    this.#set('--max-parallel', ['maxParallel'], maxParallel)
    if (sweepFile !== undefined) this.#set(sweepFile, ['sweep'], this.#submitter.readSweep(sweepFile))
    const seen = new Set<string>()
    for (const [name, list] of sweep ?? []) {
      const values = list.split(',')
      if (seen.has(name)) throw new InputError(`--sweep: ${name} is given twice: list all its values at once`)
      if (values.includes('')) {
        throw new InputError(
          `--sweep: ${name}=${list} has an empty value: remove it, or use --sweep-file if it is meant`,
        )
      }
      seen.add(name)
      this.#set('--sweep', ['sweep', name], values)
    }
  }
}

function requestsIn(file: JobFile, field: InputField, entries: InputRequest['entry'][], step?: string): InputRequest[] {
  const above = step === undefined ? [] : ['steps', step]
  const shared = field === 'shared'
  return entries.map((entry, at) => ({
    entry,
    folder: file.folder,
    step,
    shared,
    place: () => file.placeOf([...above, field, at]),
  }))
}

function writtenIn<T>(file: JobFile | undefined, path: FieldPath, value: T | undefined): Written<T> | undefined {
  return file && value !== undefined ? { value, folder: file.folder, place: file.placeOf(path) } : undefined
}

/** As in `JOB`, or `JOB:ended`. */
function awaitedJob(text: string): unknown {
  const [job, ...when] = text.split(':')
  return { job, when: when.length > 0 ? when.join(':') : undefined }
}

function withValue(fields: unknown, [key, ...below]: string[], value: unknown): unknown {
  if (key === undefined) return value
  const named: Record<string, unknown> = { ...(fields as object | undefined) }
  return { ...named, [key]: withValue(named[key], below, value) }
}
