/**
 * Joins the cloud provider to the core. Every `launch` and `list` is answered, to the core that asked and to no later one.
 * What goes wrong shows among the site's warnings until the same kind of call succeeds.
 */
import { setMaxListeners } from 'node:events'
import { unwatchFile, watchFile } from 'node:fs'
import type { Logger } from 'pino'
import type { Catalog, CloudConfig, LaunchRequest } from '../../protocols/cloud.ts'
import type { Member } from '../../protocols/ids.ts'
import type { Action } from '../../src/model/effects.ts'
import { errorMessage } from '../base/errors.ts'
import { userDataFor } from '../cloud/instance/user-data.ts'
import { openProvider } from '../cloud/open-provider.ts'
import type { Provider } from '../cloud/provider.ts'
import { type TokenIssuer, tokenFor } from '../runners/remote/token-issuer.ts'
import type { Driver } from './driver.ts'

const REFRESH_MS = 3 * 3_600_000
const FIRST_RETRY_MS = 2_000
const LONGEST_RETRY_MS = 10 * 60_000
const STATE_POLL_MS = 1_000

type CloudAction = Extract<Action, { type: 'launch' | 'list' | 'terminate' }>
type Call = 'catalog' | CloudAction['type']

interface CloudComponents extends TokenIssuer {
  log: Logger
  overlay: { self: Member }
  driver: Pick<Driver, 'dispatch'>
}

export class Cloud {
  readonly #site: CloudComponents
  readonly #config: CloudConfig
  readonly #warnings = new Map<Call, string[]>()
  #provider: Promise<Provider> | undefined
  #catalog: Catalog | undefined
  /** Aborts every call that the present core has asked for. */
  #calls = sharedController()
  #catalogCall: AbortController | undefined
  #timer: NodeJS.Timeout | undefined
  #retryMs = FIRST_RETRY_MS

  constructor(site: CloudComponents, config: CloudConfig) {
    this.#site = site
    this.#config = config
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
    else void this.#call('terminate', signal, (provider) => provider.terminate(action.id, signal))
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
    this.#catalogCall?.abort()
    this.#calls.abort()
    await this.#provider?.then(
      (provider) => provider.close(),
      () => {},
    )
  }

  readonly #refresh = (): void => {
    clearTimeout(this.#timer)
    this.#catalogCall?.abort()
    this.#catalogCall = new AbortController()
    void this.#announceCatalog(this.#catalogCall.signal)
  }

  async #announceCatalog(signal: AbortSignal): Promise<void> {
    const report = await this.#call(
      'catalog',
      signal,
      (provider) => provider.catalog(signal),
      ({ problems }) => problems.map(({ text }) => text),
    )
    if (signal.aborted) return
    const isComplete = report?.problems.length === 0
    this.#timer = setTimeout(this.#refresh, isComplete ? REFRESH_MS : this.#retryMs)
    this.#retryMs = isComplete ? FIRST_RETRY_MS : Math.min(2 * this.#retryMs, LONGEST_RETRY_MS)
    if (!report) return
    this.#catalog = report.catalog
    this.#site.driver.dispatch({ type: 'catalog', catalog: report.catalog })
  }

  async #launch(request: LaunchRequest, signal: AbortSignal): Promise<void> {
    const answer = await this.#call(
      'launch',
      signal,
      (provider) => provider.launch(request, signal),
      (answer) =>
        answer.result === 'rejected' || answer.result === 'quota' || answer.result === 'ineligible'
          ? [`launch failed: ${answer.message}`]
          : [],
    )
    if (signal.aborted) return
    const result = answer ?? { result: 'rejected', message: "the provider's SDK cannot be loaded" }
    this.#site.log.info({ ...request, ...result }, 'asked the provider for an instance')
    this.#site.driver.dispatch({ type: 'launched', key: request.key, result })
    if (result.result === 'ineligible') this.#refresh()
  }

  async #list(signal: AbortSignal): Promise<void> {
    const instances = await this.#call('list', signal, (provider) => provider.list(signal))
    if (!signal.aborted) this.#site.driver.dispatch({ type: 'listed', instances })
  }

  /** Undefined if the call fails. */
  async #call<T>(
    call: Call,
    signal: AbortSignal,
    work: (provider: Provider) => Promise<T>,
    warningsOf: (result: T) => string[] = () => [],
  ): Promise<T | undefined> {
    const site = this.#site
    const userData = async (request: LaunchRequest): Promise<string> =>
      userDataFor(site, request, tokenFor(site, request.key))
    this.#provider ??= openProvider({ site: site.overlay.self, config: this.#config, folder: site.folder, userData })
    let provider: Provider | undefined
    try {
      provider = await this.#provider
      const result = await work(provider)
      if (!signal.aborted) this.#warn(call, warningsOf(result))
      return result
    } catch (error) {
      if (!signal.aborted) this.#warn(call, [`${call} failed: ${provider?.explain(error) ?? errorMessage(error)}`])
      return undefined
    }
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
