/** Finds out how this machine can isolate tasks, by running one as a guest's would be run. */
import { randomBytes } from 'node:crypto'
import { mkdirSync, mkdtempSync } from 'node:fs'
import { homedir } from 'node:os'
import { join, resolve } from 'node:path'
import { AttemptId } from '../../../protocols/ids.ts'
import type { IsolationConfig, IsolationKind, IsolationTerms } from '../../../protocols/isolation.ts'
import type { Launch } from '../../../protocols/worker.ts'
import { errorMessage } from '../../base/errors.ts'
import { type SiteFolder, siteFolder } from '../../base/site-folder.ts'
import { withAdvice } from '../isolation/sandbox-failures.ts'
import { logPipeOpener } from '../processes/log-pipes.ts'
import { forkProcess } from '../processes/start-process.ts'
import { removeTree } from '../task-files/remove-tree.ts'
import { LaunchedAttempt } from '../worker/launched-attempt.ts'
import { Spool } from '../worker/spool.ts'

const PROBE_SECONDS = 60
const CREDENTIAL_VARIABLES = ['AWS_SHARED_CREDENTIALS_FILE', 'AWS_WEB_IDENTITY_TOKEN_FILE']
const SYSTEM_SECRETS = ['/etc/ssl/private', '/etc/munge', '/etc/krb5.keytab']
/** Its arguments: something in the site's folder, that folder, and files that hold keys. */
const PROBE = `fail() { echo "$1" >&2; exit 1; }
[ "$(id -u)" != 0 ] || fail 'the task ran as root'
[ ! -e "$1" ] || fail "others can look into $2: chmod 700 it"
shift 2
for file; do
  if [ -f "$file" ] && [ -s "$file" ] && [ -r "$file" ]; then fail "others can read $file: chmod 600 it"; fi
done
if { while read -r _ _ _ _ _ uid _; do [ "$uid" != 0 ] || echo; done < /proc/keys; } 2> /dev/null | grep -q ''; then
  fail "others can reach the kernel keyring of this login: install the package keyutils"
fi
touch written`

export interface Isolation {
  terms: IsolationTerms
  /** Why there is no `terms.kind`. */
  trouble?: string
}

/** The folder must exist. Tasks must be unable to see it, and the `secrets`, whose paths start from it. */
export async function probeIsolation(
  config: IsolationConfig,
  folder: SiteFolder,
  secrets: string[] = [],
): Promise<Isolation> {
  const credentials = CREDENTIAL_VARIABLES.flatMap((name) => process.env[name] || [])
  const homes = ['.aws', '.ssh'].map((name) => join(homedir(), name))
  const settings = process.env.AWS_CONFIG_FILE || []
  const hidden = [folder.root, secrets, credentials, settings, homes, SYSTEM_SECRETS].flat()
  const keys = [...secrets, ...credentials, join(homedir(), '.aws/credentials')].map((path) =>
    resolve(folder.root, path),
  )
  const terms = { ...config, hidden: hidden.map((path) => resolve(folder.root, path)) }
  if (config.kind === 'none') return { terms }
  const kinds: IsolationKind[] = config.network === false ? ['bubblewrap'] : ['bubblewrap', 'account']
  const troubles: string[] = []
  for (const kind of config.kind ? [config.kind] : kinds) {
    const trouble = await tryOut({ ...terms, kind }, folder, keys).catch(errorMessage)
    if (trouble === undefined) return { terms: { ...terms, kind } }
    troubles.push(`${kind}: ${trouble}`)
  }
  return { terms: { ...terms, kind: undefined }, trouble: troubles.join('; ') }
}

/** Resolves to what went wrong. */
async function tryOut(terms: IsolationTerms, folder: SiteFolder, keys: string[]): Promise<string | undefined> {
  if (process.platform !== 'linux') return 'it needs Linux'
  const site = siteFolder(mkdtempSync(join(folder.root, 'probe-')))
  try {
    mkdirSync(site.work)
    const launch: Launch = {
      attempt: AttemptId.parse(randomBytes(8).toString('hex')),
      command: ['/bin/sh', '-c', PROBE, 'probe', site.root, folder.root, ...keys],
      env: {},
      inputs: [],
      timeSeconds: PROBE_SECONDS,
      gpuDevices: [],
      resources: { cpus: 1, memoryMiB: 0, gpus: 0, diskMiB: 0, nodes: 1 },
      origin: { site: '', user: '', isGuest: true },
      isolation: terms,
    }
    const openLogPipe = logPipeOpener(join(site.root, 'pipes'))
    const context = { site, openLogPipe, spool: new Spool(), startProcess: forkProcess }
    const attempt = new LaunchedAttempt(launch, context, () => {})
    const { result, reason = '' } = await attempt.outcome
    if (result === 'succeeded') return undefined
    const said = attempt.logs.stderr.firstWords() || reason
    return withAdvice(said.replace(/.* exec: (?=bwrap)/, '').replaceAll('\n', ' '))
  } finally {
    await removeTree(site.root)
  }
}
