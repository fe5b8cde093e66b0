/** site.yaml. Parsing yields numbers: durations in seconds, sizes in the unit that the field's comment names. */

import { z } from 'zod'
import { parseUrlPrefix } from './addresses.ts'
import { CloudConfig } from './cloud.ts'
import { SiteName } from './ids.ts'
import { IsolationConfig } from './isolation.ts'
import { DatasetName, Labels, Placement, Resources } from './job-fields.ts'
import { DurationSeconds, notation, PlainText, SizeBytes } from './notation.ts'
import { BatchName, Runners, Words } from './runners.ts'
import { ModuleName } from './software.ts'
import { NotationError, parseBandwidth } from './units.ts'

export const CONFIG_VERSION = 1

export interface Address {
  host: string
  port: number
}

export function parseAddress(text: string): Address {
  const match = /^(?:\[([0-9a-fA-F:.]+)\]|([A-Za-z0-9._-]+)):(\d{1,5})$/.exec(text)
  const host = match?.[1] ?? match?.[2]
  const port = Number(match?.[3])
  if (!host || port > 65_535)
    throw new NotationError(`"${text}" is not an address: write HOST:PORT, as in 0.0.0.0:4710`)
  return { host, port }
}

const Address = notation(parseAddress)

const Guests = z.strictObject({
  sites: z
    .union([z.enum(['all', 'none']), z.array(SiteName)], { error: 'expected all, none, or a list of site names' })
    .default('none'),
  maxCpus: z.int().positive().optional(),
  maxGpus: z.int().nonnegative().default(0),
  /** `free` stands for all but the well-known licensed ones, and may be part of a list. */
  modules: z
    .union([z.enum(['free', 'all', 'none']), z.array(ModuleName)], {
      error: 'expected free, all, none, or a list of modules, as in [free, matlab]',
    })
    .default('free'),
  maxTime: DurationSeconds.optional(),
  maxWait: DurationSeconds.optional(),
  /** Once the site's own task has waited this long, guests that take checkpoints make room for it. */
  reclaimAfter: DurationSeconds.prefault('10m'),
  /** These three stand in for a batch runner's own. */
  account: BatchName.optional(),
  partition: BatchName.optional(),
  submitPrefix: Words.optional(),
})

export const SiteConfig = z.strictObject({
  version: z
    .literal(CONFIG_VERSION, {
      error: `this release reads \`version: ${CONFIG_VERSION}\`; a higher one needs a newer peerbatch`,
    })
    .default(CONFIG_VERSION),
  name: SiteName,
  /** Where peers connect. `none` only dials out. */
  listen: notation((text) => (text === 'none' ? ('none' as const) : parseAddress(text))),
  /** What peers should dial, where that differs from `listen`. */
  announce: z.array(Address).default([]),
  rpc: z.strictObject({
    listen: Address,
    /** Further names by which clients call the node. */
    hosts: z.array(z.string().regex(/^[\w.-]+$/, 'expected a name alone, as in lab.example.org')).default([]),
    /** PEM files, from the site's folder. Without them, a node off loopback makes its own. */
    tls: z.strictObject({ certificate: z.string().min(1), key: z.string().min(1) }).optional(),
  }),
  /** Where workers on other machines connect. Without it there are none. */
  workers: z
    .strictObject({
      listen: Address.refine(({ port }) => port > 0, 'workers dial the same port after a restart: choose one above 0'),
      announce: z.array(Address).default([]),
    })
    .optional(),
  labels: Labels.default({}),
  datasets: z.record(DatasetName, PlainText.startsWith('/', 'expected the absolute path of a folder')).default({}),
  defaults: z.strictObject({ resources: Resources.default({}), placement: Placement.default({}) }).prefault({}),
  runners: Runners.default([{ kind: 'local' }]),
  isolation: IsolationConfig.prefault({}),
  guests: Guests.prefault({}),
  storage: z
    .strictObject({
      /** Bytes */
      quota: SizeBytes.optional(),
      /** Bytes */
      softwareCache: SizeBytes.prefault('50G'),
      retention: DurationSeconds.prefault('90d'),
      unfetchedRetention: DurationSeconds.optional(),
    })
    .prefault({}),
  /** `urls` are the prefixes from which the node downloads inputs for users other than its owner. */
  data: z.strictObject({ urls: z.array(notation(parseUrlPrefix)).default([]) }).prefault({}),
  /** It runs when a job that asks for it has ended. Text is run by sh. */
  notify: z
    .strictObject({
      command: z.union([PlainText.min(1).transform((text) => ['/bin/sh', '-c', text]), Words.min(1)], {
        error: 'expected shell text, or a list of words',
      }),
    })
    .optional(),
  scheduling: z
    .strictObject({
      lostAfter: DurationSeconds.prefault('10m'),
      rescheduleEvery: DurationSeconds.prefault('15s'),
      bandwidth: notation(parseBandwidth).prefault('100Mbit'),
    })
    .prefault({}),
  cloud: CloudConfig.optional(),
  logLevel: z.enum(['debug', 'info', 'warn', 'error']).default('info'),
})
export type SiteConfig = z.infer<typeof SiteConfig>
