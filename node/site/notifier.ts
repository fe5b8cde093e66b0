/**
 * Runs the site's notify command for the jobs that have ended. A user's text reaches it only as data: in variables and
 * on standard input, and never as an argument, which it could take for an option.
 */
import { spawn } from 'node:child_process'
import type { Logger } from 'pino'
import { type JobId, jobOf } from '../../protocols/ids.ts'
import { LIMITS } from '../../protocols/limits.ts'
import type { SiteConfig } from '../../protocols/site-config.ts'
import type { Write } from '../../src/model/effects.ts'
import { type JobProgress, jobState } from '../../src/model/records/home.ts'
import { orElse } from '../base/errors.ts'
import type { SiteFolder } from '../base/site-folder.ts'
import type { Notification } from '../store/notifications.ts'
import type { Storage } from './storage.ts'

const AT_ONCE = 4
const QUOTED_CHARACTERS = 500

interface NotifierComponents {
  config: Pick<SiteConfig, 'name' | 'notify'>
  folder: Pick<SiteFolder, 'root'>
  storage: Pick<Storage, 'jobs' | 'notifications' | 'write'>
  log: Logger
}

export class Notifier {
  readonly #site: NotifierComponents
  /** The jobs that may have an end to be told. */
  readonly #toCheck = new Set<JobId>()
  #running = 0
  #isOn = false

  constructor(site: NotifierComponents) {
    this.#site = site
  }

  /** Begins with what an earlier node did not get to. */
  start(): void {
    this.#isOn = this.#site.config.notify !== undefined
    if (!this.#isOn) return
    for (const { job } of this.#site.storage.notifications.due()) this.#toCheck.add(job)
    this.#runDue()
  }

  /** Commands that have begun go on. */
  stop(): void {
    this.#isOn = false
  }

  onCommitted(writes: Write[]): void {
    if (!this.#isOn) return
    for (const { kind, record } of writes) {
      if ((kind === 'progress' || kind === 'stage') && record.endedMs !== undefined) this.#toCheck.add(jobOf(record.id))
    }
    this.#runDue()
  }

  #runDue(): void {
    const { storage, log } = this.#site
    for (const job of this.#toCheck) {
      if (!this.#isOn) return
      try {
        for (const notification of storage.notifications.due(job)) {
          if (this.#running >= AT_ONCE) return
          this.#run(notification)
          storage.write(() => storage.notifications.markTold(notification))
        }
      } catch (error) {
        log.warn({ err: error, job }, 'cannot notify; the next start tries again')
      }
      this.#toCheck.delete(job)
    }
  }

  #run({ job, step, text, progress }: Notification): void {
    const { config, folder, storage, log } = this.#site
    const { name = '', user = '' } = storage.jobs.summary(job) ?? {}
    const ended: JobProgress = JSON.parse(progress)
    const state = jobState(ended)
    const env = {
      ...process.env,
      PEERBATCH_NOTIFY: text,
      PEERBATCH_JOB_ID: job,
      PEERBATCH_JOB_NAME: name,
      PEERBATCH_JOB_STATE: state,
      PEERBATCH_STEP: step,
      PEERBATCH_USER: user,
      PEERBATCH_SITE: config.name,
    }
    const [program = '', ...args] = config.notify?.command ?? []
    const child = spawn(program, args, { cwd: folder.root, env, detached: true, stdio: ['pipe', 'ignore', 'pipe'] })
    let said = ''
    const timer = setTimeout(() => {
      said += ` (it was ended after ${LIMITS.notifySeconds} s)`
      const { pid } = child
      if (pid) orElse(false, () => process.kill(-pid, 'SIGKILL'))
      child.stderr.destroy()
    }, 1000 * LIMITS.notifySeconds).unref()
    this.#running++
    child.on('error', (error) => (said = error.message))
    child.on('close', (code) => {
      clearTimeout(timer)
      if (code !== 0) log.warn({ job, exitCode: code }, `the notify command failed: ${said.trim()}`)
      this.#running--
      this.#runDue()
    })
    child.stderr.on('data', (bytes) => (said = `${said}${bytes}`.slice(-QUOTED_CHARACTERS)))
    // It need not read its input.
    child.stdin.on('error', () => {})
    const { counts } = ended
    child.stdin.end(`${JSON.stringify({ notify: text, jobId: job, name, step: step || null, user, state, counts })}\n`)
  }
}
