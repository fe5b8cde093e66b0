/** A real worker that runs guests under each kind of isolation. Needs root. */
import { randomInt } from 'node:crypto'
import { chmodSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { buildSync } from 'esbuild'
import { expect } from 'vitest'
import { listProcesses } from '../../node/execution/processes/process-table.ts'
import { IsolationConfig } from '../../protocols/isolation.ts'
import { PLAIN_LAUNCH, TestRunner } from '../node/runners/test-runner.ts'

export const GUEST = { site: 'elsewhere', user: 'owner', isGuest: true }
export const SECRET = 'a-secret-of-the-site'
export const MODES = [
  { name: 'bubblewrap, as root', kind: 'bubblewrap', isRoot: true },
  { name: 'bubblewrap, unprivileged', kind: 'bubblewrap', isRoot: false },
  { name: 'account', kind: 'account', isRoot: true },
]

/** The real worker, which gives up root first. It then has no cgroup either. */
function unprivilegedWorker(file) {
  const uid = randomInt(1_800_000_000, 1_870_000_000)
  const js = `import { createRequire } from 'node:module'; const require = createRequire(import.meta.url)
    require('node:child_process').execFileSync('chown', ['-R', '${uid}:${uid}', process.argv[2]])
    process.setgroups([]); process.setgid(${uid}); process.setuid(${uid})`
  const options = { bundle: true, platform: 'node', format: 'esm', external: ['koffi'], banner: { js } }
  buildSync({ ...options, entryPoints: ['node/execution/worker/main.ts'], outfile: file })
  return file
}

/** The site's folder and the cloud's credentials lie in a folder that tasks may read, as /opt might be. */
export async function startSite({ kind, isRoot, worker = undefined }, config = {}) {
  const site = new TestRunner('opt/site')
  const at = (path) => join(site.scratch, path)
  chmodSync(site.scratch, 0o755)
  for (const dir of ['opt', 'scratch']) mkdirSync(at(dir))
  mkdirSync(site.folder.root, { mode: 0o700 })
  for (const file of [site.folder.key, site.folder.token]) writeFileSync(file, SECRET)
  writeFileSync(at('opt/credentials'), SECRET, { mode: kind === 'account' ? 0o600 : 0o644 })
  writeFileSync(at('opt/public'), 'public')
  await site.start(isRoot ? worker : unprivilegedWorker(at('worker.mjs')))
  const settings = IsolationConfig.parse({ kind, paths: [at('opt')], scratch: at('scratch'), ...config })
  const isolation = { ...settings, hidden: [site.folder.root, at('opt/credentials')] }
  const guest = (script, { resources, ...rest } = {}) => ({
    script,
    origin: GUEST,
    isolation,
    resources: { ...PLAIN_LAUNCH.resources, ...resources },
    ...rest,
  })
  /** A task that runs until its sleep is ended. */
  async function neighbour(script = ':', rest = {}) {
    const seconds = `600.${randomInt(1e9)}`
    const attempt = site.launch(guest(`${script}; echo ready; sleep ${seconds}; echo done > result`, rest))
    await expect.poll(() => sleepers(seconds)).toHaveLength(1)
    return {
      attempt,
      seconds,
      finish() {
        process.kill(sleepers(seconds)[0].pid)
        return site.ended(attempt)
      },
    }
  }
  return { site, at, guest, neighbour, run: (script, rest) => site.run(guest(script, rest)) }
}

export function sleepers(seconds) {
  return listProcesses().filter(({ pid }) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, 'utf8') === `sleep\0${seconds}\0`
    } catch {
      return false
    }
  })
}
