/** What differential.test.ts runs. */
import { expect } from 'vitest'

export interface Scheduler {
  /** Resolves to the job's id. */
  submit(...args: string[]): Promise<string>
  cancel(id: string): Promise<unknown>
  ended(id: string): Promise<unknown>
}

export interface Case {
  name: string
  scripts: Record<string, string>
  /** Resolves to the ids of its jobs. `appears` waits for a file. */
  run(scheduler: Scheduler, appears: (file: string) => Promise<unknown>): Promise<string[]>
  /** What the files hold under the real scheduler, so that a case cannot pass by doing nothing. */
  shows: RegExp
}

const alone = async ({ submit }: Scheduler) => [await submit('job.sh', 'x')]
const show = (names: string) => `for name in ${names}; do echo "$name=$(printenv $name || echo unset)"; done`

/** Task 1 of the first array ends only once task 2 of the second has run, which a wait for the whole array would prevent. */
const first = (
  index: string,
) => `[ $${index} = 2 ] || until [ -e order ] && grep -q 'second 2' order; do sleep 0.1; done
echo "first $${index}" >> order`
const second = (index: string) => `echo "second $${index}" >> order`

export const SLURM_CASES: Case[] = [
  {
    name: 'the variables and logs of an array',
    scripts: {
      'job.sh': `#!/bin/bash
#SBATCH -J "a fit" --array=3-7:4   # two tasks
#SBATCH --ntasks 2 -c1 --mem-per-c=100
#SBATCH -e %x-%3a-%u-%%.err
#SBATCH --export=ALL,COLOUR=red
${show('ENVIRONMENT SLURM_{JOB_{NAME,UID},SUBMIT_DIR,ARRAY_{JOB_ID,TASK_{ID,COUNT,MIN,MAX,STEP}},NTASKS,TASKS_PER_NODE,CPUS_{PER_TASK,ON_NODE},MEM_PER_{CPU,NODE},NNODES}')}
echo "$COLOUR $1 $((SLURM_JOB_ID % 1000 * 0))" >&2
#SBATCH --array=1
`,
    },
    run: alone,
    shows: /SLURM_ARRAY_JOB_ID=<job 0>/,
  },
  {
    name: 'resources, from the script and from the command line',
    scripts: {
      'job.sh': `#!/bin/bash
#SBATCH -c 1 -t 1-0 --mem=200 -o slurm-%10j.log
#SBATCH --mail-type=BEGIN --mail-user=someone
#SBATCH --mail-type=END
${show('SLURM_{JOB_NAME,NTASKS,NTASKS_PER_NODE,CPUS_{PER_TASK,ON_NODE},MEM_PER_{CPU,NODE}} COLOUR A')}
[ -z "$SLURM_WORKING_CLUSTER" ] ||
  scontrol show job $SLURM_JOB_ID | grep -oE '(NumCPUs|NumNodes|MinMemoryNode|TimeLimit|MailType)=[^ ]*' > granted
`,
    },
    run: async ({ submit }) => [
      await submit('-c', '3', '--time=90', '-J', 'other', '--export=A=1', '--mail-type=FAIL', 'job.sh'),
    ],
    shows: /TimeLimit=01:30:00\n.*NumCPUs=3\n.*MailType=BEGIN,END,FAIL/s,
  },
  {
    name: 'the order of running',
    scripts: {
      'first.sh': `#!/bin/sh\n#SBATCH -a 1-2 -o /dev/null\n${first('SLURM_ARRAY_TASK_ID')}\n`,
      'second.sh': `#!/bin/sh\n#SBATCH -a 1-2 -o /dev/null\n${second('SLURM_ARRAY_TASK_ID')}\n`,
    },
    async run({ submit }) {
      const one = await submit('--parsable', 'first.sh')
      const two = await submit(`--dependency=aftercorr:${one}`, 'second.sh')
      return [one, two, await submit('-d', `afterok:${one}:${two}`, '--wrap', 'echo last >> order')]
    },
    shows: /first 2\nsecond 2\nfirst 1\nsecond 1\nlast/,
  },
  {
    name: 'the log of a cancelled script',
    scripts: { 'job.sh': '#!/bin/bash\necho started; touch ready; exec sleep 600\n' },
    async run(scheduler, appears) {
      const ids = await alone(scheduler)
      await appears('ready')
      await scheduler.cancel(ids[0] as string)
      return ids
    },
    shows: /started\nslurmstepd: .* CANCELLED AT/,
  },
]

