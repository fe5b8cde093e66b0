/**
 * `module`, `conda` and `source` for a script that travels. They change the script's own variables, so they are
 * functions. They must work in any POSIX shell, also under `set -eu`. answers.ts writes the functions that they ask.
 */

/** What the stand-ins that are programs use too. */
export const COMMON = `
pb_folder=$PEERBATCH_STAND_INS
pb_refuse() {
  echo "peerbatch: $*. Submit the script without --site, and it runs at home" >&2
  [ "\${BASHPID:-}" = "$PEERBATCH_SCRIPT_PID" ] || kill -s TERM "$PEERBATCH_SCRIPT_PID"
  exit 1
}
`

const VARIABLES = `
pb_remove() {
  eval "pb_list=:\\\${$1:-}:"
  case $pb_list in *":$2:"*) pb_list=\${pb_list%%":$2:"*}:\${pb_list#*":$2:"} ;; *) return 0 ;; esac
  pb_list=\${pb_list#:}
  if [ -n "\${pb_list%:}" ]; then export "$1=\${pb_list%:}"; else unset "$1"; fi
}
pb_prepend() { pb_remove "$1" "$2"; eval "export $1=\\"\\$2\\\${$1:+:\\$$1}\\""; }
pb_append() { pb_remove "$1" "$2"; eval "export $1=\\"\\\${$1:+\\$$1:}\\$2\\""; }
pb_set() { eval "[ -z \\"\\\${$1+set}\\" ] || export PEERBATCH_BEFORE_$1=\\"\\$$1\\""; export "$1=$2"; }
pb_reset() {
  unset "$1"
  eval "[ -z \\"\\\${PEERBATCH_BEFORE_$1+set}\\" ] || export $1=\\"\\$PEERBATCH_BEFORE_$1\\""
  unset "PEERBATCH_BEFORE_$1"
}
pb_changed() { pb_prepend PATH "$pb_folder/bin"; hash -r 2> /dev/null || true; }
pb_unforeseen() { pb_refuse "submit did not see that the script would run \\\`$*\\\` here, so the job lacks what that needs"; }
`

const MODULE = `
pb_module() {
  if pb_module_step "$*"; then pb_changed; return 0; fi
  shift
  while case \${1:-} in -*) true ;; *) false ;; esac; do shift; done
  case \${1:-list} in
    list | li) echo "Currently Loaded Modules: \${LOADEDMODULES:-none}" | tr : ' ' | sed 's/Modules /Modules:/' >&2 ;;
    av | avail | spider | show | display | whatis | help) echo "module $1: this job has only the modules that it loads" >&2 ;;
    load | add)
      shift
      for pb_name; do
        case :\${LOADEDMODULES:-}: in *":$pb_name:"* | *":$pb_name/"*) ;; *) pb_unforeseen module load "$@" ;; esac
      done ;;
    *) pb_unforeseen module "$@" ;;
  esac
}
module() { pb_module module "$@"; }
ml() { pb_module ml "$@"; }
`

/** PEERBATCH_CONDA holds the numbers of the conda environments that were activated, the latest first. */
const CONDA = `
pb_leave_venv() { [ -z "\${PEERBATCH_VENV:-}" ] || "pb_leave_$PEERBATCH_VENV"; export PEERBATCH_VENV=; pb_changed; }
pb_switch() {
  [ -z "$PEERBATCH_CONDA" ] || "pb_leave_\${PEERBATCH_CONDA%% *}"
  export PEERBATCH_CONDA="$1"
  [ -z "$PEERBATCH_CONDA" ] || "pb_enter_\${PEERBATCH_CONDA%% *}"
  pb_changed
}
pb_activate() {
  pb_name=\${1:-base}
  case $pb_name in /*) ;; */*) pb_name=$PWD/$pb_name ;; esac
  pb_find_environment "$pb_name" || pb_unforeseen conda activate "$@"
  if [ "$pb_kind" = conda ]; then pb_switch "$pb_number $PEERBATCH_CONDA"; return 0; fi
  pb_leave_venv
  "pb_enter_$pb_number"
  export PEERBATCH_VENV="$pb_number"
  pb_changed
}
deactivate() { pb_leave_venv; }
pb_run() (
  while [ $# -gt 0 ]; do
    case $1 in
      -n | --name | -p | --prefix) pb_activate "$2"; shift ;;
      --name=* | --prefix=*) pb_activate "\${1#*=}" ;;
      --cwd) cd "$2" || exit 1; shift ;;
      -r | --root-prefix) shift ;;
      -*) ;;
      *) break ;;
    esac
    shift
  done
  exec "$@"
)
conda() {
  case \${1:-} in
    activate)
      shift
      while case \${1:-} in -*) true ;; *) false ;; esac; do shift; done
      pb_activate "\${1:-base}" ;;
    deactivate) pb_switch "\${PEERBATCH_CONDA#* }" ;;
    run) shift; pb_run "$@" ;;
    shell.*) if pb_find_environment base; then echo 'conda activate base'; fi ;;
    shell | init | config) ;;
    *)
      case $* in
        'info --base') echo "$pb_conda_base" ;;
        info* | list* | 'env list'* | 'env export'* | --version | -V)
          echo "conda $1: this job has its environments without conda. Active: \${CONDA_PREFIX:-none}" >&2 ;;
        *) pb_unforeseen conda "$@" ;;
      esac ;;
  esac
}
mamba() { conda "$@"; }
micromamba() { conda "$@"; }
`

/** Without `set -e` the script would go on, and end well with files that are empty. Only bash calls this. */
const NOT_FOUND = `
command_not_found_handle() {
  if pb_is_at_home "$1"; then pb_refuse "$1 is installed at home, but not at the site \${PEERBATCH_SITE:-}"; fi
  echo "\${BASH_SOURCE[1]:-bash}: line \${BASH_LINENO[0]}: $1: command not found" >&2
  return 127
}
`

export const FUNCTIONS: string = COMMON + VARIABLES + MODULE + CONDA + NOT_FOUND

/**
 * `source` becomes an alias that reads SOURCE. In a function of bash, what the script's own file declares would be
 * local. Other shells give a file that they read no arguments, and have no `declare`.
 */
export const ALIASES = `
if [ -n "\${BASH_VERSION:-}" ]; then
  shopt -s expand_aliases
  alias pb_source='\\. "$pb_folder/source"'
else
  pb_source() { \\. "$pb_folder/source"; }
fi
alias source='pb_source "$#" \${1+"$@"}' .='pb_source "$#" \${1+"$@"}'
`

/** Its arguments are how many the script has, those, and then what was given to `source`. */
export const SOURCE = `
pb_count=$1
shift
pb_look_up() {
  shift "$pb_count"
  pb_file=$1
  case $1 in /*) pb_sourced "$*" ;; *) pb_sourced "$PWD/$*" ;; esac
}
if pb_look_up "$@"; then
  true
elif [ $# -gt $((pb_count + 1)) ]; then
  shift $((pb_count + 1))
  \\. "$pb_file" "$@"
else
  pb_list=
  while [ "$pb_count" -gt 0 ]; do pb_list="\\"\\\${$pb_count}\\" $pb_list" pb_count=$((pb_count - 1)); done
  eval "set -- $pb_list"
  \\. "$pb_file"
fi
`
