/**
 * An instance's operating system: its user data, run as real processes in a folder of its own.
 * The script must keep to that folder, and finds only stand-ins for the commands that act on a whole machine.
 * All that is needed to power a machine off is in its folder, so another process can do it too.
 */
import { spawn } from 'node:child_process'
import { closeSync, existsSync, mkdirSync, openSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { gunzipSync } from 'node:zlib'
import { readJson } from '../../node/base/durable-file.ts'
import { siteFolder } from '../../node/base/site-folder.ts'
import { endProcess } from '../../node/execution/processes/end-process.ts'
import {
  identify,
  isAlive,
  listProcesses,
  type ProcessIdentity,
  signalProcess,
} from '../../node/execution/processes/process-table.ts'
import { endLocalWorker } from '../../node/runners/local/worker-process.ts'

const ABSENT_COMMANDS = ['dnf', 'halt', 'poweroff', 'reboot', 'systemctl', 'systemd-run', 'useradd', 'sudo']
const GZIP_MAGIC = 0x1f
/** The leader outlives the script, so that its process group's id cannot pass to a stranger. */
const INIT = 'bash "$0"; exec sleep 2147483647'

export interface Hardware {
  cpus: number
  memoryMiB: number
  metadataUrl: string
}

export class Machine {
  readonly dir: string
  readonly #leaderFile: string
  readonly #shutdownFile: string

  constructor(dir: string) {
    this.dir = dir
    this.#leaderFile = join(dir, 'leader.json')
    this.#shutdownFile = join(dir, 'shutdown-called')
  }

  /** Throws, having run nothing, if the script could act on this machine itself. */
  boot(userData: Buffer, { cpus, memoryMiB, metadataUrl }: Hardware): void {
    const script = (userData[0] === GZIP_MAGIC ? gunzipSync(userData) : userData).toString()
    checkConfined(script)
    const bin = this.#installCommands()
    const file = join(this.dir, 'user-data')
    writeFileSync(file, script, { mode: 0o600 })

    const env = {
      PATH: `${bin}:/usr/bin:/bin`,
      HOME: this.dir,
      AWS_EC2_METADATA_DISABLED: 'true',
      PEERBATCH_BOOT_ROOT: this.dir,
      PEERBATCH_BOOT_CPUS: String(cpus),
      PEERBATCH_BOOT_MEMORY: String(memoryMiB),
      PEERBATCH_BOOT_METADATA_URL: metadataUrl,
    }
    const log = openSync(join(this.dir, 'console.log'), 'a')
    const init = spawn('/bin/sh', ['-c', INIT, file], {
      cwd: this.dir,
      env,
      detached: true,
      stdio: ['ignore', log, log],
    })
    closeSync(log)
    init.on('error', () => {}).unref()
    const leader = init.pid === undefined ? undefined : identify(init.pid)
    if (!leader) throw new Error('/bin/sh did not start')
    writeFileSync(this.#leaderFile, JSON.stringify(leader))
  }

  hasCalledShutdown(): boolean {
    return existsSync(this.#shutdownFile)
  }

  /** Suspends its processes, so that it can no longer power itself off. */
  freeze(): void {
    const leader = this.#leader()
    if (leader && isAlive(leader)) process.kill(-leader.pid, 'SIGSTOP')
  }

  /** Resolves once every process of the machine is gone. None gets the time to say goodbye to its node. */
  async powerOff(): Promise<void> {
    const leader = this.#leader()
    if (!leader) return
    if (isAlive(leader)) {
      // Frozen, the group cannot start a process between the listing and the kill.
      this.freeze()
      const all = listProcesses()
      const members = all.filter((entry) => entry.leader === leader.pid)
      // The process that runs tasks has a session of its own, and may be too young to have claimed its folder.
      const children = all.filter((entry) => members.some(({ pid }) => pid === entry.parent))
      for (const member of members) signalProcess(member, 'SIGKILL')
      await Promise.all([...members, ...children].map(endProcess))
    }
    await endLocalWorker(siteFolder(join(this.dir, 'var/lib/peerbatch/worker')))
  }

  #leader(): ProcessIdentity | undefined {
    return readJson<ProcessIdentity>(this.#leaderFile)
  }

  #installCommands(): string {
    const bin = join(this.dir, 'bin')
    mkdirSync(bin, { recursive: true })
    const install = (name: string, body: string): void =>
      writeFileSync(join(bin, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 })
    // biome-ignore lint/suspicious/noTemplateCurlyInString: the shell expands it
    install('shutdown', ': > "${0%/*}/../shutdown-called"')
    for (const name of ABSENT_COMMANDS) install(name, `echo "a stand-in instance has no ${name}" >&2; exit 1`)
    symlinkSync(process.execPath, join(bin, 'node'))
    return bin
  }
}

/** This catches a script that was not written to run here. It is no sandbox against one that means harm. */
function checkConfined(script: string): void {
  if (!script.includes('PEERBATCH_BOOT_ROOT')) throw new Error('the user data does not keep to PEERBATCH_BOOT_ROOT')
  const bypass = /bin\/(shutdown|poweroff|halt|reboot|systemctl)\b|sysrq-trigger/.exec(script)
  if (bypass) throw new Error(`the user data names ${bypass[0]}, which would pass by the stand-in shutdown`)
}
