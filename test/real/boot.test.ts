/**
 * The real user data, with no PEERBATCH_BOOT_ROOT, on machines made of private process and mount namespaces. They and
 * the node share a private network. `shutdown`, `systemctl`, `date` and the account tools are stand-ins.
 */
import { spawnSync } from 'node:child_process'
import { existsSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { type CreatedSite, createSite } from '../../node/app/setup/create-site.ts'
import { userDataFor } from '../../node/cloud/instance/user-data.ts'
import { removeTree } from '../../node/execution/task-files/remove-tree.ts'
import { parseSiteKey, signText } from '../../node/net/trust/site-key.ts'
import { tokenFor } from '../../node/runners/remote/token-issuer.ts'
import { leaseText } from '../../protocols/remote-worker.ts'
import { type Launched, launch } from '../support/processes.ts'
import { PEERBATCH } from '../support/testnet.ts'

const STAND_INS = {
  shutdown: 'echo "$*" >> /var/lib/shutdown',
  useradd: ':',
  chown: ':',
  sync: ':',
  dnf: 'exit 1',
  date: `[ "$*" = +%s ] || exec /bin/date "$@"
    skew=$(cat /var/lib/skew 2> /dev/null); echo $(($(/bin/date +%s) + \${skew:-0}))`,
  systemctl: `[ "$1" = enable ] || exit 0
    $(sed -n 's/^ExecStart=//p' "/etc/systemd/system/$3") >> "/var/lib/$3.log" 2>&1 &`,
}
const REBOOT = 'for unit in $(ls /etc/systemd/system); do systemctl enable --now $unit; done'

const canUnshare = spawnSync('unshare', ['-rnmpf', '--mount-proc', 'ip', 'link', 'set', 'lo', 'up']).status === 0

describe.skipIf(!canUnshare)('an instance', () => {
  const running = []
  let dir: string
  let network: Launched
  let node: Launched
  let site: CreatedSite

  function inNetwork(command, env = process.env) {
    const started = launch(['nsenter', '-t', `${network.pid}`, '-U', '-n', '--preserve-credentials', ...command], env)
    running.push(started)
    return started
  }
  const cli = (command, ...args) =>
    inNetwork([process.execPath, PEERBATCH, command, '--dir', site.folder.root, ...args])

  beforeAll(async () => {
    dir = mkdtempSync(join(tmpdir(), 'peerbatch-'))
    mkdirSync(join(dir, 'bin'))
    for (const [name, text] of Object.entries(STAND_INS)) {
      writeFileSync(join(dir, 'bin', name), `#!/bin/sh\n${text}\n`, { mode: 0o755 })
    }
    network = launch(['unshare', '-rn', 'sh', '-c', 'ip link set lo up && echo up && exec sleep 600'])
    await network.says('up')
    const addresses = { listen: 'none', rpc: '127.0.0.1:0', workers: '127.0.0.1:0' }
    site = await createSite({ dir: join(dir, 'site'), name: 'lab', cpus: 0, ...addresses })
    site.key = parseSiteKey(readFileSync(site.folder.key, 'utf8'))
    node = cli('start')
    await node.says('the node is ready')
  })

  afterAll(async () => {
    await node?.end()
    await Promise.all([network, ...running].map((started) => started.end('SIGKILL')))
    await removeTree(dir)
  })

  async function boot(key, { leaseSeconds = 600, idleSeconds = 600, edit = (text) => text } = {}) {
    const disk = join(dir, key)
    for (const folder of ['lib', 'units']) mkdirSync(join(disk, folder), { recursive: true })
    // The node has rented nothing, so it would refuse a rented machine's ticket.
    const token = tokenFor(site, key, 2 ** 50)
    const userData = await userDataFor(site, { key, market: 'on-demand', leaseSeconds, idleSeconds }, token)
    expect(Buffer.byteLength(userData)).toBeLessThan(16_000)
    writeFileSync(join(disk, 'user-data'), edit(userData))

    const powerOn = (command) => {
      const init = `set -e; mount --bind ${disk}/lib /var/lib; mount --bind ${disk}/units /etc/systemd/system
        mount -t tmpfs none /run; [ "$(command -v shutdown)" = ${dir}/bin/shutdown ]
        ${command} || :; until [ -s /var/lib/shutdown ]; do sleep 0.05; done`
      const env = { PATH: `${dir}/bin:${dirname(process.execPath)}:/usr/bin:/bin` }
      return inNetwork(['unshare', '-mpf', '--kill-child', '--mount-proc', 'bash', '-c', init], env)
    }
    const path = (name) => join(disk, 'lib', name)
    const read = (name) => (existsSync(path(name)) ? readFileSync(path(name), 'utf8') : '')
    let machine = powerOn(`bash ${disk}/user-data`)
    return {
      read,
      write: (name, text) => writeFileSync(path(name), text),
      joins: () => expect.poll(() => read('peerbatch-worker.service.log')).toContain('working for the node'),
      cutPower: () => machine.end('SIGKILL'),
      reboot: () => (machine = powerOn(REBOOT)),
      /** Resolves to why. */
      async powersOff() {
        await machine.exited
        expect(read('shutdown')).toMatch(/^-h now\n/)
        return machine.said() + read('peerbatch-guard.service.log')
      },
    }
  }

  test('joins, runs a task, and takes only a lease that its site signed', async () => {
    const instance = await boot('joins')
    await instance.joins()
    const script = 'echo "9999 forged" > /var/lib/peerbatch/inbox/lease; pwd > out'
    const job = cli('submit', '--wait', '--to', join(dir, 'results'), '--', 'sh', '-c', script)
    expect(await job.exited).toBe(0)
    expect(readFileSync(join(dir, 'results', 'out'), 'utf8')).toContain('/var/lib/peerbatch/worker/')

    await instance.cutPower()
    instance.reboot()
    await expect.poll(() => instance.read('peerbatch-worker.service.log').match(/working for/g)).toHaveLength(2)
    instance.write('peerbatch/inbox/lease', `700 ${signText(site.key, leaseText('joins', 700))}\n`)
    await expect.poll(() => instance.read('peerbatch/lease')).toBe('700\n')
    expect(instance.read('shutdown')).toBe('')
    await instance.cutPower()
  })

  test('powers off rather than run a bundle that was tampered with', async () => {
    const edit = (text) => text.replace(/^sum=/m, 'echo >> "$dir/worker.mjs"\nsum=')
    const instance = await boot('tampered', { edit })
    expect(await instance.powersOff()).toContain('does not match its hash')
    expect(instance.read('peerbatch/worker.sh')).toBe('')
  })

  test('powers off at the end of its lease, though the boot is stuck', async () => {
    const instance = await boot('stuck', {
      leaseSeconds: 1,
      edit: (text) => text.replace(/^sum=/m, 'trap - EXIT; exit\nsum='),
    })
    expect(await instance.powersOff()).toContain('the lease has ended')
  })

  test('counts its lease from its first boot, across a reboot', async () => {
    const instance = await boot('rebooted')
    await instance.joins()
    await instance.cutPower()
    instance.write('peerbatch/first-boot', `${Number(instance.read('peerbatch/first-boot')) - 601}\n`)
    instance.reboot()
    expect(await instance.powersOff()).toContain('the lease has ended')
  })

  test('powers off once it has neither a task nor a node', async () => {
    const instance = await boot('lonely', { leaseSeconds: 1e6 })
    await instance.joins()
    await node?.end()
    // Each step is less than the idle time, and leaves a wanted worker the time to say so.
    let skewSeconds = 0
    const skip = () => {
      skewSeconds += 350
      instance.write('skew', `${skewSeconds}`)
      return instance.read('shutdown')
    }
    await expect.poll(skip, { interval: 2_000 }).not.toBe('')
    expect(await instance.powersOff()).toContain('neither a task nor a node')
  })
})
