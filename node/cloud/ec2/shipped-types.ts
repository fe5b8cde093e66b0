/** Instance types that are known without asking. The prices are AWS's, for on-demand Linux, most from Karpenter's table. */

export const SHIPPED_REGION = 'us-east-1'
export const SHIPPED_DATE = '2026-01-19'

export type Arch = 'x64' | 'arm64'

export interface Hardware {
  name: string
  cpus: number
  /** As AWS advertises it. Tasks get less. */
  memoryMiB: number
  arch: Arch
  gpus: number
  /** As nvidia-smi names it. */
  gpuType?: string
}

const ROWS: [name: string, cpus: number, memoryGiB: number, arch: Arch, usdPerHour: number, gpuType?: string][] = [
  ['t3.micro', 2, 1, 'x64', 0.0104],
  ['t3.medium', 2, 4, 'x64', 0.0416],
  ['t4g.medium', 2, 4, 'arm64', 0.0336],
  ['c6a.large', 2, 4, 'x64', 0.0765],
  ['c6i.large', 2, 4, 'x64', 0.085],
  ['c7i-flex.large', 2, 4, 'x64', 0.08479],
  ['c7i.large', 2, 4, 'x64', 0.08925],
  ['c7i.xlarge', 4, 8, 'x64', 0.1785],
  ['c7i.2xlarge', 8, 16, 'x64', 0.357],
  ['c7i.4xlarge', 16, 32, 'x64', 0.714],
  ['c7i.8xlarge', 32, 64, 'x64', 1.428],
  ['c7g.large', 2, 4, 'arm64', 0.0725],
  ['c8g.xlarge', 4, 8, 'arm64', 0.15952],
  ['m6a.large', 2, 8, 'x64', 0.0864],
  ['m7i-flex.large', 2, 8, 'x64', 0.09576],
  ['m7i.large', 2, 8, 'x64', 0.1008],
  ['m7i.xlarge', 4, 16, 'x64', 0.2016],
  ['m7i.2xlarge', 8, 32, 'x64', 0.4032],
  ['m7i.4xlarge', 16, 64, 'x64', 0.8064],
  ['m7g.large', 2, 8, 'arm64', 0.0816],
  ['r7i.large', 2, 16, 'x64', 0.1323],
  ['r7i.2xlarge', 8, 64, 'x64', 0.5292],
  ['g4dn.xlarge', 4, 16, 'x64', 0.526, 'Tesla T4'],
  ['g6.xlarge', 4, 16, 'x64', 0.8048, 'NVIDIA L4'],
]

export const SHIPPED_TYPES: (Hardware & { usdPerHour: number })[] = ROWS.map(
  ([name, cpus, memoryGiB, arch, usdPerHour, gpuType]) => ({
    name,
    cpus,
    memoryMiB: memoryGiB * 1024,
    arch,
    gpus: gpuType ? 1 : 0,
    gpuType,
    usdPerHour,
  }),
)

/** In place of `DEFAULT_TYPES` on AWS's Free plan. */
export const FREE_PLAN_DEFAULTS = ['c7i-flex.large', 'm7i-flex.large']
/** All that such an account may launch. */
export const FREE_PLAN_TYPES = [...FREE_PLAN_DEFAULTS, 't3.micro', 't3.small', 't4g.micro', 't4g.small']

/** No Arm, on which a job's x86 programs would fail; no GPUs, which need drivers; no T types, which are throttled. */
export const DEFAULT_TYPES = [
  'c6a.large',
  'c6i.large',
  'c7i.xlarge',
  'c7i.2xlarge',
  'c7i.4xlarge',
  'c7i.8xlarge',
  'm6a.large',
  'm7i.xlarge',
  'm7i.4xlarge',
  'r7i.large',
  'r7i.2xlarge',
]
