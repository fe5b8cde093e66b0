/** What the command line says of a job, once Commander has parsed it. */
import type { JobFlags } from '../../../documents/drafts/job-flags.ts'

export interface SpecFlags extends JobFlags {
  dryRun?: boolean
  /** A batch script travels unread, with only its inputs. */
  asIs?: boolean
  /** In sbatch's notation. */
  dependency?: string
  /** A command to run as a Slurm script. */
  wrap?: string
  sbatch?: SbatchOptions
}

export interface SbatchOptions {
  words: string[]
  /** What is wrong with them for any job but a Slurm script's. Absent if there are none. */
  complaint?: string
}

/** Submit's arguments before and after `--`. */
export interface Words {
  files: string[]
  command: string[]
}
