/** Slurm's variables, file patterns and messages. */
import { quote } from '../../base/shell-words.ts'
import { expand, HOST, quoteAll, type Scheduler, submitDirOf, type Task, type Variables } from './scheduler.ts'

/** What Slurm writes for %a outside an array. */
const NO_INDEX = '4294967294'

export const SLURM: Scheduler = {
  jobVariable: 'SLURM_JOB_ID',
  identity: (task) => ({
    SLURM_SUBMIT_DIR: submitDirOf(task),
    ...quoteAll({
      SLURM_JOB_NAME: task.name,
      SLURM_RESTART_COUNT: task.restarts || undefined,
      SLURM_ARRAY_JOB_ID: task.indexes && task.job,
      SLURM_ARRAY_TASK_ID: task.index,
      SLURM_ARRAY_TASK_COUNT: task.indexes?.count,
      SLURM_ARRAY_TASK_MIN: task.indexes?.first,
      SLURM_ARRAY_TASK_MAX: task.indexes?.last,
      SLURM_ARRAY_TASK_STEP: task.indexes?.step,
    }),
  }),
  allocation: (task) => ({
    HOSTNAME: HOST,
    SLURM_JOB_NODELIST: HOST,
    SLURM_NODELIST: HOST,
    SLURMD_NODENAME: HOST,
    SLURM_SUBMIT_HOST: HOST,
    SLURM_JOB_USER: '"$USER"',
    SLURM_JOB_UID: '"$(id -u 2> /dev/null)"',
    SLURM_JOB_GID: '"$(id -g 2> /dev/null)"',
    SLURM_TASK_PID: '$$',
    ...(task.resources.gpus > 0 && { SLURM_JOB_GPUS: '"$CUDA_VISIBLE_DEVICES"' }),
    ...quoteAll({
      ENVIRONMENT: 'BATCH',
      SLURM_CLUSTER_NAME: 'peerbatch',
      SLURM_JOB_PARTITION: 'peerbatch',
      SLURM_JOB_ID: jobIdOf(task),
      SLURM_JOBID: jobIdOf(task),
      SLURM_JOB_NUM_NODES: task.resources.nodes,
      SLURM_NNODES: task.resources.nodes,
      SLURM_CPUS_ON_NODE: task.resources.cpus,
      SLURM_JOB_CPUS_PER_NODE: task.resources.cpus,
      SLURM_MEM_PER_NODE: memoryPerNode(task),
      SLURM_GPUS_ON_NODE: task.resources.gpus || undefined,
      SLURM_NODEID: 0,
      SLURM_PROCID: 0,
      SLURM_LOCALID: 0,
      SLURM_GTIDS: 0,
    }),
  }),
  locate(pattern, task) {
    if (pattern.includes('\\')) return `pb_file=${quote(pattern.replaceAll('\\', ''))}`
    const words = expand(pattern, /(%%|%\d*[AabJjNnstux])/, (symbol) => {
      const padded = (number: string): string => quote(number.padStart(Math.min(Number(symbol.slice(1, -1)), 10), '0'))
      const values: Variables = {
        '%': '%',
        A: padded(task.job),
        a: padded(task.index ?? NO_INDEX),
        b: padded((task.index ?? NO_INDEX).slice(-1)),
        J: padded(jobIdOf(task)),
        j: padded(jobIdOf(task)),
        N: HOST,
        n: padded('0'),
        s: 'batch',
        t: padded('0'),
        u: '"$USER"',
        x: quote(task.name),
      }
      return values[symbol.slice(-1)]
    })
    return `pb_file=${words}`
  },
  killNotices() {
    const cancelled =
      'slurmstepd: error: *** JOB $SLURM_JOB_ID ON $SLURMD_NODENAME CANCELLED AT $(date +%Y-%m-%dT%H:%M:%S)'
    return {
      time: `"${cancelled} DUE TO TIME LIMIT ***"`,
      cancel: `"${cancelled} ***"`,
      memory:
        '"slurmstepd: error: Detected 1 oom-kill event(s) in StepId=$SLURM_JOB_ID.batch. ' +
        'Some of your processes may have been killed by the cgroup out-of-memory handler."',
    }
  },
}

/** Under Slurm every task of an array has an id of its own, and scripts name their scratch files by it. */
function jobIdOf({ job, index, taskNumber }: Task): string {
  return taskNumber?.toString() ?? (index === undefined ? job : `${job}_${index}`)
}

/** Slurm tells the memory only in the way that it was asked for. A retry may since have given another amount. */
function memoryPerNode({ allocation = {}, resources: { memoryMiB, cpus, gpus } }: Task): number | undefined {
  const told = Number(allocation.SLURM_MEM_PER_CPU) * cpus || Number(allocation.SLURM_MEM_PER_GPU) * gpus
  return memoryMiB === 0 || memoryMiB === told ? undefined : memoryMiB
}
