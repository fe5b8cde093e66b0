/** As whom, where and in what sandbox a task's job is submitted: that depends on whose task it is. */
import { randomInt } from 'node:crypto'
import type { IsolationConfig } from '../../../protocols/isolation.ts'
import type { BatchRunnerConfig } from '../../../protocols/runners.ts'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import type { Launch } from '../../../protocols/worker.ts'
import type { Sandbox } from '../../execution/isolation/bubblewrap.ts'
import { privateFiles } from '../../execution/isolation/private-files.ts'
import { isOwnersTask } from '../../execution/isolation/rules.ts'
import { sightOf } from '../../execution/isolation/visibility.ts'
import type { DiskLimit } from './disk-guard.ts'

export interface JobSettings {
  submitPrefix: string[]
  partition?: string
  account?: string
  /** The site's, and the user's. */
  options: string[]
  ownOptions: string[]
  yields?: boolean
  comment?: string
  setup?: string
  /** How many CPUs the task is held to, unless that is left to the batch system. */
  boundCpus?: number
  disk?: DiskLimit
  /** Whether jobs have their folders in the site's, which no other account may enter. */
  isFolderPrivate: boolean
  /** Its `uid` is used only if the job runs as root. */
  sandbox?: Omit<Sandbox, 'area' | 'starter'>
}

export interface SiteSettings {
  guests: SiteConfig['guests']
  isolation: IsolationConfig
  /** Covered up, where a sandbox could read them. */
  secrets: string[]
}

/** Throws if the task cannot be kept apart as the site demands. */
export async function jobSettings(launch: Launch, runner: BatchRunnerConfig, site: SiteSettings): Promise<JobSettings> {
  const { guests, isolation, secrets } = site
  const { origin, batch, resources } = launch
  const { submitPrefix, account, options, setup } = runner
  const partition = 'partition' in runner ? runner.partition : undefined
  const ownOptions = batch?.system === runner.kind && !origin.isGuest ? batch.options : []
  const owners: JobSettings = {
    submitPrefix,
    partition,
    account,
    options,
    ownOptions,
    setup,
    isFolderPrivate: !runner.folder,
  }
  if (isOwnersTask(origin)) return owners
  const disk = diskLimitOf(launch, isolation)
  if (origin.account) return { ...owners, disk, submitPrefix: ['sudo', '-n', '-u', origin.account, '--'] }

  // With options of its own, a job may have been given other CPUs than the task names.
  const boundCpus = ownOptions.length === 0 ? resources.cpus : undefined
  const others = { ...owners, boundCpus, disk, submitPrefix: guests.submitPrefix ?? submitPrefix }
  if (origin.isGuest)
    Object.assign(others, {
      partition: guests.partition ?? partition,
      account: guests.account ?? account,
      yields: true,
      comment: `peerbatch: guest ${escaped(origin.site)}/${escaped(origin.user)}`,
    })
  if (isolation.kind === 'none') return others
  if (ownOptions.length > 0 || launch.workdir) throw new Error('a workdir and batch options need a Unix account')
  if (isolation.kind === 'account') {
    if (guests.submitPrefix?.length) return others
    throw new Error('`isolation: account` on a batch runner needs guests.submitPrefix in site.yaml')
  }
  const { network = false, uids } = isolation
  const unseen = [...secrets, ...(runner.folder ? [runner.folder] : []), ...(await privateFiles(isolation.paths))]
  const gpus = resources.gpus > 0 ? { count: resources.gpus } : undefined
  const uid = randomInt(uids.first, uids.last + 1)
  return { ...others, sandbox: { network, ...sightOf(isolation.paths, unseen), gpus, diesWithParent: true, uid } }
}

/** A task that runs in place writes to its user's own folders, which are not measured. */
function diskLimitOf(
  { resources, inputs, workdir }: Launch,
  { diskPerCpu = 0 }: IsolationConfig,
): DiskLimit | undefined {
  const bytes = (resources.diskMiB || Math.ceil(diskPerCpu * resources.cpus)) * 2 ** 20
  if (bytes === 0 || workdir) return undefined
  return { bytes, inputBytes: inputs.reduce((sum, input) => sum + input.sizeBytes, 0) }
}

/** A guest's home chooses the user's name, so all but plain characters are written as in a URL. */
function escaped(name: string): string {
  return name.replace(/[^\w.@+-]+/g, (odd) => Buffer.from(odd).toString('hex').toUpperCase().replace(/../g, '%$&'))
}
