/** As whom, where and in what sandbox a task's job is submitted: that depends on whose task it is. */
import { randomInt } from 'node:crypto'
import type { IsolationConfig } from '../../../protocols/isolation.ts'
import type { BatchRunnerConfig } from '../../../protocols/runners.ts'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import type { Launch } from '../../../protocols/worker.ts'
import { type Sandbox, SYSTEM_PATHS } from '../../isolation/bubblewrap.ts'
import { isOwners } from '../../isolation/terms.ts'
import { coversFor, withoutSecrets } from '../../isolation/visibility.ts'

/** The batch system says by CUDA_VISIBLE_DEVICES, and often by a cgroup, which of them are the task's. */
const GPU_FILES = Array.from({ length: 16 }, (_, device) => `/dev/nvidia${device}`)

export interface Terms {
  submitPrefix: string[]
  partition?: string
  account?: string
  /** The site's, and the user's. */
  options: string[]
  ownOptions: string[]
  yields?: boolean
  comment?: string
  setup?: string
  /** Whether jobs have their folders in the site's, which no other account may enter. */
  isFolderPrivate: boolean
  /** Its `uid` is used only if the job runs as root. */
  sandbox?: Omit<Sandbox, 'area'>
}

export interface SiteTerms {
  guests: SiteConfig['guests']
  isolation: IsolationConfig
  /** Covered up, where a sandbox could read them. */
  secrets: string[]
}

/** Throws if the task cannot be kept apart as the site demands. */
export function termsFor(launch: Launch, runner: BatchRunnerConfig, { guests, isolation, secrets }: SiteTerms): Terms {
  const { origin, batch, resources } = launch
  const { submitPrefix, account, options, setup } = runner
  const partition = 'partition' in runner ? runner.partition : undefined
  const ownOptions = batch?.system === runner.kind && !origin.isGuest ? batch.options : []
  const owners: Terms = {
    submitPrefix,
    partition,
    account,
    options,
    ownOptions,
    setup,
    isFolderPrivate: !runner.folder,
  }
  if (isOwners(origin)) return owners
  if (origin.account) return { ...owners, submitPrefix: ['sudo', '-n', '-u', origin.account, '--'] }

  const others = { ...owners, submitPrefix: guests.submitPrefix ?? submitPrefix }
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
  const unseen = [...secrets, ...(runner.folder ? [runner.folder] : [])]
  const paths = withoutSecrets(isolation.paths, unseen)
  const hidden = coversFor(unseen, [...SYSTEM_PATHS, ...paths])
  const gpuFiles = resources.gpus > 0 ? GPU_FILES : []
  return {
    ...others,
    sandbox: { network, paths, hidden, gpuFiles, diesWithParent: true, uid: randomInt(uids.first, uids.last + 1) },
  }
}

/** A guest's home chooses the user's name, so all but plain characters are written as in a URL. */
function escaped(name: string): string {
  return name.replace(/[^\w.@+-]+/g, (odd) => Buffer.from(odd).toString('hex').toUpperCase().replace(/../g, '%$&'))
}
