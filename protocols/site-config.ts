/** site.yaml. Parsing yields numbers: durations in seconds, sizes in the unit that the field's comment names. */

import { z } from 'zod'
import { parseUrlPrefix } from './addresses.ts'
import { CloudConfig } from './cloud.ts'
import { SiteName } from './ids.ts'
import { IsolationConfig } from './isolation.ts'
import { DatasetName, Labels, Placement, Resources } from './job-fields.ts'
import { AgeSeconds, DurationSeconds, notation, PlainText, SizeBytes } from './notation.ts'
import { BatchName, Runners, Words } from './runners.ts'
import { ModuleName } from './software.ts'
import { parseTesPath } from './tes-storage.ts'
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
    .default('none')
    .describe('Whose work may run here: `all`, `none`, or a list of site names'),
  maxCpus: z
    .int()
    .positive()
    .optional()
    .describe('The most CPUs that all guests hold at once, counting jobs that wait in a batch system. Omitted: all'),
  maxGpus: z.int().nonnegative().default(0).describe('The same for GPUs'),
  modules: z
    .union([z.enum(['free', 'all', 'none']), z.array(ModuleName)], {
      error: 'expected free, all, none, or a list of modules, as in [free, matlab]',
    })
    .default('free')
    .describe('The modules that guests may load: `free`, `all`, `none` or a list. See docs/modules.md'),
  maxTime: DurationSeconds.optional().describe(
    'The longest that one task may run. A task with checkpoints runs in slices of this length',
  ),
  maxWait: DurationSeconds.optional().describe(
    "The longest that a guest's task waits here. The site offers no later start, and sends home a task that was overtaken",
  ),
  reclaimAfter: DurationSeconds.prefault('10m').describe(
    "How long the site's own task waits before guests with checkpoints make room for it",
  ),
  account: BatchName.optional().describe("For guests' jobs, in place of a batch runner's `account`"),
  partition: BatchName.optional().describe('The same for its `partition`'),
  submitPrefix: Words.optional().describe('The same for its `submitPrefix`'),
})

export const SiteConfig = z.strictObject({
  version: z
    .literal(CONFIG_VERSION, {
      error: `this release reads \`version: ${CONFIG_VERSION}\`; a higher one needs a newer peerbatch`,
    })
    .default(CONFIG_VERSION)
    .describe('The format of this file'),
  name: SiteName.describe("The name in the site's certificate"),
  listen: notation((text) => (text === 'none' ? ('none' as const) : parseAddress(text))).describe(
    'Where other sites connect, or `none` to only dial out',
  ),
  announce: z
    .array(Address)
    .default([])
    .describe('A list of addresses that other sites should dial instead. The first six are used'),
  rpc: z
    .strictObject({
      listen: Address.describe('Its address. Off loopback it serves HTTPS'),
      hosts: z
        .array(z.string().regex(/^[\w.-]+$/, 'expected a name alone, as in lab.example.org'))
        .default([])
        .describe('Further names by which clients call the node'),
      tls: z
        .strictObject({
          certificate: z.string().min(1).describe("A PEM file. A relative path starts from the site's folder"),
          key: z.string().min(1).describe('Its key, likewise'),
        })
        .optional()
        .describe('Serve HTTPS with this certificate, on loopback too. Omitted: the node makes its own'),
    })
    .describe('The port for commands, the dashboard and JSON-RPC. See docs/users.md'),
  workers: z
    .strictObject({
      listen: Address.refine(
        ({ port }) => port > 0,
        'workers dial the same port after a restart: choose one above 0',
      ).describe('Where they connect. The port cannot be 0'),
      announce: z.array(Address).default([]).describe('A list of addresses that they should dial instead'),
    })
    .optional()
    .describe('Lets other machines and rented instances work for this site. See docs/workers.md'),
  labels: Labels.default({}).describe('Names and values that jobs can require'),
  datasets: z
    .record(DatasetName, PlainText.startsWith('/', 'expected the absolute path of a folder'))
    .default({})
    .describe('Names and folders of data that never travels. See docs/inputs.md'),
  defaults: z
    .strictObject({
      resources: Resources.default({}).describe("A job's `resources`, where it leaves them out. Omitted: 1 CPU"),
      placement: Placement.default({}).describe(
        'The same for `placement`. Jobs can only add to `excludeSites`, and a new entry also binds jobs that are waiting',
      ),
    })
    .prefault({})
    .describe('For jobs that are submitted here'),
  runners: Runners.default([{ kind: 'local' }]).describe(
    'What runs tasks: at most one local runner, and any number of batch runners. With `[]`, the site runs none. See docs/batch-systems.md',
  ),
  isolation: IsolationConfig.prefault({}).describe(
    'How the tasks of anyone but the owner are kept apart. A `kind` alone will do. See docs/isolation.md',
  ),
  guests: Guests.prefault({}).describe('What other sites may use. See docs/lending.md'),
  storage: z
    .strictObject({
      /** Bytes */
      quota: SizeBytes.optional().describe('The most that stored files may take'),
      /** Bytes */
      softwareCache: SizeBytes.prefault('50G').describe(
        'The most that unpacked software may take, with the packs that guests sent',
      ),
      retention: AgeSeconds.prefault('90d').describe('How long ended jobs are kept, if they have been fetched'),
      unfetchedRetention: AgeSeconds.optional().describe(
        'How long ended jobs are kept at most, fetched or not. Omitted: for ever',
      ),
    })
    .prefault({})
    .describe('What the site keeps. See docs/operations.md'),
  data: z
    .strictObject({
      urls: z
        .array(notation(parseUrlPrefix))
        .default([])
        .describe(
          'The prefixes from which the node downloads for users other than the owner. Their TES tasks read `s3://` with the AWS credentials of the node',
        ),
    })
    .prefault({})
    .describe('Inputs from the web and S3. See docs/remote-data.md'),
  tes: z
    .strictObject({
      paths: z
        .array(notation(parseTesPath))
        .default([])
        .describe(
          "The folders and address prefixes in which the node reads TES tasks' inputs and writes their outputs, with its own rights. Every user reaches all of them, and `{user}` in one stands for the user's name",
        ),
    })
    .prefault({})
    .describe('For workflow engines that speak GA4GH TES. See docs/tes.md'),
  notify: z
    .strictObject({
      command: z
        .union([PlainText.min(1).transform((text) => ['/bin/sh', '-c', text]), Words.min(1)], {
          error: 'expected shell text, or a list of words',
        })
        .describe('Shell text, or a list of words'),
    })
    .optional()
    .describe('Tells users that a job has ended. See docs/results.md'),
  scheduling: z
    .strictObject({
      lostAfter: DurationSeconds.prefault('10m').describe(
        'How long a host may be silent before this site takes its tasks as lost',
      ),
      rescheduleEvery: DurationSeconds.prefault('15s').describe('How often waiting tasks look for a better place'),
      bandwidth: notation(parseBandwidth)
        .prefault('100Mbit')
        .describe('The assumed speed of a link that has not been measured'),
    })
    .prefault({})
    .describe("The scheduler's timing. See docs/algorithms.md"),
  cloud: CloudConfig.optional().describe(
    'Lets jobs with a budget rent EC2 instances. It needs `workers`. See docs/cloud.md',
  ),
  logLevel: z.enum(['debug', 'info', 'warn', 'error']).default('info').describe('How much the node logs'),
})
export type SiteConfig = z.infer<typeof SiteConfig>
