/** Stand-ins for a scheduler's own commands, which could not reach their controller from a sandbox. Each is a script of sh. */
import { SRUN_SWITCHES } from '../../../protocols/scheduler-commands.ts'

/** It runs one task. Steps that are started side by side wait for their CPUs, as under Slurm. */
export const SRUN = `
tasks=\${SLURM_NTASKS:-\${SLURM_NTASKS_PER_NODE:-1}} cpus=\${SLURM_CPUS_PER_TASK:-1} input= output= error= folder= exports= label= waits= overlaps=
take() {
  case $1 in
    n | ntasks | ntasks-per-node | tasks-per-node) tasks=$2 waits=yes ;;
    N | nodes) [ "\${2%%-*}" = 1 ] || pb_refuse "srun asks for $2 machines, and this job has one" ;;
    c | cpus-per-task) cpus=$2 ;;
    i | input) input=$2 ;;
    o | output) output=$2 ;;
    e | error) error=$2 ;;
    D | chdir) folder=$2 ;;
    export) exports=$2 ;;
    l | label) label=yes ;;
    exact | exclusive) waits=yes ;;
    overlap | O | overcommit) overlaps=yes ;;
    multi-prog | container* | het-group | *prolog | *epilog) pb_refuse "srun --$1 needs Slurm itself" ;;
  esac
}
while [ $# -gt 0 ]; do
  word=$1
  case $word in
    --) shift; break ;;
    --*=*) name=\${word%%=*}; take "\${name#--}" "\${word#*=}" ;;
    ${SRUN_SWITCHES.names.map((name) => `--${name}`).join(' | ')}) take "\${word#--}" ;;
    --*) take "\${word#--}" "$2"; shift ;;
    -?*)
      rest=\${word#-}
      while [ -n "$rest" ]; do
        letter=\${rest%"\${rest#?}"} rest=\${rest#?}
        case $letter in
          [${SRUN_SWITCHES.letters}0-9]) take "$letter" ;;
          *) [ -n "$rest" ] || { rest=$2; shift; }; take "$letter" "$rest"; rest= ;;
        esac
      done ;;
    *) break ;;
  esac
  shift
done
[ $# -gt 0 ] || { echo 'srun: fatal: No command given to execute.' >&2; exit 1; }
[ "$tasks" = 1 ] || pb_refuse "srun would start $tasks tasks, and without Slurm it starts only one"

step=0
[ ! -s "$pb_folder/steps/last" ] || step=$(cat "$pb_folder/steps/last")
until (set -C; true > "$pb_folder/steps/$step") 2> /dev/null; do
  [ -e "$pb_folder/steps/$step" ] || pb_refuse "srun cannot write to $pb_folder/steps"
  step=$((step + 1))
done
echo "$step" > "$pb_folder/steps/last"

file_named() {
  file= rest=$1
  while case $rest in *%?*) true ;; *) false ;; esac; do
    file=$file\${rest%%\\%*} rest=\${rest#*%}
    width=\${rest%%[!0-9]*}
    rest=\${rest#"$width"}
    case $rest in
      A*) value=\${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID} ;;
      a*) value=\${SLURM_ARRAY_TASK_ID:-4294967294} ;;
      J*) value=$SLURM_JOB_ID.$step ;;
      j*) value=$SLURM_JOB_ID ;;
      N*) value=$SLURMD_NODENAME width= ;;
      n* | t*) value=0 ;;
      s*) value=$step ;;
      u*) value=$USER width= ;;
      x*) value=$SLURM_JOB_NAME width= ;;
      %*) value=% width= ;;
      *) value=%\${rest%"\${rest#?}"} width= ;;
    esac
    while [ \${#value} -lt "\${width:-0}" ]; do value=0$value; done
    file=$file$value rest=\${rest#?}
  done
  file=$file$rest
  [ "$file" != none ] || file=/dev/null
}
case $input in '' | all | 0) ;; *) file_named "$input"; exec < "$file" ;; esac
[ -z "$output" ] || { file_named "$output"; exec > "$file" 2>&1; }
[ -z "$error" ] || [ "$error" = "$output" ] || { file_named "$error"; exec 2> "$file"; }
[ -z "$folder" ] || cd "$folder" || exit 1
IFS=,; set -f
for assignment in $exports; do case $assignment in *=*) export "$assignment" ;; esac; done
unset IFS

# A slot is a link that names the process which holds it. A step that has ended leaves its slot to the next.
take_slot() {
  slot=$((\${SLURM_CPUS_ON_NODE:-1} / cpus))
  [ "$slot" -gt 0 ] || return 0
  while [ "$slot" -gt 0 ]; do
    ln -s $$ "$pb_folder/slots/$slot" 2> /dev/null && return 0
    holder=$(readlink "$pb_folder/slots/$slot")
    if ! kill -0 "$holder" 2> /dev/null && ln -s $$ "$pb_folder/slots/after-$holder" 2> /dev/null; then
      ln -sfn $$ "$pb_folder/slots/$slot"
      return 0
    fi
    slot=$((slot - 1))
  done
  return 1
}
if [ -n "$waits" ] && [ -z "$overlaps$SLURM_STEPID" ]; then until take_slot; do sleep 1; done; fi

# With SLURM_STEP_ID, a program of Open MPI 4 would ask Slurm for its rank, and fail.
export SLURM_STEPID=$step SLURM_NTASKS=1 SLURM_NPROCS=1 SLURM_STEP_NUM_TASKS=1 SLURM_STEP_NUM_NODES=1
export SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NODEID=0 SLURM_GTIDS=0 SLURM_STEP_NODELIST="$SLURM_JOB_NODELIST"
[ "$cpus" = "\${SLURM_CPUS_PER_TASK:-1}" ] || export SLURM_CPUS_PER_TASK="$cpus"
case $1 in
  */conda | */mamba | */micromamba) shift; set -- conda "$@" ;;
  */*) ;;
  *) if ! command -v -- "$1" > /dev/null && [ -f "$1" ]; then program=./$1; shift; set -- "$program" "$@"; fi ;;
esac
[ -n "$label" ] || exec "$@"
{ { "$@"; echo $? > "$pb_folder/steps/$step"; } 2>&1 >&3 3>&- | sed 's/^/0: /' >&2; } 3>&1 | sed 's/^/0: /'
exit "$(cat "$pb_folder/steps/$step")"
`

export const SCONTROL = `
case "$1 $2" in
  'show hostname' | 'show hostnames') echo "\${3:-$SLURM_JOB_NODELIST}" ;;
  show\\ *) echo "scontrol: this job runs under peerbatch, so Slurm has nothing to show" >&2 ;;
  *) pb_refuse "scontrol $1 needs Slurm itself" ;;
esac
`

/** For a command by which a script only reports on its job. */
export const REPORT = `echo "\${0##*/}: this job runs under peerbatch, so its scheduler has nothing to show" >&2\n`

/** For one that would change the scheduler's queue. A host's own would otherwise be found. */
export const REFUSAL = `pb_refuse "\${0##*/} needs the batch system at home"\n`
