/** sbatch's options, and what becomes of each. */

/** Each is `name`, `name=` if it needs a value or `name?` if it may have one, and then its letter. */
const TRANSLATED = `
  array=a chdir=D clusters=M cpus-per-gpu= cpus-per-task=c dependency=d error=e export= gpus=G gpus-per-node= gpus-per-socket=
  gpus-per-task= gres= input=i job-name=J mem= mem-per-cpu= mem-per-gpu= mincpus= no-requeue nodes=N ntasks=n
  ntasks-per-gpu= ntasks-per-node= open-mode= output=o requeue? time=t tmp=`
/** They ask for what submit does anyway. */
const IMPLIED = 'ignore-pbs parsable quiet/Q verbose/v'
const KEPT = `
  account=A acctg-freq= batch= bb= bbf= cluster-constraint= comment= consolidate-segments constraint=C contiguous
  core-spec=S cores-per-socket= cpu-freq= delay-boot= distribution=m exclude=x exclusive? extra= extra-node-info=B
  get-user-env? gpu-bind= gpu-freq= gres-flags= hint= kill-on-invalid-dep= licenses=L mail-type= mail-user= mcs-label=
  mem-bind= network= nice? no-kill?k nodefile=F nodelist=w ntasks-per-core= ntasks-per-socket= oom-kill-step?
  overcommit/O oversubscribe/s partition=p power= prefer= priority= profile= propagate? qos=q reboot reservation=
  resources= resv-ports? segment= signal= sockets-per-node= spread-job spread-segments stepmgr switches= thread-spec=
  threads-per-core= time-min= tres-bind= use-min-nodes wait-all-nodes= wckey=`
const REFUSED: Record<string, string> = {
  'begin=b': 'a job cannot be put off until a time: submit it then, as with at(1)',
  'container= container-id=': 'no container would be started: start it in the script',
  'deadline=': "Slurm's deadline removes a late job and peerbatch's does not: if that will do, use `submit --deadline`",
  'export-file=': 'name the variables with --export, or with `submit --env`',
  'gid= uid=': "a job runs under its user's account: remove the line",
  'help/h usage version/V': 'with it sbatch submits nothing: remove the line',
  'hold/H': 'a job cannot be held: submit it when it may start, or use --dependency',
  'test-only': 'use `submit --dry-run` or `peerbatch plan`',
  'tres-per-task=': 'use --cpus-per-task and --gpus-per-task',
  'wait/W': 'use `submit --wait`',
  'wrap=': 'put the command in the script',
}

export interface Option {
  name: string
  letter: string | undefined
  takes: 'value' | 'optional value' | 'nothing'
  isKept?: boolean
  refusal?: string
}

export const OPTIONS: Option[] = [
  ...declare(`${TRANSLATED} ${IMPLIED}`, {}),
  ...declare(KEPT, { isKept: true }),
  ...Object.entries(REFUSED).flatMap(([names, refusal]) => declare(names, { refusal })),
]

function declare(list: string, treatment: Pick<Option, 'isKept' | 'refusal'>): Option[] {
  return [...list.matchAll(/([a-z-]+)([=?/]?)(\w?)/g)].map(([, name = '', mark, letter]) => ({
    name,
    letter: letter || undefined,
    takes: mark === '=' ? 'value' : mark === '?' ? 'optional value' : 'nothing',
    ...treatment,
  }))
}
