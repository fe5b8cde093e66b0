/** As whom, where and with what options a task's batch job is submitted. That depends on whose task it is. */

import type { IsolationConfig } from '../../../protocols/isolation.ts'
import type { BatchRunnerConfig } from '../../../protocols/runners.ts'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import type { Launch } from '../../../protocols/worker.ts'
import { canMount } from '../../execution/isolation/can-mount.ts'
import { privateFiles } from '../../execution/isolation/private-files.ts'
import { isOwnersTask } from '../../execution/isolation/rules.ts'
import { visiblePaths } from '../../execution/isolation/visibility.ts'
import { accountFor, type Host, hasSandbox } from '../../execution/launch-plan.ts'
import { withModuleFolders } from '../../execution/modules/module-folders.ts'
import { loadModulesOf } from '../../execution/modules/module-sets.ts'
import type { BatchJob } from './queue.ts'

export interface JobSettings {
  submitPrefix: string[]
  /** What the batch system is told, beside the task's resources. */
  job: Pick<BatchJob, 'partition' | 'account' | 'yields' | 'comment' | 'options'>
  /** Whether some of the job's options are its user's. */
  hasOwnOptions: boolean
  setup?: string
  /** Whether jobs have their folders in the site's, which no other account may enter. */
  isFolderPrivate: boolean
  canMount: boolean
  /** As much as the node can know of a compute host. */
  host: Pick<Host, 'account' | 'rules' | 'visible' | 'modules'>
}

export interface SiteSettings {
  guests: SiteConfig['guests']
  isolation: IsolationConfig
  /** Hidden, where a sandbox could read them. */
  secrets: string[]
}

/** Throws if the task cannot be isolated as the site demands. */
export async function jobSettings(launch: Launch, runner: BatchRunnerConfig, site: SiteSettings): Promise<JobSettings> {
  const { guests, isolation, secrets } = site
  const { origin, batch } = launch
  const ownOptions = batch?.system === runner.kind && !origin.isGuest ? batch.options : []
  const rules = { ...isolation, kind: isolation.kind ?? 'bubblewrap' }
  const account = accountFor(launch, rules, true)
  if ('uids' in account && (ownOptions.length > 0 || launch.workdir)) {
    throw new Error('a workdir and batch options need a Unix account')
  }
  if (account.kind === 'anonymous' && !guests.submitPrefix?.length) {
    throw new Error('`isolation: account` on a batch runner needs guests.submitPrefix in site.yaml')
  }
  const host: JobSettings['host'] = { account, rules }
  host.modules = await loadModulesOf(launch, runner.setup)
  if (hasSandbox(launch, account)) {
    const paths = await withModuleFolders(rules.paths, host.modules)
    const unseen = [...secrets, ...(runner.folder ? [runner.folder] : []), ...(await privateFiles(paths))]
    host.visible = visiblePaths(paths, unseen)
  }
  const partition = 'partition' in runner ? runner.partition : undefined
  const job = { partition, account: runner.account, options: [...runner.options, ...ownOptions] }
  const asGuest = origin.isGuest && {
    partition: guests.partition ?? partition,
    account: guests.account ?? runner.account,
    yields: true,
    comment: `peerbatch: guest ${escaped(origin.site)}/${escaped(origin.user)}`,
  }
  const sharedPrefix = isOwnersTask(origin) ? runner.submitPrefix : (guests.submitPrefix ?? runner.submitPrefix)
  return {
    submitPrefix: account.kind === 'user' ? ['sudo', '-n', '-u', account.name, '--'] : sharedPrefix,
    job: { ...job, ...asGuest },
    hasOwnOptions: ownOptions.length > 0,
    setup: runner.setup,
    isFolderPrivate: !runner.folder,
    canMount: hasSandbox(launch, account) || hostsCanMount(isolation),
    host,
  }
}

/** The node's machine stands for the compute hosts, unless the owner has said that they have bubblewrap. */
export function hostsCanMount({ kind }: IsolationConfig): boolean {
  return kind === 'bubblewrap' || canMount()
}

/** A guest's home chooses the user's name, so all but plain characters are written as in a URL. */
function escaped(name: string): string {
  return name.replace(/[^\w.@+-]+/g, (odd) => Buffer.from(odd).toString('hex').toUpperCase().replace(/../g, '%$&'))
}
