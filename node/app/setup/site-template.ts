/** The site.yaml that `init` writes: what was chosen, and every other key as a comment that can be switched on. */
import { stringify } from 'yaml'
import { CONFIG_VERSION } from '../../../protocols/site-config.ts'

export interface SiteChoices {
  name: string
  listen: string
  rpc: string
  lend?: 'all' | number
  isolation?: string
  cpus?: number
  /** Left out, tasks run on this machine. */
  batch?: { kind: string; partition?: string }
  scheduling?: { lostAfter?: string; rescheduleEvery?: string }
  /** Where remote workers connect, as HOST:PORT. */
  workers?: string
  cloud?: Record<string, string | number>
}

const CLOUD_EXAMPLE = {
  region: 'us-east-1',
  monthlyBudgetUsd: 100,
  maxInstances: 10,
  spot: false,
  burstAfter: '10m',
  idleTime: '2m',
}

function scalar(value: string | number): string {
  return stringify(value).trimEnd()
}

/** The chosen value, or else an example as a comment. */
function setting(key: string, value: string | number | undefined, example: string): string {
  return value === undefined ? `# ${key}: ${example}` : `${key}: ${scalar(value)}`
}

/** The chosen settings under `key`, or else an example as a comment. */
function section(key: string, chosen: object | undefined, example: object): string {
  const text = stringify({ [key]: chosen ?? example }).trimEnd()
  return chosen ? text : text.replace(/^/gm, '# ')
}

function localRunner(cpus: number | undefined): string {
  return `# What runs tasks. CPUs, memory and GPUs that are left out are measured.
runners:
  - kind: local
    ${setting('cpus', cpus, '8')}
    # memory: 32G
    # gpus: 2
    # gpuType: a100`
}

function batchRunner({ kind, partition }: NonNullable<SiteChoices['batch']>): string {
  return `# What runs tasks. See docs/batch-systems.md.
runners:
  - kind: ${kind}${kind === 'htcondor' ? '' : `\n    ${setting('partition', partition, 'main')}`}
    # account: physics
    # folder: /scratch/peerbatch # compute hosts must share it; by default it lies in this folder
    # setup: . /etc/profile.d/modules.sh && module load python
    # maxQueued: 100`
}

export function siteTemplate(choices: SiteChoices): string {
  const { name, listen, rpc, lend, isolation, cpus, batch, scheduling, workers, cloud } = choices
  return `# A peerbatch site. The node reads this file when it starts; docs/reference/config.md describes every key.
version: ${CONFIG_VERSION}

# The site's certificate holds this name, so it cannot change.
name: ${scalar(name)}

# Where other sites connect. With "none" this site only dials out.
listen: ${scalar(listen)}
# What they should dial instead, behind NAT or a forwarded port.
# announce: [lab.example.org:4710]

# Where commands and JSON-RPC clients connect. Off loopback it is HTTPS: see docs/users.md.
rpc:
  listen: ${scalar(rpc)}
  # hosts: [lab.example.org]

${batch ? batchRunner(batch) : localRunner(cpus)}

# What jobs can ask for with --require.
# labels: { python: "3.12" }

# Folders that jobs can ask for with --dataset. All who may run work here can read them. See docs/inputs.md.
# datasets: { genomes: /data/genomes }

# Who may run work here: all, none, or a list of site names.
guests:
  sites: ${lend === undefined ? 'none' : 'all'}
  ${setting('maxCpus', lend === 'all' ? undefined : lend, '4')}
  # maxGpus: 1
  # modules: [free, matlab]
  # maxTime: 12h
  # maxWait: 1h

# How the tasks of guests and other users are kept apart: bubblewrap, account (for a node that is root), or none,
# under which they can read and change all that the node can, this folder included. See docs/isolation.md.
${setting('isolation', isolation, 'bubblewrap')}

# For jobs submitted here that leave these out.
# defaults:
#   resources: { cpus: 1, memory: 2G, time: 1h }
#   placement: { sites: any }

# The most that stored files may take, and how long ended jobs are kept.
# storage:
#   quota: 100G
#   retention: 90d
#   softwareCache: 50G

# Where the node may download inputs from, for users other than you. See docs/remote-data.md.
# Under an s3:// prefix, every user's TES tasks read with this node's AWS credentials.
# data:
#   urls: [https://example.org/data/]

# The folders and address prefixes that TES tasks may read and write. See docs/tes.md.
# tes:
#   paths: [/data/workflows]

# What is run when a job that has --notify ends. See docs/results.md.
# notify:
#   command: [/usr/local/bin/tell-user]

# How long a host may be silent before its tasks run elsewhere, and how often waiting tasks seek a better place.
${section('scheduling', scheduling, { lostAfter: '10m', rescheduleEvery: '15s' })}

# Where other machines connect to work for this site, by "peerbatch worker" or as rented instances. See docs/workers.md.
${section('workers', workers === undefined ? undefined : { listen: workers }, { listen: '0.0.0.0:4712' })}

# Renting EC2 instances for jobs that have a budget. It needs the workers section. See docs/cloud.md.
${section('cloud', cloud, CLOUD_EXAMPLE)}

# One of debug, info, warn and error.
# logLevel: info
`
}