export const GRID_ENGINE_CASES: Case[] = [
  {
    name: 'the variables, resources and logs of an array',
    scripts: {
      'job.sh': `#$ -S /bin/bash -cwd
#$ -N fit -t 3-8:4   # two tasks
#$ -e $JOB_NAME-$TASK_ID.err -pe threads 2 -q main -l h_rt=0:10:0
${show('JOB_NAME REQNAME SGE_{TASK_{ID,FIRST,LAST,STEPSIZE},O_WORKDIR,CWD_PATH,STD{IN,OUT,ERR}_PATH} NSLOTS NHOSTS PE QUEUE RESTARTED')}
echo "$COLOUR $1 $((JOB_ID * 0)) $(cut -d ' ' -f 2 $PE_HOSTFILE)" >&2
#$ -v COLOUR=red
`,
    },
    run: alone,
    shows: /NSLOTS=2/,
  },
  {
    name: 'the order of running',
    scripts: {
      'first.sh': `#$ -S /bin/sh -cwd -N First -t 1-2 -j y\n${first('SGE_TASK_ID')}\n`,
      'second.sh': `#$ -S /bin/sh -cwd -N Second -t 1-2 -hold_jid_ad First -o /dev/null -j y\n${second('SGE_TASK_ID')}\n`,
      'last.sh': '#$ -S /bin/sh -cwd -hold_jid Sec*\necho last >> order\n',
    },
    run: async ({ submit }) => [await submit('first.sh'), await submit('second.sh'), await submit('last.sh')],
    shows: /first 2\nsecond 2\nfirst 1\nsecond 1\nlast/,
  },
]

/** No real scheduler can be asked about these here. The logs are as the manuals and public logs have them. */
export const WRITTEN_CASES = [
  {
    kind: 'Torque',
    script:
      '#PBS -N fit -t 4 -l nodes=1:ppn=2 -j oe\necho $PBS_JOBID $PBS_JOBNAME $PBS_ARRAYID $PBS_NP $(wc -l < $PBS_NODEFILE)',
    logs: { 'fit.oID-4': 'ID[4].peerbatch fit-4 4 2 2\n' },
  },
  {
    kind: 'PBS Pro',
    script:
      '#PBS -J 3-3 -l select=1:ncpus=2 -e e.^array_index^\ncd $PBS_O_WORKDIR; echo $NCPUS $(wc -l < $PBS_NODEFILE) *.sh',
    logs: { 'a.sh.oID.3': '2 1 a.sh\n', 'e.3': '' },
  },
  {
    kind: 'overlong PBS',
    script: '#PBS -l walltime=1 -j eo\ntrap "" TERM; sleep 600',
    logs: { 'a.sh.eID': '=>> PBS: job killed: walltime 1 exceeded limit 1\n' },
  },
  {
    kind: 'LSF',
    script:
      '#BSUB -J "fit[7]" -n 2 -o %J.%I.log\necho $LSB_JOBID $LSB_JOBNAME $LSB_JOBINDEX $LSB_DJOB_NUMPROC $(echo $LSB_HOSTS | wc -w)',
    logs: { 'ID.7.log': 'ID fit[7] 7 2 2\n' },
  },
  {
    kind: 'greedy Slurm',
    script: '#SBATCH --mem=20 -o log\n{ head -c 300M /dev/zero | tail | sleep 600; } 2> /dev/null',
    logs: { log: expect.stringMatching(/^slurmstepd: error: Detected 1 oom-kill event\(s\) in StepId=ID.batch/m) },
  },
]
