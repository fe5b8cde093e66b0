/**
 * Gives a sandbox the device files of its task's GPUs, and of no others. That is shell text, as only the machine that
 * runs the task can tell: a GPU's number for CUDA need not be that of its file, and files are made at their first use.
 */
import { existsSync } from 'node:fs'
import { quote } from '../../base/shell-words.ts'

/** `devices` are as CUDA_VISIBLE_DEVICES names them. Without them, that variable is read where the sandbox starts. */
export interface Gpus {
  count: number
  devices?: string[]
}

const CONTROL = '/dev/nvidiactl'
/** CUDA would do this itself, but an isolated task gains nothing from a set-user-id program. */
const LOAD_UVM = '[ -e /dev/nvidia-uvm ] || nvidia-modprobe -u -c=0 > /dev/null 2>&1 < /dev/null'

/** What goes before a command that has GPUs and no sandbox. */
export const LOAD_DRIVER = ['/bin/sh', '-c', `${LOAD_UVM}; exec "$@"`, 'peerbatch']

/** What CUDA_VISIBLE_DEVICES calls a machine's first `count` GPUs. */
export const numberedDevices = (count: number): string[] => Array.from({ length: count }, (_, number) => String(number))

/** What a sandbox on this machine calls these devices. CUDA numbers the GPUs that it can open, so they count from 0. */
export function devicesInSandbox(devices: string[]): string[] {
  return devices.length > 0 && existsSync(CONTROL) ? numberedDevices(devices.length) : devices
}

/** Puts bubblewrap's options before the shell's arguments, or exits with the cause. `root` is the task's, in the sandbox. */
export function bindGpus({ count, devices }: Gpus, root = ''): string {
  return `refuse() { echo "$1" >&2; exit 1; }
given=${devices ? quote(devices.join(',')) : '$CUDA_VISIBLE_DEVICES'}
listed=$(nvidia-smi --query-gpu=index,uuid,name --format=csv,noheader 2> /dev/null < /dev/null) || listed=
if [ -e ${CONTROL} ]; then
  ${LOAD_UVM}
  [ -e /dev/nvidia-uvm ] || refuse 'CUDA needs /dev/nvidia-uvm: have root run "nvidia-modprobe -u -c=0" at each boot'
  if [ -z "$given" ]; then
    [ "$(echo "$listed" | grep -c ,)" = ${count} ] ||
      refuse "the batch system did not say which GPUs are the task's: export CUDA_VISIBLE_DEVICES in the runner's setup"
    given=${numberedDevices(count).join(',')}
  fi
  for device in $(echo "$given" | tr , ' '); do
    case $device in
      *[!0-9]*) index=$(echo "$listed" | awk -F ', ' -v id="$device" 'index($2, id) == 1 { print $1; exit }') ;;
      *) index=$device ;;
    esac
    [ -n "$index" ] || refuse "a sandbox takes only whole GPUs that nvidia-smi lists, and $device is none"
    minor=$(nvidia-smi -q -i "$index" 2> /dev/null < /dev/null | sed -n 's/^ *Minor Number *: *\\([0-9][0-9]*\\)$/\\1/p')
    set -- --dev-bind "/dev/nvidia\${minor:-$index}" "${root}/dev/nvidia\${minor:-$index}" "$@"
  done
  for file in ${CONTROL} /dev/nvidia-uvm /dev/nvidia-uvm-tools; do set -- --dev-bind-try $file ${root}$file "$@"; done
  export CUDA_VISIBLE_DEVICES=${numberedDevices(count).join(',')}
fi`
}

/** Where a task with an image finds the driver's libraries and nvidia-smi. They must match the kernel's, so no image has them. */
export const DRIVER_FOLDER = '/peerbatch-gpu'

/** As `bindGpus`, for the driver. */
export function bindDriver(root: string): string {
  return `for file in $(command -v nvidia-smi) $(PATH=$PATH:/sbin ldconfig -p | awk '/^\\t(libcuda|libnvidia-|libnvcuvid|libnvoptix)[^ ]* \\(libc6,/ && !/^\\tlibcudart/ { print $NF }'); do
  set -- --ro-bind-try "$file" "${root}${DRIVER_FOLDER}/\${file##*/}" "$@"
done`
}
