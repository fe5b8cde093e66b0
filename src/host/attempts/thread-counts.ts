/** Numerical libraries start a thread for each of the machine's CPUs, unless a variable tells them what the task has. */
import type { BatchScript } from '../../../protocols/batch-script.ts'

const THREAD_VARIABLES = [
  'OMP_NUM_THREADS',
  'OPENBLAS_NUM_THREADS',
  'MKL_NUM_THREADS',
  'BLIS_NUM_THREADS',
  'VECLIB_MAXIMUM_THREADS',
  'NUMEXPR_NUM_THREADS',
  'NUMBA_NUM_THREADS',
  'RAYON_NUM_THREADS',
  'POLARS_MAX_THREADS',
  'GOMAXPROCS',
]

/**
 * What a task gets unless its own variables say otherwise. The ranks of a batch script share its CPUs. And several
 * libraries follow OMP_NUM_THREADS where their own variable is not set, so a user who lowers that one lowers them all.
 */
export function threadCounts(cpus: number, own: Record<string, string>, script?: BatchScript): Record<string, string> {
  const {
    SLURM_CPUS_PER_TASK: perRank,
    SLURM_NTASKS: ranks,
    SLURM_NTASKS_PER_NODE: ranksHere,
    NCPUS: perPbsRank,
    PBS_NUM_PPN: pbsRanks,
  } = script?.allocation ?? {}
  const share = Number(perRank ?? perPbsRank) || Math.floor(cpus / (Number(ranksHere ?? ranks ?? pbsRanks) || 1))
  const wish = Number.parseInt(own.OMP_NUM_THREADS ?? '', 10) || cpus
  const count = String(Math.max(1, Math.min(cpus, share, wish)))
  return Object.fromEntries(THREAD_VARIABLES.map((name) => [name, count]))
}
