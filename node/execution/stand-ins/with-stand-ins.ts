/**
 * Starts a batch script that travels with stand-ins for what it calls at home: module, conda, srun and the like.
 * The task writes them itself, as its first step, so that every runner has them. Nothing here does any I/O.
 */
import { basename } from 'node:path'
import { QUEUE_COMMANDS, REPORTING_COMMANDS } from '../../../protocols/scheduler-commands.ts'
import type { StandIns } from '../../../protocols/stand-ins.ts'
import type { Launch } from '../../../protocols/worker.ts'
import { quote } from '../../base/shell-words.ts'
import type { LoadedModules } from '../modules/loading.ts'
import { answersFor } from './answers.ts'
import { REFUSAL, REPORT, SCONTROL, SRUN } from './scheduler-commands.ts'
import { ALIASES, COMMON, FUNCTIONS, SOURCE } from './shell-functions.ts'

/** In characters. Linux takes 128 KiB in one argument. */
const PIECE = /.{1,30000}/gsu

/**
 * Left alone, mpirun would see a scheduler's variables and ask that scheduler for its machines. These tell Open MPI 4
 * (OMPI_), Open MPI 5 (PRTE_), MPICH and Intel MPI that there is only this one. Other tasks share its CPUs.
 */
function mpiVariables(hosts: string): Record<string, string> {
  const schedulers = '^slurm,gridengine,pbs,tm,lsf'
  return {
    OMPI_MCA_ras: schedulers,
    OMPI_MCA_plm: schedulers,
    OMPI_MCA_ess: schedulers,
    // UCX looks for network devices, which a sandbox does not show, and complains on standard output.
    OMPI_MCA_pml: 'ob1',
    OMPI_MCA_osc: '^ucx',
    OMPI_MCA_plm_rsh_agent: 'false',
    OMPI_MCA_orte_default_hostfile: `${hosts}.openmpi`,
    OMPI_MCA_hwloc_base_binding_policy: 'none',
    PRTE_MCA_ras: schedulers,
    PRTE_MCA_plm: schedulers,
    PRTE_MCA_prte_default_hostfile: `${hosts}.openmpi`,
    PRTE_MCA_hwloc_default_binding_policy: 'none',
    HYDRA_RMK: 'user',
    HYDRA_LAUNCHER: 'fork',
    HYDRA_HOST_FILE: `${hosts}.hydra`,
    I_MPI_HYDRA_RMK: 'user',
    I_MPI_HYDRA_BOOTSTRAP: 'fork',
    I_MPI_HYDRA_HOST_FILE: `${hosts}.hydra`,
  }
}

/** `command` is the script's interpreter and file. `home` is a folder of the task's own, as the task sees it. */
export function withStandIns(launch: Launch, command: string[], home: string, modules?: LoadedModules): string[] {
  const standIns = launch.batchScript?.standIns
  if (!standIns) return command
  const folder = `${home}/.peerbatch`
  const pieces = Object.entries(filesFor(launch, standIns, modules?.sets ?? [])).flatMap(([name, text]) =>
    (text.match(PIECE) ?? []).flatMap((piece) => [name, piece]),
  )
  const active = (kind: string): string[] =>
    (standIns.environments ?? []).flatMap((each, at) => (each.isActive && each.kind === kind ? `${at}` : []))
  const variables = {
    ...mpiVariables(`${folder}/hosts`),
    PEERBATCH_STAND_INS: folder,
    PEERBATCH_MODULE_SET: '0',
    PEERBATCH_CONDA: active('conda')
      .map((number) => `${number} `)
      .join(''),
    PEERBATCH_VENV: active('venv')[0] ?? '',
    BASH_ENV: `${folder}/prelude`,
  }
  const exported = Object.entries(variables).filter(([name]) => !Object.hasOwn(launch.env, name))
  const links = (target: string, names: string[]): string =>
    `for name in ${names.join(' ')}; do ln -s ${target} $name; done`
  // A sandbox's /tmp is its $TMPDIR, in which a script would otherwise find the way to its own folder.
  const hasFolderInTmp = !launch.env.TMPDIR && Object.keys(launch.mounts ?? {}).some((path) => path.startsWith('/tmp/'))
  const setUp = `export ${exported.map(([name, value]) => `${name}=${quote(value)}`).join(' ')}
${hasFolderInTmp ? 'mkdir -p "$TMPDIR/.job" && export TMPDIR="$TMPDIR/.job"' : ''}
export PEERBATCH_SCRIPT_PID=$$ SLURM_TMPDIR="\${SLURM_TMPDIR:-$TMPDIR}" PATH="$PEERBATCH_STAND_INS/bin:$PATH"
(
  set -e
  rm -rf "$PEERBATCH_STAND_INS"
  mkdir -p "$PEERBATCH_STAND_INS"
  cd "$PEERBATCH_STAND_INS"
  mkdir bin steps slots
  while [ "$1" != -- ]; do printf %s "$2" >> "$1"; shift 2; done
  cd bin
  chmod +x *
  ${links('conda', ['mamba', 'micromamba'])}
  ${links('.report', REPORTING_COMMANDS)}
  ${links('.refusal', QUEUE_COMMANDS)}
  chmod +x .report .refusal
)
[ $? = 0 ] || exit 1
shift ${pieces.length + 1}
exec "$@"`
  return ['/bin/sh', '-c', setUp, 'peerbatch', ...pieces, '--', ...readingPrelude(command)]
}

function filesFor(launch: Launch, standIns: StandIns, sets: LoadedModules[]): Record<string, string> {
  const { system, allocation = {} } = launch.batchScript ?? {}
  const ranks =
    Number(allocation.SLURM_NTASKS ?? allocation.SLURM_NTASKS_PER_NODE) ||
    (system === 'slurm' ? 1 : launch.resources.cpus)
  const program = (text: string): string => `#!/bin/sh\n${COMMON}${text}`
  return {
    prelude: `${FUNCTIONS}${answersFor(standIns, sets)}${standIns.sourced?.length ? ALIASES : ''}pb_changed\n`,
    source: SOURCE,
    'hosts.openmpi': `localhost slots=${ranks}\n`,
    'hosts.hydra': `localhost:${ranks}\n`,
    'bin/srun': program(SRUN),
    'bin/scontrol': program(SCONTROL),
    'bin/conda': '#!/bin/sh\n. "$PEERBATCH_STAND_INS/prelude"\nconda "$@"\n',
    'bin/.report': program(REPORT),
    'bin/.refusal': program(REFUSAL),
  }
}

/** bash reads the file that BASH_ENV names, but under `-l` a host's profile would replace it. sh reads no such file. */
function readingPrelude(command: string[]): string[] {
  const [interpreter = '', ...rest] = command
  if (basename(interpreter) === 'bash') return [interpreter, '--noprofile', ...rest]
  const words = command.slice(0, -1).filter((word) => word !== '-' && word !== '--')
  if (!words.some((word) => /^(da)?sh$/.test(basename(word)))) return command
  return [...words, '-c', '. "$PEERBATCH_STAND_INS/prelude"; \\. "$0"', ...command.slice(-1)]
}
