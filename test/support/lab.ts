/** Sites as the README makes them, with default settings: guests run in a sandbox. */
import { spawnSync } from 'node:child_process'
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, writeFileSync } from 'node:fs'
import { homedir, tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, vi } from 'vitest'
import { Client } from '../../node/app/client/index.ts'
import { siteFolder } from '../../node/base/site-folder.ts'
import { removeTree } from '../../node/execution/task-files/remove-tree.ts'
import { endLocalWorker } from '../../node/runners/local/worker-process.ts'
import { PATIENCE_MS } from './patience.ts'
import { launch } from './processes.ts'
import { PEERBATCH, peerbatch } from './testnet.ts'

/** The command of the last release. */
export function released() {
  const root = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'peerbatch/release-8a4c30b')
  if (!existsSync(join(root, 'built'))) throw new Error('run scripts/install-release.sh first')
  return join(root, 'bin/peerbatch.js')
}

/** One that ends with the test. */
export function newLab() {
  const lab = new Lab()
  onTestFinished(() => lab.end())
  return lab
}

export class Lab {
  readonly dir = realpathSync(mkdtempSync(join(tmpdir(), 'peerbatch-')))
  readonly sites = []

  /** The first founds the federation, and the others join it. */
  async add(name, { program = PEERBATCH, settings = '', cpus = undefined, disk = undefined } = {}) {
    const [founder] = this.sites
    const site = new Site(this, name, program)
    this.sites.push(site)
    if (disk) await site.mountDisk(disk)
    const joining = founder ? ['--join', (await founder.cli(['invite', name])).stdout.trim()] : []
    const made = await site.cli(['init', '--name', name, '--listen', '127.0.0.1:0', '--lend', 'all', ...joining])
    expect(made.code, made.stderr).toBe(0)
    const config = readFileSync(site.folder.config, 'utf8')
    writeFileSync(site.folder.config, (cpus ? config.replace(/# cpus: \d+/, `cpus: ${cpus}`) : config) + settings)
    await site.start()
    const isConnected = async () =>
      expect((await site.call('peer.list')).peers.some((peer) => peer.connected)).toBe(true)
    if (founder) await vi.waitFor(isConnected, { timeout: PATIENCE_MS })
    return site
  }

  /** A new folder to work in, after `script` has run there. */
  folder(script = ':') {
    const dir = mkdtempSync(join(this.dir, 'work-'))
    const { status, stderr } = spawnSync('sh', ['-ec', script], { cwd: dir })
    expect(status, String(stderr)).toBe(0)
    return dir
  }

  async end() {
    await Promise.all(this.sites.map((site) => site.node?.end()))
    await Promise.all(this.sites.map((site) => endLocalWorker(site.folder)))
    await Promise.all(this.sites.map((site) => site.diskHolder?.end()))
    await removeTree(this.dir)
  }
}

export class Site {
  node
  prefix = []

  constructor(lab, name, program) {
    this.lab = lab
    this.name = name
    this.program = program
    // As long as real ones are.
    mkdirSync(join(lab.dir, 'projects/shared/federation'), { recursive: true })
    this.dir = join(lab.dir, 'projects/shared/federation', name)
    this.folder = siteFolder(this.dir)
  }

  /** Puts the site on a tmpfs, in a mount namespace that ends with the lab. `folder` leads there from outside. */
  async mountDisk(size) {
    const disk = this.dir
    mkdirSync(disk)
    const mount = `mount -t tmpfs -o size=${size} tmpfs "$0" && echo mounted && exec sleep infinity`
    this.diskHolder = launch(['unshare', '--mount', 'sh', '-c', mount, disk])
    await this.diskHolder.says('mounted')
    this.prefix = ['nsenter', `--target=${this.diskHolder.pid}`, '--mount']
    this.disk = `/proc/${this.diskHolder.pid}/root${disk}`
    this.dir = join(disk, 'site')
    this.folder = siteFolder(join(this.disk, 'site'))
  }

  async start() {
    this.node = launch([...this.prefix, process.execPath, this.program, 'start', '--dir', this.dir])
    await this.node.says('the node is ready')
  }

  cli(args, cwd = this.lab.dir) {
    const env = { PEERBATCH_DIR: this.folder.root, XDG_CACHE_HOME: join(this.lab.dir, 'cache') }
    return peerbatch(args, { cwd, env, program: this.program })
  }

  call(method, params = {}) {
    return Client.fromFolder(this.folder.root).call(method, params)
  }

  /** Resolves to the job's id. `flags` are split at spaces, and `script` is given to sh. */
  async submit(flags, script, cwd) {
    const ran = await this.cli(['submit', ...flags.split(' ').filter(Boolean), '--', 'sh', '-ec', script], cwd)
    expect(ran.stdout, ran.stderr).toMatch(/^\w+\n$/)
    return ran.stdout.trim()
  }

  async tasks(jobId) {
    return (await this.call('job.tasks', { jobId })).tasks
  }

  async logs(jobId, ...flags) {
    return (await this.cli(['logs', jobId, ...flags])).stdout
  }
}
