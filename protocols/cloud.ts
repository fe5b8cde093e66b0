/** Rented machines: what the core asks of a provider, and site.yaml's `cloud`. */
import { z } from 'zod'
import type { WorkerId } from './ids.ts'
import { DurationSeconds } from './notation.ts'

/** An instance is billed for at most this long beyond its lease: the time to reach its boot script, and to power off. */
export const LEASE_MARGIN_SECONDS = 120

export interface InstanceType {
  name: string
  cpus: number
  /** What tasks can use, which is less than the machine has. */
  memoryMiB: number
  diskMiB: number
  gpus: number
  gpuType?: string
  /** As Node names it. */
  arch: string
  /** Of one CPU, relative to the site's own. A guess, until a job has run on the type. */
  speed: number
  /** With its volume and address. */
  usdPerHour: number
  /** The most that the site would bid. Absent when spot is off or has no price. */
  spotUsdPerHour?: number
}

export type Network = 'public' | 'private'

export interface Catalog {
  types: InstanceType[]
  /** The places to try, in order, as subnets or zones. With none, that network cannot be used. */
  zones: Record<Network, string[]>
  /** A bill is rounded up to whole periods, and to the minimum. */
  billing: { periodSeconds: number; minimumSeconds: number }
}

/** Sent again unchanged, however often and late, it must never make a second instance. */
export interface LaunchRequest {
  /** The client token, a tag, and the id under which the instance's worker joins. */
  key: WorkerId
  type: string
  market: 'on-demand' | 'spot'
  usdPerHour: number
  network: Network
  zone: string
  /** The instance powers itself off this long after its first boot, unless a `lease` message says later. */
  leaseSeconds: number
  /** It also does once it has had neither a task nor a node for this long. */
  idleSeconds: number
}

/** Any result but `unknown` says that this call launched nothing more. It says nothing of earlier calls. */
export type LaunchResult =
  { result: 'launched'; id: string } | { result: 'no-capacity' | 'quota' | 'rejected' | 'unknown'; message: string }

export const InstanceState = z.enum(['pending', 'running', 'shutting-down', 'terminated', 'stopping', 'stopped'])
export type InstanceState = z.infer<typeof InstanceState>

export interface SeenInstance {
  id: string
  key: WorkerId
  type: string
  state: InstanceState
  /** Since its launch, by the provider's clock, rounded up. */
  ageMs: number
}

export interface Provider {
  catalog(signal: AbortSignal): Promise<Catalog>
  /** Never rejects. */
  launch(request: LaunchRequest, signal: AbortSignal): Promise<LaunchResult>
  /** Every instance with this site's tag, lately terminated ones too. A new one may be missing for minutes. */
  list(signal: AbortSignal): Promise<SeenInstance[]>
  terminate(id: string, signal: AbortSignal): Promise<void>
}

export const Usd = z.number().nonnegative().max(1e9)

export const CloudConfig = z.strictObject({
  region: z.string().regex(/^[a-z0-9-]+$/, 'expected a region, such as us-east-1'),
  /** For the whole site, in each calendar month (UTC). */
  monthlyBudgetUsd: Usd.default(0),
  /** Each user's own monthly cap. The owner's is the site's unless given here; anyone else's is 0. */
  userBudgetsUsd: z.record(z.string(), Usd).default({}),
  maxInstances: z.int().nonnegative().max(10_000).default(100),
  burstAfter: DurationSeconds.prefault('10m'),
  idleTime: DurationSeconds.prefault('2m'),
  /** What to expect from launch to first task, until it has been measured. */
  bootTime: DurationSeconds.prefault('90s'),
})
export type CloudConfig = z.infer<typeof CloudConfig>
