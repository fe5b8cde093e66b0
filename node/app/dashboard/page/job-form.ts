/**
 * The state of a form for a job. It outlives its view, so an upload goes on while the user looks elsewhere. What was
 * typed is also kept in the tab's storage until the job is submitted, and so survives a reload. Secrets are not.
 */
import pMap from 'p-map'
import type { FormField, FormFields, FormProblem, Upload } from '../../../../protocols/rpc/form.ts'
import type { Result } from '../../../../protocols/rpc.ts'
import { orElse } from '../../../base/errors.ts'
import { readDeadline } from '../../../documents/terms-notation.ts'
import { upload } from './files.ts'
import type { Session } from './session.ts'
import { describeFailure } from './session.ts'

/** Of each group, only the chosen field is sent. The others keep their text. */
export const ALTERNATIVES = {
  work: ['command', 'script', 'jobFile'],
  tasks: ['sweep', 'sweepTable', 'array'],
} as const
export type Group = keyof typeof ALTERNATIVES

const UPLOADS_AT_ONCE = 3

interface Entered {
  fields: FormFields
  chosen: Record<Group, FormField>
  uploads: (Upload & { sizeBytes: number })[]
  withoutInputs: string[]
  withoutSettings: string[]
  /** With it, to submit again after a lost answer makes no second job. */
  idempotencyKey: string
}

/** A file that has not reached the node. */
interface Unsent {
  sizeBytes: number
  stop: AbortController
  failure?: string
}

export type Earlier = Result<'form.fill'> & { job: string }

/** What the node remarked of the jobs that were submitted from this page. */
export const remarksOnJobs = new Map<string, string[]>()

const forms = new WeakMap<Session, Map<string, JobForm>>()

export function formFor(session: Session, user: string, earlier: Earlier | undefined): JobForm {
  const key = `peerbatch.form ${user} ${earlier?.job ?? ''}`
  const ofSession = forms.get(session) ?? new Map<string, JobForm>()
  const form = ofSession.get(key) ?? new JobForm(session, key, earlier)
  forms.set(session, ofSession.set(key, form))
  return form
}

/** It dispatches `change` whenever it should be drawn again. */
export class JobForm extends EventTarget {
  readonly earlier: Earlier | undefined
  entered: Entered
  /** By path. */
  readonly unsent = new Map<string, Unsent>()
  secrets: Record<string, string> = {}
  problems: FormProblem[] = []
  /** The secrets that the node found, as in a job file. */
  secretNames: string[] = []
  /** What the node said of the form as it stands. */
  checked: Pick<Result<'form.submit'>, 'remarks'> & { taskCount?: number } = { remarks: [] }
  isBusy = false
  readonly #session: Session
  readonly #key: string
  #transfers: Promise<unknown> = Promise.resolve()

  constructor(session: Session, key: string, earlier: Earlier | undefined) {
    super()
    this.#session = session
    this.#key = key
    this.earlier = earlier
    this.entered = orElse(null, () => JSON.parse(sessionStorage.getItem(key) ?? 'null')) ?? this.#untouched()
  }

