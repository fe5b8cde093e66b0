/**
 * One instance's life and bill. Its state only moves forward, and `terminated` means that its processes are gone.
 * It is billed from its launch, which is a little more than EC2 asks, until it begins to shut down or stop.
 */
import { randomBytes } from 'node:crypto'
import { join } from 'node:path'
import { errorMessage } from '../../node/base/errors.ts'
import type { InstanceState } from '../../protocols/cloud.ts'
import type { BootFault, Market } from './faults.ts'
import { Machine } from './machine.ts'

const MINIMUM_SECONDS = 60
const STATE_REASONS = {
  api: 'Client.UserInitiatedShutdown',
  shutdown: 'Client.InstanceInitiatedShutdown',
  interruption: 'Server.SpotInstanceTermination',
}

export interface LaunchRequest {
  type: string
  cpus: number
  memoryMiB: number
  usdPerHour: number
  imageId: string
  zone: string
  subnetId?: string
  market: Market
  clientToken?: string
  tags: Record<string, string>
  userData: Buffer
  terminatesOnShutdown: boolean
}

export type Ending = 'api' | 'shutdown' | 'interruption' | 'failure'

/** An instance as the control API shows it, with no lag. */
export interface InstanceView extends Omit<LaunchRequest, 'userData'> {
  id: string
  state: InstanceState
  endedBy?: Ending
  /** Why its user data was not run. */
  refusal?: string
  dir: string
  billUsd: number
}

export interface InstanceSettings {
  dir: string
  url: string
  bootMs: number
  runsUserData: boolean
}

export class Instance {
  readonly id = `i-0${randomBytes(8).toString('hex')}`
  readonly launchedMs = Date.now()
  readonly request: LaunchRequest
  readonly machine: Machine
  state: InstanceState = 'pending'
  endedBy?: Ending
  /** When a spot instance that has had its notice will be taken. */
  reclaimedMs?: number
  readonly #settings: InstanceSettings
  readonly #bootFault?: BootFault
  #endedMs?: number
  #refusal?: string
  #poweredOff?: Promise<void>

  constructor(request: LaunchRequest, settings: InstanceSettings, bootFault?: BootFault) {
    this.request = request
    this.#settings = settings
    this.machine = new Machine(join(settings.dir, this.id))
    this.#bootFault = bootFault
  }

  isLive(): boolean {
    return this.state === 'pending' || this.state === 'running'
  }

  /** Does what has become due. */
  advance(): void {
    if (!this.isLive()) return
    if (Date.now() >= (this.reclaimedMs ?? Number.POSITIVE_INFINITY)) void this.terminate('interruption')
    else if (this.state === 'pending') {
      if (Date.now() >= this.launchedMs + this.#settings.bootMs) this.#boot()
    } else if (this.machine.hasCalledShutdown()) {
      void (this.request.terminatesOnShutdown ? this.terminate('shutdown') : this.#stop())
    }
  }

  async terminate(by: Ending): Promise<void> {
    if (this.state === 'terminated') return
    this.state = 'shutting-down'
    await this.#powerOff(by)
    this.state = 'terminated'
  }

  /** EC2's code for why it has ended. */
  stateReason(): string | undefined {
    const failure = this.#bootFault?.kind === 'dies-pending' ? this.#bootFault.reason : undefined
    return this.endedBy && { ...STATE_REASONS, failure }[this.endedBy]
  }

  billUsd(): number {
    if (this.endedBy === 'failure') return 0
    const seconds = Math.ceil(((this.#endedMs ?? Date.now()) - this.launchedMs) / 1000)
    return (Math.max(MINIMUM_SECONDS, seconds) * this.request.usdPerHour) / 3600
  }

  view(): InstanceView {
    const { userData: _, ...request } = this.request
    const { id, state, endedBy } = this
    return { id, state, endedBy, ...request, refusal: this.#refusal, dir: this.machine.dir, billUsd: this.billUsd() }
  }

  #boot(): void {
    if (this.#bootFault?.kind === 'dies-pending') return void this.terminate('failure')
    this.state = 'running'
    const { userData, cpus, memoryMiB } = this.request
    if (this.#bootFault?.kind === 'never-boots' || !this.#settings.runsUserData || userData.length === 0) return
    try {
      this.machine.boot(userData, { cpus, memoryMiB, metadataUrl: `${this.#settings.url}/metadata/${this.id}` })
    } catch (error) {
      this.#refusal = errorMessage(error)
    }
  }

  async #stop(): Promise<void> {
    this.state = 'stopping'
    await this.#powerOff('shutdown')
    if (this.state === 'stopping') this.state = 'stopped'
  }

  #powerOff(by: Ending): Promise<void> {
    this.endedBy ??= by
    this.#endedMs ??= Date.now()
    this.#poweredOff ??= this.machine.powerOff()
    return this.#poweredOff
  }
}
