/** Grid Engine's variables, file patterns and messages. */
import { quote } from '../../base/shell-words.ts'
import {
  expand,
  HOST,
  HOST_FILE,
  hostsOf,
  orInFolder,
  quoteAll,
  type Scheduler,
  submitDirOf,
  type Variables,
} from './scheduler.ts'

export const GRID_ENGINE: Scheduler = {
  jobVariable: 'SGE_JOB_SPOOL_DIR',
  identity: (task) => ({
    SGE_O_WORKDIR: submitDirOf(task),
    SGE_CWD_PATH: '"$PWD"',
    SGE_STDIN_PATH: '"$(pb_absolute "$pb_in")"',
    SGE_STDOUT_PATH: '"$(pb_absolute "$pb_out")"',
    SGE_STDERR_PATH: '"$(pb_absolute "$pb_err")"',
    ...quoteAll({
      JOB_NAME: task.name,
      REQUEST: task.name,
      REQNAME: task.name,
      RESTARTED: Math.min(task.restarts, 1),
      SGE_TASK_ID: task.index ?? 'undefined',
      SGE_TASK_FIRST: task.indexes?.first ?? 'undefined',
      SGE_TASK_LAST: task.indexes?.last ?? 'undefined',
      SGE_TASK_STEPSIZE: task.indexes?.step ?? 'undefined',
    }),
  }),
  allocation: ({ job, resources, allocation }) => ({
    HOSTNAME: HOST,
    SGE_O_HOST: HOST,
    SGE_O_HOME: '"$HOME"',
    SGE_O_LOGNAME: '"$USER"',
    SGE_O_PATH: '"$PATH"',
    TMP: '"$TMPDIR"',
    ...(allocation?.PE && { PE_HOSTFILE: HOST_FILE }),
    ...quoteAll({
      JOB_ID: job,
      NSLOTS: resources.cpus * resources.nodes,
      NHOSTS: resources.nodes,
      NQUEUES: 1,
      QUEUE: 'peerbatch',
      ENVIRONMENT: 'BATCH',
    }),
  }),
  listHosts(task) {
    if (!task.allocation?.PE) return ':'
    const line = `echo "$pb_name ${task.resources.cpus} $QUEUE@$pb_name UNDEFINED"`
    return `for pb_name in ${hostsOf(task)}; do ${line}; done > ${HOST_FILE}`
  },
  locate(pattern, { job, index, name }, stream) {
    const values: Variables = {
      '~': '"$HOME"',
      $HOME: '"$HOME"',
      $USER: '"$USER"',
      $HOSTNAME: HOST,
      ...quoteAll({ $JOB_ID: job, $JOB_NAME: name, $TASK_ID: index ?? 0 }),
    }
    const words = expand(pattern, /(^~(?=\/|$)|\$(?:HOME|USER|HOSTNAME|JOB_ID|JOB_NAME|TASK_ID))/, (key) => values[key])
    return `pb_file=${words}\n${orInFolder(`${name}.${stream}${job}${index === undefined ? '' : `.${index}`}`)}`
  },
  // Grid Engine writes these only in its daemon's log, which users of peerbatch have no counterpart of.
  killNotices: ({ job, index = '1' }) => ({
    time: quote(`job ${job}.${index} exceeded hard wallclock time - initiate terminate method`),
    memory: quote(`job ${job}.${index} exceeds job hard limit "h_vmem" - sending SIGKILL`),
  }),
}