  /** `about` is the field whose problems the change may have mended. */
  enter(changes: Partial<Entered>, about: FormProblem['field'] = null): void {
    this.entered = { ...this.entered, ...changes }
    this.problems = this.problems.filter(({ field }) => field !== about)
    this.checked = { remarks: [] }
    orElse(undefined, () => sessionStorage.setItem(this.#key, JSON.stringify(this.entered)))
    this.#changed()
  }

  type(field: FormField, text: string): void {
    this.enter({ fields: { ...this.entered.fields, [field]: text } }, field)
  }

  choose(group: Group, field: FormField): void {
    this.enter({ chosen: { ...this.entered.chosen, [group]: field } }, this.entered.chosen[group])
  }

  reset(): void {
    for (const { stop } of this.unsent.values()) stop.abort()
    this.unsent.clear()
    this.secrets = {}
    this.secretNames = []
    this.problems = []
    this.enter(this.#untouched())
    orElse(undefined, () => sessionStorage.removeItem(this.#key))
  }

  /** Puts a file's text in a field. */
  load(field: 'script' | 'jobFile' | 'sweepTable', file: File): void {
    const read = async (): Promise<void> => {
      const { sha256 } = await upload(this.#session, file)
      const { text, remarks } = await this.#session.call('form.read', { field, name: file.name, sha256 })
      this.type(field, text)
      this.checked = { remarks }
    }
    const failed = (error: unknown): void => {
      this.problems = [
        ...this.problems.filter((other) => other.field !== field),
        { field, message: describeFailure(error) },
      ]
    }
    this.#transfer(read().catch(failed))
  }

  /** A file takes the place of one with the same path. */
  addInputs(files: File[]): void {
    const byPath = new Map(files.map((file) => [file.webkitRelativePath || file.name, file]))
    this.removeInputs((path) => byPath.has(path))
    const queue = [...byPath].map(([path, file]) => {
      const unsent: Unsent = { sizeBytes: file.size, stop: new AbortController() }
      this.unsent.set(path, unsent)
      return () => this.#send(path, file, unsent)
    })
    this.#transfer(pMap(queue, (send) => send(), { concurrency: UPLOADS_AT_ONCE }))
  }

  removeInputs(isMeant: (path: string) => boolean): void {
    for (const [path, { stop }] of this.unsent) {
      if (!isMeant(path)) continue
      stop.abort()
      this.unsent.delete(path)
    }
    this.enter({ uploads: this.entered.uploads.filter(({ path }) => !isMeant(path)) }, 'inputs')
  }

  /** Waits for the uploads first. Returns the job's id, if there is a job. */
  async submit({ dryRun }: { dryRun: boolean }): Promise<string | null> {
    this.isBusy = true
    this.problems = []
    this.#changed()
    try {
      for (let awaited: unknown; awaited !== this.#transfers; await awaited) awaited = this.#transfers
      if (this.unsent.size > 0) {
        this.problems = [{ field: 'inputs', message: 'a file was not uploaded: add it again, or remove it' }]
      }
      // A file that was being loaded into a field may have been refused meanwhile.
      if (this.problems.length > 0) return null
      const { problems, jobId, taskCount, secrets, remarks } = await this.#ask(dryRun)
      if (jobId) {
        remarksOnJobs.set(jobId, remarks)
        this.reset()
        return jobId
      }
      if (!dryRun) this.enter({ idempotencyKey: randomKey() })
      this.problems = problems
      if (secrets.length > 0 || problems.length === 0) this.secretNames = secrets
      this.checked = { remarks, taskCount: problems.length === 0 ? taskCount : undefined }
    } catch (error) {
      this.problems = [{ field: null, message: describeFailure(error) }]
    } finally {
      this.isBusy = false
      this.#changed()
    }
    return null
  }

  #ask(dryRun: boolean): Promise<Result<'form.submit'>> {
    const { chosen, uploads, withoutInputs, withoutSettings, idempotencyKey } = this.entered
    const fields = { ...this.entered.fields, [chosen.work]: this.entered.fields[chosen.work] ?? '' }
    for (const field of Object.values(ALTERNATIVES).flat())
      if (!Object.values(chosen).includes(field)) delete fields[field]
    if (chosen.work !== 'script') delete fields.args
    // A time without a zone is the user's, and the node may be in another. The node says what is wrong with any other text.
    fields.deadline &&= orElse(fields.deadline, () => readDeadline(fields.deadline ?? ''))
    return this.#session.call('form.submit', {
      fields,
      uploads: uploads.map(({ sizeBytes: _sizeBytes, ...sent }) => sent),
      secrets: this.secrets,
      earlier: this.earlier && { job: this.earlier.job, withoutInputs, withoutSettings },
      dryRun,
      idempotencyKey,
    })
  }

  async #send(path: string, file: File, unsent: Unsent): Promise<void> {
    const { signal } = unsent.stop
    try {
      const blob = await upload(this.#session, file, signal)
      // A browser does not tell a file's mode, but a program shows what it is by its first bytes.
      const start = await file.slice(0, 4).text()
      const executable = start.startsWith('#!') || start === '\x7fELF' || undefined
      signal.throwIfAborted()
      this.unsent.delete(path)
      this.entered.uploads.push({ path, ...blob, executable })
      if (this.unsent.size === 0) this.enter({})
    } catch (error) {
      unsent.failure = describeFailure(error)
    }
    this.#changed()
  }

  #transfer(transfer: Promise<unknown>): void {
    this.#transfers = Promise.all([this.#transfers, transfer]).then(() => this.#changed())
    this.#changed()
  }

  #untouched(): Entered {
    const fields = this.earlier?.fields ?? {}
    const chosenOf = (group: Group): FormField =>
      ALTERNATIVES[group].find((field) => fields[field]) ?? ALTERNATIVES[group][0]
    const chosen = { work: chosenOf('work'), tasks: chosenOf('tasks') }
    return { fields, chosen, uploads: [], withoutInputs: [], withoutSettings: [], idempotencyKey: randomKey() }
  }

  #changed(): void {
    this.dispatchEvent(new Event('change'))
  }
}

function randomKey(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join('-')
}
