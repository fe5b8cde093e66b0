/** Rented machines: what the core asks of a provider, and site.yaml's `cloud`. */

import { z } from 'zod'
import type { WorkerId } from './ids.ts'
import { isLoopback } from './loopback.ts'
import { DurationSeconds, SizeMiB } from './notation.ts'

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
  /** How many tasks it may run at once, where the site caps that. */
  tasks?: number
  /** Types with the same one share a quota on CPUs. */
  quota?: string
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

export const EC2_BILLING: Catalog['billing'] = { periodSeconds: 1, minimumSeconds: 60 }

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

/**
 * Any result but `unknown` says that this call launched nothing more. It says nothing of earlier calls.
 * `ineligible` is for a type that the account's plan does not include. A `throttled` call is worth repeating.
 */
export type LaunchResult =
  | { result: 'launched'; id: string }
  | { result: 'no-capacity' | 'quota' | 'ineligible' | 'throttled' | 'rejected' | 'unknown'; message: string }

export const InstanceState = z.enum(['pending', 'running', 'shutting-down', 'terminated', 'stopping', 'stopped'])
export type InstanceState = z.infer<typeof InstanceState>

export interface SeenInstance {
  id: string
  key: WorkerId
  type: string
  state: InstanceState
  /** Since its launch, by the provider's clock, rounded up. */
  ageMs: number
  failure?: LaunchDeath
}

/** Why the provider ended an instance before it could run. With the `account` at fault, the next would die too. */
export interface LaunchDeath {
  cause: 'no-capacity' | 'provider' | 'account'
  message: string
}

export const Usd = z.number().nonnegative().max(1e9)

const EC2_METADATA_URL = 'http://169.254.169.254'

const TypeName = z.string().regex(/^[a-z0-9-]+\.[a-z0-9-]+$/, 'expected an instance type, such as c7i.xlarge')
const HttpUrl = z.url({ protocol: /^https?$/, error: 'expected a URL that starts with http:// or https://' })

function awsId(prefix: string): z.ZodString {
  return z.string().regex(new RegExp(`^${prefix}-[0-9a-z]+$`), `expected an id, such as ${prefix}-0123456789abcdef0`)
}

/** Whether EC2 is played by a program on this machine. */
export function isStandIn({ endpoint }: { endpoint?: string }): boolean {
  return endpoint !== undefined && URL.canParse(endpoint) && isLoopback(new URL(endpoint).hostname)
}

export const CloudConfig = z
  .strictObject({
    region: z
      .string()
      .regex(/^[a-z0-9-]+$/, 'expected a region, such as us-east-1')
      .describe('Such as `us-east-1`'),
    monthlyBudgetUsd: Usd.default(0).describe('The most that the site spends in a calendar month (UTC)'),
    minInstances: z
      .int()
      .nonnegative()
      .default(0)
      .describe("How many instances are kept ready, at the site's cost. It must be below `maxInstances`"),
    maxInstances: z.int().nonnegative().max(10_000).default(100).describe('The most instances at once'),
    burstAfter: DurationSeconds.prefault('10m').describe('How long a job with no deadline waits before it rents'),
    idleTime: DurationSeconds.prefault('2m').describe(
      'How long an idle instance is kept for a job that may still need it',
    ),
    bootTime: DurationSeconds.prefault('90s').describe(
      'The assumed time from launch to first task, until it has been measured',
    ),
    types: z
      .array(TypeName)
      .min(1, 'name at least one type, or leave `types` out')
      .optional()
      .describe('The instance types to choose from. Omitted: a built-in list'),
    prices: z
      .record(TypeName, Usd.positive())
      .default({})
      .describe(
        'On-demand dollars an hour, without volume and address, as in `{ c7i.large: 0.1 }`. They overrule every other source',
      ),
    maxTasks: z
      .record(TypeName, z.int().positive())
      .default({})
      .describe('The most tasks on one instance, as in `{ c7i.8xlarge: 16 }`, for tasks that slow each other down'),
    spot: z.boolean().default(false).describe('Whether to try spot instances first'),
    image: z
      .strictObject({
        x64: awsId('ami').optional().describe('The id for this architecture'),
        arm64: awsId('ami').optional().describe('Likewise'),
      })
      .default({})
      .describe(
        'Images based on Amazon Linux 2023, with one volume and no licence fee. Omitted: that of `cloud image build`, else the stock one',
      ),
    network: z
      .strictObject({
        subnets: z
          .array(awsId('subnet'))
          .optional()
          .describe("Where they go, in order. Omitted: the default VPC's. With `[]`, only the private network is used"),
        securityGroups: z
          .array(awsId('sg'))
          .default([])
          .describe("They need to allow only outbound traffic. Omitted: the VPC's default"),
      })
      .prefault({})
      .describe('For instances with a public address'),
    /** MiB, of the root volume */
    diskSize: SizeMiB.refine((sizeMiB) => sizeMiB >= 8192, 'the system alone needs a volume of 8G')
      .prefault('30G')
      .describe('The encrypted gp3 root volume, at least `8G`. The system keeps 4G of it'),
    endpoint: HttpUrl.optional().describe(
      "A URL for all of AWS's APIs. One on loopback is taken for a stand-in, and gets no real credentials",
    ),
    standInSecret: z.string().min(1).optional().describe('What calls to a stand-in are signed with'),
    metadataUrl: HttpUrl.default(EC2_METADATA_URL).describe(
      'Where a spot instance asks for its notice. A loopback `endpoint` replaces the default',
    ),
  })
  .refine(({ minInstances, maxInstances }) => minInstances === 0 || minInstances < maxInstances, {
    path: ['minInstances'],
    error: 'it must be below maxInstances, or a job that needs another type could never rent it',
  })
  .refine((config) => config.standInSecret === undefined || isStandIn(config), {
    path: ['standInSecret'],
    error: 'it is only for an `endpoint` on loopback: remove it, and give the node AWS credentials in a standard way',
  })
  // A stand-in's workers run on this machine, whose own metadata service is none of their business.
  .overwrite((config) =>
    config.endpoint && isStandIn(config) && config.metadataUrl === EC2_METADATA_URL
      ? { ...config, metadataUrl: config.endpoint }
      : config,
  )
export type CloudConfig = z.infer<typeof CloudConfig>
