/**
 * Joins EC2 to the core. Every `launch` and `list` is answered, to the core that asked and to no later one.
 * What goes wrong shows among the site's warnings until the same kind of call succeeds.
 */
import { setMaxListeners } from 'node:events'
import { unwatchFile, watchFile } from 'node:fs'
import type { Catalog, CloudConfig, LaunchRequest } from '../../protocols/cloud.ts'
import type { Action } from '../../src/model/effects.ts'
import { ActionError, errorMessage } from '../base/errors.ts'
import { explain } from '../cloud/ec2/aws-errors.ts'
import { userDataFor } from '../cloud/ec2/boot/user-data.ts'
import type { Ec2Provider } from '../cloud/ec2/ec2-provider.ts'
import type { Site } from './site.ts'

const REFRESH_MS = 3 * 3_600_000
const FIRST_RETRY_MS = 2_000
const LONGEST_RETRY_MS = 10 * 60_000
const STATE_POLL_MS = 1_000

type CloudAction = Extract<Action, { type: 'launch' | 'list' | 'terminate' }>
type Call = 'catalog' | CloudAction['type']

export class Cloud {
  readonly #site: Site
  readonly #config: CloudConfig
  readonly #warnings = new Map<Call, string[]>()
  #provider: Promise<Ec2Provider> | undefined
  #catalog: Catalog | undefined
  /** Of all that the present core has asked for. */
  #calls = sharedController()
  #survey: AbortController | undefined
  #timer: NodeJS.Timeout | undefined
  #retryMs = FIRST_RETRY_MS

  constructor(site: Site) {
    if (!site.config.cloud) throw new Error('this site has no cloud')
    this.#site = site
    this.#config = site.config.cloud
  }

  start(): void {
    // Polled, because the file may not exist yet, is replaced by renaming, and may be on a network disk.
    watchFile(this.#site.folder.cloud, { interval: STATE_POLL_MS, persistent: false }, this.#refresh)
    this.#refresh()
  }

  act(action: CloudAction): void {
    const { signal } = this.#calls
    if (signal.aborted) return
    if (action.type === 'launch') void this.#launch(action.request, signal)
    else if (action.type === 'list') void this.#list(signal)
    else void this.#attempt('terminate', signal, (provider) => provider.terminate(action.id, signal))
  }

  /** The new core repeats what it still wants, and would take an old answer for that of its own call. */
  onReboot(): void {
    this.#calls.abort()
    this.#calls = sharedController()
    if (this.#catalog) this.#site.driver.dispatch({ type: 'catalog', catalog: this.#catalog })
  }

  /** Instances go on, and the next node takes them up. */
  async stop(): Promise<void> {
    unwatchFile(this.#site.folder.cloud, this.#refresh)
    clearTimeout(this.#timer)
    this.#survey?.abort()
    this.#calls.abort()
    await this.#provider?.then(
      (provider) => provider.close(),
      () => {},
    )
  }

  readonly #refresh = (): void => {
    clearTimeout(this.#timer)
    this.#survey?.abort()
    this.#survey = new AbortController()
    void this.#announceCatalog(this.#survey.signal)
  }

  async #announceCatalog(signal: AbortSignal): Promise<void> {
    const findings = await this.#attempt(
      'catalog',
      signal,
      (provider) => provider.survey(signal),
      ({ problems }) => problems.map(({ text }) => text),
    )
    if (signal.aborted) return
    const isWhole = findings?.problems.length === 0
    this.#timer = setTimeout(this.#refresh, isWhole ? REFRESH_MS : this.#retryMs)
    this.#retryMs = isWhole ? FIRST_RETRY_MS : Math.min(2 * this.#retryMs, LONGEST_RETRY_MS)
    if (!findings) return
    this.#catalog = findings.catalog
    this.#site.driver.dispatch({ type: 'catalog', catalog: findings.catalog })
  }

  async #launch(request: LaunchRequest, signal: AbortSignal): Promise<void> {
    const answer = await this.#attempt(
      'launch',
      signal,
      (provider) => provider.launch(request, signal),
      (answer) =>
        answer.result === 'rejected' || answer.result === 'quota' || answer.result === 'ineligible'
          ? [`launch failed: ${answer.message}`]
          : [],
    )
    if (signal.aborted) return
    const result = answer ?? { result: 'rejected', message: 'the AWS SDK cannot be loaded' }
    this.#site.log.info({ ...request, ...result }, 'asked EC2 for an instance')
    this.#site.driver.dispatch({ type: 'launched', key: request.key, result })
    if (result.result === 'ineligible') this.#refresh()
  }

  async #list(signal: AbortSignal): Promise<void> {
    const instances = await this.#attempt('list', signal, (provider) => provider.list(signal))
    if (!signal.aborted) this.#site.driver.dispatch({ type: 'listed', instances })
  }

  /** Undefined if the call fails. */
  async #attempt<T>(
    call: Call,
    signal: AbortSignal,
    work: (provider: Ec2Provider) => Promise<T>,
    warningsOf: (result: T) => string[] = () => [],
  ): Promise<T | undefined> {
    try {
      this.#provider ??= this.#load()
      const result = await work(await this.#provider)
      if (!signal.aborted) this.#warn(call, warningsOf(result))
      return result
    } catch (error) {
      if (!signal.aborted) this.#warn(call, [`${call} failed: ${explain(error)}`])
      return undefined
    }
  }

  async #load(): Promise<Ec2Provider> {
    const site = this.#site
    const { Ec2Provider } = await import('../cloud/ec2/ec2-provider.ts').catch((cause: unknown) => {
      throw new ActionError(`cannot load the AWS SDK (${errorMessage(cause)}): install peerbatch again`, { cause })
    })
    return Ec2Provider.create({
      site: site.overlay.self,
      config: this.#config,
      folder: site.folder,
      userData: (request) => userDataFor(site, request),
    })
  }

  warnings(): string[] {
    return [...new Set([...this.#warnings.values()].flat())]
  }

  #warn(call: Call, problems: string[]): void {
    const before = this.#warnings.get(call) ?? []
    const now = problems.map((problem) => `cloud: ${problem}`)
    for (const text of now) if (!before.includes(text)) this.#site.log.warn(text)
    this.#warnings.set(call, now)
  }
}

/** Any number of calls may be listening to it at once. */
function sharedController(): AbortController {
  const controller = new AbortController()
  setMaxListeners(0, controller.signal)
  return controller
}
