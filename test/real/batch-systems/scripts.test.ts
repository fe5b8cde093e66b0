/** The real sbatch and qsub say what a script should do. */
import { mkdtempSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { Job, sharedFederation } from '../../support/shared-testnet.ts'
import { useCluster } from './cluster.ts'

const federation = sharedFederation({ cpus: [4] })
const home = federation.site(1)

const SLURM = `#!/bin/bash
#SBATCH -J "a fit" --array=3-7:4   # two tasks
#SBATCH --ntasks 2 -c1 --mem-per-c=100
#SBATCH -e %x-%3a-%u-%%.err
#SBATCH --export=ALL,COLOUR=red
for name in JOB_NAME ARRAY_{JOB_ID,TASK_{ID,COUNT,MIN,MAX,STEP}} NTASKS CPUS_{PER_TASK,ON_NODE} MEM_PER_CPU NNODES; do
  echo "$name=$(printenv SLURM_$name)"
done
[ "$SLURM_SUBMIT_DIR" = "$PWD" ] && echo "$COLOUR $1" >&2
#SBATCH --array=1
echo end; echo end >&2
`
const GRID_ENGINE = `#$ -S /bin/bash -cwd
#$ -N fit -t 3-8:4   # two tasks
#$ -e $JOB_NAME-$TASK_ID.err
for name in JOB_NAME SGE_TASK_{ID,FIRST,LAST,STEPSIZE} NSLOTS NHOSTS; do echo "$name=$(printenv $name)"; done
[ "$SGE_O_WORKDIR" = "$PWD" ] && echo "$COLOUR $1" >&2
#$ -v COLOUR=red
echo end; echo end >&2
`

/** With JOB for the job's id. */
function logsIn(dir: string, id: string) {
  const masked = (text) => text.replace(new RegExp(`(slurm-|\\.o|JOB_ID=)${id}`), '$1JOB')
  const logs = readdirSync(dir).filter((name) => name !== 'job.sh')
  return Object.fromEntries(logs.map((name) => [masked(name), masked(readFileSync(join(dir, name), 'utf8'))]))
}

describe.each([
  ['slurm', 'sbatch --parsable', SLURM],
  ['gridengine', 'qsub -terse', GRID_ENGINE],
] as const)('%s', (kind, submit, script) => {
  const cluster = useCluster(kind)

  function folder() {
    const dir = mkdtempSync(join(cluster.shared, 'job-'))
    writeFileSync(join(dir, 'job.sh'), script)
    return dir
  }

  async function throughPeerbatch(runner: object) {
    await home.reconfigure({ runners: [runner] })
    const cwd = folder()
    const { stdout, stderr, code } = await federation.testnet.cli(0, ['submit', 'job.sh', 'x'], {
      cwd,
      env: { COLOUR: 'blue' },
    })
    expect(code, stderr).toBe(0)
    await new Job(home, stdout.trim()).ends()
    return logsIn(cwd, stdout.trim())
  }

  test(`an array script leaves the same logs as under ${submit}, on a workstation and on that cluster`, async () => {
    const dir = folder()
    const answer = await cluster.run('sh', '-c', `cd "$0" && COLOUR=blue ${submit} job.sh x`, dir)
    const expected = () => logsIn(dir, /^\d+/.exec(answer)?.[0] ?? '')
    const onWorkstation = await throughPeerbatch({ kind: 'local', cpus: 4 })
    await expect.poll(() => Object.values(expected()).filter((text) => text.endsWith('end\n'))).toHaveLength(4)
    expect(onWorkstation).toEqual(expected())
    expect(await throughPeerbatch(cluster.runner)).toEqual(expected())
  })
})
