/** LSF's variables, file patterns and messages. */
import { quote } from '../../base/shell-words.ts'
import {
  expand,
  HOST_FILE,
  hostsOf,
  listRanks,
  orInFolder,
  quoteAll,
  type Scheduler,
  submitDirOf,
} from './scheduler.ts'

export const LSF: Scheduler = {
  identity: (task) => ({
    LS_SUBCWD: submitDirOf(task),
    LS_EXECCWD: '"$PWD"',
    LSB_OUTPUTFILE: '"$pb_out"',
    LSB_ERRORFILE: '"$pb_err"',
    ...quoteAll({
      LSB_JOBID: task.job,
      LSB_BATCH_JID: task.index === undefined ? task.job : `${task.job}[${task.index}]`,
      LSB_JOBNAME: task.index === undefined ? task.name : `${task.name}[${task.index}]`,
      LSB_JOBINDEX: task.index ?? 0,
      LSB_JOBINDEX_END: task.indexes?.last,
      LSB_JOBINDEX_STEP: task.indexes?.step,
    }),
  }),
  allocation: ({ resources: { cpus, nodes } }) => ({
    LSB_DJOB_HOSTFILE: HOST_FILE,
    ...quoteAll({
      LSB_DJOB_NUMPROC: cpus * nodes,
      LSB_MAX_NUM_PROCESSORS: cpus * nodes,
      LSB_QUEUE: 'peerbatch',
      LSB_PROJECT_NAME: 'default',
    }),
  }),
  listHosts: (task) => `${listRanks(task, task.resources.cpus)}
export LSB_HOSTS="$(echo $(cat ${HOST_FILE}))" LSB_MCPU_HOSTS="$(printf '%s ${task.resources.cpus} ' ${hostsOf(task)})"`,
  locate(pattern, { job, index }, stream) {
    const values = { '~': '"$HOME"', ...quoteAll({ '%J': job, '%I': index ?? 0 }) }
    const words = expand(pattern, /(^~(?=\/|$)|%[JI])/, (symbol) => values[symbol as keyof typeof values])
    const usual = `${job}${index === undefined ? '' : `.${index}`}.${stream === 'e' ? 'err' : 'out'}`
    return `pb_file=${words}\n${orInFolder(usual)}`
  },
  killNotices: () => ({
    time: quote('TERM_RUNLIMIT: job killed after reaching LSF run time limit.'),
    memory: quote('TERM_MEMLIMIT: job killed after reaching LSF memory usage limit.'),
    cancel: quote('TERM_OWNER: job killed by owner.'),
  }),
  notifiesStdout: true,
}
