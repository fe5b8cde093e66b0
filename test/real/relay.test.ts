/**
 * Three network namespaces. The hub routes between the other two, and only nftables keeps those from being dialled.
 *
 *   left 10.1.0.2 ── hub 10.0.0.1 ── 10.2.0.2 right
 */
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { parse, stringify } from 'yaml'
import { siteFolder } from '../../node/base/site-folder.ts'
import { removeTree } from '../../node/execution/task-files/remove-tree.ts'
import { endLocalWorker } from '../../node/runners/local/worker-process.ts'
import { parseToken } from '../../node/runners/remote/token.ts'
import { PATIENCE_MS } from '../support/patience.ts'
import { type Launched, launch } from '../support/processes.ts'
import { PEERBATCH } from '../support/testnet.ts'

const MB = 1_000_000
const FIREWALL = `table inet firewall { chain input {
  type filter hook input priority 0; policy drop; iif lo accept; ct state established accept; }; }`

const dir = mkdtempSync(join(tmpdir(), 'peerbatch-'))
const running: Launched[] = []

class Machine {
  readonly name: string
  readonly folder: string
  holder: Launched
  node: Launched

  constructor(name: string) {
    this.name = name
    this.folder = join(dir, name)
  }

  launch(...command: string[]) {
    const started = launch(['nsenter', '-t', `${this.holder.pid}`, '-U', '-n', '--preserve-credentials', ...command])
    running.push(started)
    return started
  }

  async run(...command: string[]) {
    const started = this.launch(...command)
    expect(await started.exited, started.said()).toBe(0)
    return started.said()
  }

  cli(...args: string[]) {
    return this.run(process.execPath, PEERBATCH, '--dir', this.folder, ...args)
  }

  async start() {
    this.node = this.launch(process.execPath, PEERBATCH, 'start', '--dir', this.folder)
    await this.node.says('the node is ready')
  }

  receivedBytes() {
    return Number(/uplink: *(\d+)/.exec(readFileSync(`/proc/${this.holder.pid}/net/dev`, 'utf8'))?.[1])
  }
}

const [hub, left, right] = ['hub', 'left', 'right'].map((name) => new Machine(name))
const HOLD = ['sh', '-c', 'ip link set lo up && echo up && exec sleep 3600']
const word = (text: string) => /pbw?1\.\S+/.exec(text)?.[0]

beforeAll(async () => {
  hub.holder = launch(['unshare', '-rn', ...HOLD])
  running.push(hub.holder)
  await hub.holder.says('up')
  await hub.run('sh', '-c', 'echo 1 > /proc/sys/net/ipv4/ip_forward && ip addr add 10.0.0.1/32 dev lo')
  await hub.cli('init', '--name', 'hub', '--listen', '10.0.0.1:4710')
  const joins = [left, right].map(async (site, at) => {
    const net = `10.${at + 1}.0`
    site.holder = hub.launch('unshare', '-n', ...HOLD)
    await site.holder.says('up')
    const wire = (device: string, host: number) =>
      `ip addr add ${net}.${host}/24 dev ${device}; ip link set ${device} up`
    await hub.run(
      'sh',
      '-ec',
      `ip link add ${site.name} type veth peer uplink netns ${site.holder.pid}; ${wire(site.name, 1)}`,
    )
    await site.run('sh', '-ec', `${wire('uplink', 2)}; ip route add default via ${net}.1; nft "$0"`, FIREWALL)

    await site.cli('init', '--name', site.name, '--join', word(await hub.cli('invite', site.name)), '--outbound-only')
    const { config } = siteFolder(site.folder)
    const settings = {
      isolation: 'none',
      guests: { sites: 'all' },
      labels: { room: site.name },
      workers: { listen: '0.0.0.0:4712' },
    }
    writeFileSync(config, stringify({ ...parse(readFileSync(config, 'utf8')), ...settings }))
  })
  await Promise.all(joins)
  await Promise.all([hub, left, right].map((site) => site.start()))
})

afterAll(async () => {
  await Promise.all(running.map((started) => started.end('SIGKILL')))
  await Promise.all(['hub', 'left', 'right', 'spare'].map((name) => endLocalWorker(siteFolder(join(dir, name)))))
  await removeTree(dir)
})

async function sendsJob(home: Machine, ...flags: string[]) {
  const to = mkdtempSync(join(dir, 'results-'))
  await home.cli('submit', ...flags, '--wait', '--to', to, '--', 'sh', '-c', 'pwd > where')
  return readFileSync(join(to, 'where'), 'utf8')
}

test("two sites that refuse every inbound connection run each other's jobs through a third", async () => {
  const fetchBundle = ['curl', '-fso', '/dev/null', '--noproxy', '*', 'http://10.2.0.2:4712/worker.mjs']
  const refused = left.launch(...fetchBundle, '--connect-timeout', '1')
  await right.run(...fetchBundle)
  expect(await refused.exited).toBe(28)

  const [there, back] = await Promise.all([sendsJob(left, '--site', 'right'), sendsJob(right, '--site', 'left')])
  expect([there, back]).toEqual([expect.stringContaining(right.folder), expect.stringContaining(left.folder)])
  expect(await left.cli('peers')).toMatch(/^hub +yes .*^right +via hub /ms)
  expect(await left.cli('doctor')).toMatch(/^ok +network +.*reached through hub/m)
})

test('a worker joins such a site through the relay, which also serves the bundle that instances boot from', async () => {
  const token = word(await right.cli('worker', 'token'))
  const { pass } = parseToken(token)
  const hashOf = (site: Machine, url: string) => site.run('sh', '-c', 'curl -fs --noproxy "*" $0 | sha256sum', url)
  const relayed = await hashOf(left, `http://10.0.0.1:4710/relay/${pass}/worker.mjs`)
  expect(relayed).toBe(await hashOf(right, 'http://127.0.0.1:4712/worker.mjs'))

  const flags = ['--join', token, '--dir', join(dir, 'spare'), '--cpus', '1', '--label', 'room=b']
  left.launch(process.execPath, PEERBATCH, 'worker', ...flags)
  expect(await sendsJob(right, '--require', 'room=b')).toContain(join(dir, 'spare'))
})

test('a 500 MB file crosses the relay, and goes on from where it was when the relay is killed and restarted', async () => {
  const before = left.receivedBytes()
  const choke = `table inet choke { chain output {
    type filter hook output priority 0; oifname left quota over ${200 * MB} bytes drop; }; }`
  await hub.run('nft', choke)
  const to = join(dir, 'large')
  const script = `head -c ${500 * MB} /dev/urandom | tee big | cksum > sum`
  const job = left.cli('submit', '--require', 'room=right', '--wait', '--to', to, '--', 'sh', '-c', script)
  await expect.poll(() => left.receivedBytes() - before, { timeout: 3 * PATIENCE_MS }).toBeGreaterThan(195 * MB)

  await hub.node.end('SIGKILL')
  await hub.run('nft', 'delete table inet choke')
  await hub.start()
  await job

  expect(await left.run('sh', '-c', 'cksum < "$0"', join(to, 'big'))).toBe(readFileSync(join(to, 'sum'), 'utf8'))
  expect(left.receivedBytes() - before).toBeGreaterThan(500 * MB)
  expect(left.receivedBytes() - before).toBeLessThan(620 * MB)

  expect(await sendsJob(right, '--site', 'left')).toContain(left.folder)
  expect(await sendsJob(right, '--require', 'room=b')).toContain(join(dir, 'spare'))
})
