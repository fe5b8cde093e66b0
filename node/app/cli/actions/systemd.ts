/** `peerbatch systemd`: the package's unit, with the account and paths of the one who asks. */
import { readFileSync, statSync } from 'node:fs'
import { userInfo } from 'node:os'
import { isAbsolute } from 'node:path'
import { packagePath } from '../../../base/package-path.ts'
import { siteFolder } from '../../../base/site-folder.ts'
import { readRunnableConfig } from '../../../documents/site-file.ts'
import { note, print, printJson } from '../output.ts'

/** The node needs these to find its batch system and its cloud credentials. None is a secret. */
const VARIABLES = [
  ...['SLURM_CONF', 'SGE_ROOT', 'SGE_CELL', 'SGE_QMASTER_PORT', 'CONDOR_CONFIG'],
  ...['AWS_PROFILE', 'AWS_CONFIG_FILE', 'AWS_SHARED_CREDENTIALS_FILE'],
]

export function run(options: { dir: string; user?: boolean; json?: boolean }): void {
  const folder = siteFolder(options.dir)
  const { name } = readRunnableConfig(folder)
  const program = packagePath('bin/peerbatch.js')
  const words = [program, 'start', '--dir', folder.root].map((word) => word.replaceAll('$', () => '$$'))
  const settings: Record<string, string[]> = {
    Description: [`peerbatch node of ${name}`],
    User: options.user ? [] : [ownerOf(folder.root)],
    Environment: environment().map(quote),
    ExecStart: [[process.execPath, ...words].map(quote).join(' ')],
    // A user's service manager has neither of the system's targets.
    ...(options.user && { Wants: [], After: [], WantedBy: ['default.target'] }),
  }
  const unit = readFileSync(packagePath('systemd/peerbatch.service'), 'utf8')
    .replace(/^#.*\n/, '')
    .replace(/^(\w+)=.*\n/gm, (line, key) => settings[key]?.map((value) => `${key}=${value}\n`).join('') ?? line)

  if (options.json) return printJson({ unit })
  print(unit.trimEnd())
  const start = options.user
    ? 'loginctl enable-linger && systemctl --user enable --now peerbatch'
    : 'sudo systemctl enable --now peerbatch'
  note(`Once this is in place as peerbatch.service, start it with: ${start}`)
}

/** Root may ask for another account's site. */
function ownerOf(dir: string): string {
  const { uid } = statSync(dir)
  return uid === process.getuid?.() ? userInfo().username : String(uid)
}

function environment(): string[] {
  const { env } = process
  const path = [...new Set(env.PATH?.split(':').filter(isAbsolute))].join(':')
  return Object.entries({ PATH: path, ...Object.fromEntries(VARIABLES.map((name) => [name, env[name]])) })
    .filter(([, value]) => value)
    .map(([name, value]) => `${name}=${value}`)
}

/** A unit's quoted strings take C's escapes, of which JSON's are a part. */
function quote(word: string): string {
  return /^[\w./:=@-]+$/.test(word) ? word : JSON.stringify(word).replaceAll('%', '%%')
}
