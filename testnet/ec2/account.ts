/** One account's instances in one region, and the calls that launch, list and terminate them by EC2's rules. */
import { FREE_PLAN_TYPES } from '../../node/cloud/ec2/shipped-types.ts'
import type { InstanceState } from '../../protocols/cloud.ts'
import { REGION } from './catalog.ts'
import { Faults } from './faults.ts'
import { Instance, type InstanceSettings, type LaunchRequest } from './instance.ts'
import { readLaunchRequest } from './launch-request.ts'
import { Ec2Error, filtered, paged, type Query, type Xml } from './query.ts'

const LAUNCHES_PER_SECOND = 2
const MAX_COUNT = 1_000
const STATE_CODES: Record<InstanceState, number> = {
  pending: 0,
  running: 16,
  'shutting-down': 32,
  terminated: 48,
  stopping: 64,
  stopped: 80,
}

export interface Limits {
  /** How long a new instance is unknown to every call but RunInstances. */
  readLagMs: number
  pageSize: number
  /** Of running vCPUs, for each market apart. */
  vcpuQuota: number
  /** Whether it may launch only the few types of AWS's Free plan. */
  freePlan: boolean
  /** How many launches may come at once, before only two a second are served. */
  launchBurst: number
}

export class Account {
  readonly faults = new Faults()
  readonly instances: Instance[] = []
  readonly #limits: Limits
  readonly #settings: InstanceSettings
  readonly #launches = new Map<string, { fingerprint: string; instances: Instance[] }>()
  #bucket: { tokens: number; atMs: number }

  constructor(limits: Limits, settings: InstanceSettings) {
    this.#limits = limits
    this.#settings = settings
    this.#bucket = { tokens: limits.launchBurst, atMs: Date.now() }
  }

  runInstances(query: Query): Record<string, Xml> {
    this.#throttle()
    const request = readLaunchRequest(query)
    const least = query.integer('MinCount', 1, MAX_COUNT)
    const most = query.integer('MaxCount', least, MAX_COUNT)
    stopIfDryRun(query)
    if (this.#limits.freePlan && !FREE_PLAN_TYPES.includes(request.type))
      throw new Ec2Error('InvalidParameterCombination', 'The specified instance type is not eligible for Free Tier.')

    const isZonal = request.subnetId ?? query.text('Placement.AvailabilityZone')
    const token = `${isZonal ? request.zone : REGION} ${request.clientToken}`
    const earlier = this.#launches.get(token)
    if (earlier && earlier.fingerprint !== query.fingerprint()) {
      throw new Ec2Error('IdempotentParameterMismatch', 'Arguments on this idempotent request are inconsistent')
    }
    const instances = earlier?.instances ?? this.#launch(request, least, most)
    if (request.clientToken) this.#launches.set(token, { fingerprint: query.fingerprint(), instances })
    return { instancesSet: instances.map(describe) }
  }

  describeInstances(query: Query): Record<string, Xml> {
    stopIfDryRun(query)
    const ids = query.texts('InstanceId')
    const found = filtered(query, ids.length > 0 ? this.#named(ids) : this.#visible(), filterValues)
    const { page, nextToken } = paged(query, found, this.#limits.pageSize)
    return { reservationSet: page.map((instance) => ({ instancesSet: [describe(instance)] })), nextToken }
  }

  terminateInstances(query: Query): Record<string, Xml> {
    query.required('InstanceId.1')
    const instances = this.#named(query.texts('InstanceId'))
    stopIfDryRun(query)
    const instancesSet = instances.map((instance) => {
      const previousState = stateOf(instance)
      void instance.terminate('api')
      return { instanceId: instance.id, previousState, currentState: stateOf(instance) }
    })
    return { instancesSet }
  }

  #launch(request: LaunchRequest, least: number, most: number): Instance[] {
    const used = this.instances
      .filter((instance) => instance.isLive() && instance.request.market === request.market)
      .reduce((cpus, instance) => cpus + instance.request.cpus, 0)
    const count = Math.min(most, Math.floor((this.#limits.vcpuQuota - used) / request.cpus))
    if (count < least) {
      const code = request.market === 'spot' ? 'MaxSpotInstanceCountExceeded' : 'VcpuLimitExceeded'
      throw new Ec2Error(code, `You have requested more than your vCPU limit of ${this.#limits.vcpuQuota} allows`)
    }
    if (this.faults.take('no-capacity', request)) {
      const message = `We currently do not have sufficient ${request.type} capacity in ${request.zone}`
      throw new Ec2Error('InsufficientInstanceCapacity', message, 500)
    }
    const instances = Array.from({ length: count }, () => {
      const fault = this.faults.take('dies-pending', request) ?? this.faults.take('never-boots', request)
      return new Instance(request, this.#settings, fault)
    })
    this.instances.push(...instances)
    return instances
  }

  #throttle(): void {
    const refill = ((Date.now() - this.#bucket.atMs) / 1000) * LAUNCHES_PER_SECOND
    const tokens = Math.min(this.#limits.launchBurst, this.#bucket.tokens + refill)
    if (tokens < 1) throw new Ec2Error('RequestLimitExceeded', 'Request limit exceeded.', 503)
    this.#bucket = { tokens: tokens - 1, atMs: Date.now() }
  }

  #visible(): Instance[] {
    return this.instances.filter(({ launchedMs }) => Date.now() >= launchedMs + this.#limits.readLagMs)
  }

  /** All or nothing. */
  #named(ids: string[]): Instance[] {
    const visible = this.#visible()
    return ids.map((id) => {
      if (!/^i-[0-9a-f]{8,17}$/.test(id)) throw new Ec2Error('InvalidInstanceID.Malformed', `Invalid id: "${id}"`)
      const instance = visible.find((each) => each.id === id)
      if (instance) return instance
      throw new Ec2Error('InvalidInstanceID.NotFound', `The instance ID '${id}' does not exist`)
    })
  }
}

export function stopIfDryRun(query: Query): void {
  if (query.text('DryRun') !== 'true') return
  throw new Ec2Error('DryRunOperation', 'Request would have succeeded, but DryRun flag is set.', 412)
}

function stateOf({ state }: Instance): Xml {
  return { code: STATE_CODES[state], name: state }
}

function describe(instance: Instance): Xml {
  const { request } = instance
  const code = instance.stateReason()
  return {
    instanceId: instance.id,
    instanceType: request.type,
    instanceState: stateOf(instance),
    stateReason: code && { code, message: `${code}: as the stand-in was told` },
    instanceLifecycle: request.market === 'spot' ? 'spot' : undefined,
    imageId: request.imageId,
    launchTime: new Date(instance.launchedMs).toISOString().replace(/\.\d+/, '.000'),
    placement: { availabilityZone: request.zone },
    subnetId: request.subnetId,
    clientToken: request.clientToken,
    tagSet: Object.entries(request.tags).map(([key, value]) => ({ key, value })),
  }
}

function filterValues({ id, state, request }: Instance, name: string): string[] | undefined {
  if (name.startsWith('tag:')) return [request.tags[name.slice('tag:'.length)] ?? []].flat()
  return { 'instance-id': [id], 'instance-state-name': [state], 'client-token': [request.clientToken ?? ''] }[name]
}
