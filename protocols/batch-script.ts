/** What a batch script expects of its scheduler while it runs. Every runner provides it, at any site. */
import { z } from 'zod'
import { LIMITS } from './limits.ts'
import { PlainText } from './notation.ts'
import { StandIns } from './stand-ins.ts'

const Text = PlainText.max(LIMITS.argumentLength)
const Path = PlainText.min(1).max(LIMITS.pathLength)
const Index = z.int().nonnegative()
const Name = z.string().regex(/^[A-Za-z_]\w*$/, 'a name is letters, digits and underscores')

export const SCRIPT_SIGNALS = ['HUP', 'INT', 'QUIT', 'USR1', 'USR2', 'ALRM', 'TERM', 'CONT', 'XCPU'] as const

export const SCHEDULER_NAMES = { slurm: 'Slurm', gridengine: 'Grid Engine', pbspro: 'PBS', torque: 'PBS', lsf: 'LSF' }

export const BatchScript = z.object({
  /** Whose variables are set, and whose notation the patterns below are in. */
  system: z.enum(['slurm', 'gridengine', 'pbspro', 'torque', 'lsf']),
  name: PlainText.min(1).max(LIMITS.nameLength),
  args: z.array(Text).max(LIMITS.commandArguments).optional(),
  /** Runs the script, whatever its first line says. */
  shell: Path.optional(),
  /** Absent: the task's own folder. */
  submitDir: Path.optional(),
  indexes: z.object({ first: Index, last: Index, step: Index, count: Index }).optional(),
  /** The id of this one task of an array, under Slurm. Its host sets it. */
  taskNumber: Index.optional(),
  stdin: Path.optional(),
  /** Under PBS, `&2` is the file of `stderr`. */
  stdout: Path,
  /** Absent: it joins `stdout`. */
  stderr: Path.optional(),
  append: z.boolean().optional(),
  /** As `#SBATCH --signal=B:NAME@SECONDS`: the script alone gets this signal, so long before its time limit. */
  signal: z.object({ name: z.enum(SCRIPT_SIGNALS), seconds: z.int().min(0).max(65_535) }).optional(),
  /** Such as SLURM_NTASKS. Inside a job of the real scheduler, its own values stand. */
  allocation: z.record(Name, Text).optional(),
  /** The bodies of exported Bash functions, such as `module`. */
  functions: z.record(Name, Text).optional(),
  /** Only of a script that travels with its folder. */
  standIns: StandIns.optional(),
})
export type BatchScript = z.infer<typeof BatchScript>

/** The resources by which Grid Engine's sites ask for the memory of a slot. */
export const GRID_ENGINE_MEMORY =
  /^(h_vmem|s_vmem|h_rss|s_rss|h_data|mem_free|mf|virtual_free|vf|m_mem_free|mem|mem_per_core|memory|rmem|tmem)$/

export const GRID_ENGINE_GPUS = /^(gpu|gpus|ngpus|num_gpus|gpu_card)$/
