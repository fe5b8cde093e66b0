/** The variables, file patterns and messages of PBS Pro and Torque. A script gets the variables of both. */
import { quote } from '../../base/shell-words.ts'
import {
  expand,
  HOST,
  HOST_FILE,
  listRanks,
  orInFolder,
  quoteAll,
  type Scheduler,
  type Task,
  type Variables,
} from './scheduler.ts'

const SERVER = 'peerbatch'
const SYMBOLS =
  /(^~(?=\/|$)|\^array_index\^|\$\{(?:HOME|USER|PBS_(?:JOBID|JOBNAME|ARRAYID|ARRAY_INDEX))\}|\$(?:HOME|USER|PBS_(?:JOBID|JOBNAME|ARRAYID|ARRAY_INDEX))\b)/

export const PBS: Scheduler = {
  identity: (task) => ({
    PBS_O_WORKDIR: '"$PWD"',
    PBS_O_INITDIR: '"$PWD"',
    PBS_JOBDIR: '"$HOME"',
    PBS_O_HOME: '"$HOME"',
    PBS_O_LOGNAME: '"$USER"',
    PBS_O_PATH: '"$PATH"',
    PBS_O_HOST: HOST,
    ...quoteAll({
      ...namesOf(task),
      PBS_ARRAY_ID: task.indexes && `${task.job}[].${SERVER}`,
      PBS_ENVIRONMENT: 'PBS_BATCH',
      ENVIRONMENT: 'BATCH',
      PBS_SERVER: SERVER,
    }),
  }),
  allocation: (task) => ({
    PBS_NODEFILE: HOST_FILE,
    ...quoteAll({
      NCPUS: task.resources.cpus,
      PBS_NCPUS: task.resources.cpus * task.resources.nodes,
      PBS_NGPUS: task.resources.gpus * task.resources.nodes,
      PBS_NUM_NODES: task.resources.nodes,
      PBS_NUM_PPN: ranksPerHost(task),
      PBS_NP: ranksPerHost(task) * task.resources.nodes,
      PBS_WALLTIME: task.timeSeconds,
      PBS_QUEUE: SERVER,
      PBS_O_QUEUE: SERVER,
      PBS_NODENUM: 0,
      PBS_VNODENUM: 0,
      PBS_TASKNUM: 1,
    }),
  }),
  listHosts: (task) => listRanks(task, ranksPerHost(task)),
  locate(pattern, task, stream) {
    const { system, job, index, name, stderr } = task
    if (pattern === '&2' && stream === 'o') return PBS.locate(stderr ?? '.', task, 'e')
    const names = namesOf(task)
    const values: Variables = {
      '~': '"$HOME"',
      HOME: '"$HOME"',
      USER: '"$USER"',
      ...quoteAll({ ...names, array_index: index }),
    }
    const words = expand(pattern, SYMBOLS, (symbol) => values[symbol.replace(/[${}^]/g, '')] ?? "''")
    const ofTask = index === undefined ? '' : `${system === 'torque' ? '-' : '.'}${index}`
    const usual = `${name}.${stream}${job}${ofTask}`
    if (system === 'torque') return `pb_file=${words}\n${orInFolder(usual, stream === 'i' ? '' : ofTask)}`
    return `pb_file=${words}\n${orInFolder(pattern === '.' ? usual : `${names.PBS_JOBID}.${stream === 'e' ? 'ER' : 'OU'}`)}`
  },
  // PBS tells what the job had used, which was just over its limit.
  killNotices: ({ timeSeconds, resources: { memoryMiB } }) => ({
    time: quote(
      `=>> PBS: job killed: walltime ${timeSeconds ? `${timeSeconds} exceeded limit ${timeSeconds}` : 'exceeded limit'}`,
    ),
    memory: quote(
      `=>> PBS: job killed: mem ${memoryMiB ? `${memoryMiB * 1024}kb exceeded limit ${memoryMiB * 1024}kb` : 'exceeded limit'}`,
    ),
  }),
}

function namesOf({ system, job, index, name }: Task): Record<string, string | undefined> {
  return {
    PBS_JOBID: `${job}${index === undefined ? '' : `[${index}]`}.${SERVER}`,
    PBS_JOBNAME: system === 'torque' && index !== undefined ? `${name}-${index}` : name,
    PBS_ARRAYID: index,
    PBS_ARRAY_INDEX: index,
  }
}

/** Torque counts a rank for each CPU. PBS Pro counts `mpiprocs`, which is one unless it is given. */
function ranksPerHost({ system, allocation, resources }: Task): number {
  const given = Number.parseInt(allocation?.PBS_NUM_PPN ?? '', 10)
  return given > 0 ? given : system === 'torque' ? resources.cpus : 1
}
