/** The written swanctl.conf against a second strongSwan that plays AWS, in two network namespaces with no way out. */
import { type ChildProcess, execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, readlinkSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { expect, onTestFinished, test } from 'vitest'
import { swanctlConfig } from '../../node/cloud/ec2/network/swanctl.ts'

const RANGES = { localCidr: '192.168.77.0/24', vpcCidr: '10.213.0.0/16' }
const NODE = '192.168.77.10'
const INSTANCE = '10.213.0.5'
/** The site's link has another address than AWS knows it by, as behind NAT. */
const SITE = { link: '198.51.100.1', publicIp: '203.0.113.7' }
const TUNNELS = [
  { address: '198.51.100.11', key: 'first.tunnel_Key1' },
  { address: '198.51.100.12', key: '123456789012345678901234567890' },
]

const outside = (address: string) =>
  `<tunnel_outside_address><ip_address>${address}</ip_address></tunnel_outside_address>`
const XML = `<?xml version="1.0" encoding="UTF-8"?><vpn_connection id="vpn-1">${TUNNELS.map(
  ({ address, key }) => `<ipsec_tunnel>
    <customer_gateway>${outside(SITE.publicIp)}</customer_gateway><vpn_gateway>${outside(address)}</vpn_gateway>
    <ike><lifetime>28800</lifetime><pre_shared_key>${key}</pre_shared_key></ike><ipsec><lifetime>3600</lifetime></ipsec>
  </ipsec_tunnel>`,
).join('')}</vpn_connection>`

/** Like AWS, it only answers, and leaves it to the site to narrow the ranges. */
const GATEWAY = TUNNELS.map(
  ({ address, key }, index) => `
connections {
  aws-${index} {
    local_addrs = ${address}
    proposals = aes128-aes256-sha1-sha256-modp1024-modp2048
    local {
      auth = psk
      id = ${address}
    }
    remote {
      auth = psk
      id = ${SITE.publicIp}
    }
    children {
      aws-${index} {
        local_ts = 0.0.0.0/0
        remote_ts = 0.0.0.0/0
        esp_proposals = aes128-aes256-sha1-sha256-modp1024-modp2048
      }
    }
  }
}
secrets {
  ike-${index} {
    id = ${address}
    secret = "${key}"
  }
}
`,
).join('')

/** ESP runs in user space, as some kernels lack it. */
const DAEMON = `
charon {
  load = random nonce openssl kdf kernel-libipsec kernel-netlink socket-default vici
  retransmit_timeout = 1
}
swanctl {
  load = random openssl
}
`

function ended(child: ChildProcess) {
  const closed = once(child, 'close')
  onTestFinished(async () => {
    child.kill('SIGKILL')
    await closed
  })
  return child
}

/** A machine with a network and a /run of its own, which last as long as its processes. */
async function machine(swanctl: string) {
  const dir = mkdtempSync(join(tmpdir(), 'peerbatch-vpn-'))
  onTestFinished(() => rmSync(dir, { recursive: true }))
  writeFileSync(join(dir, 'strongswan.conf'), DAEMON)
  writeFileSync(join(dir, 'swanctl.conf'), swanctl)
  const env = { PATH: `${process.env.PATH}:/usr/sbin`, STRONGSWAN_CONF: join(dir, 'strongswan.conf'), SWANCTL_DIR: dir }
  const script = 'mount -t tmpfs tmpfs /run && echo ready && exec cat'
  const holder = spawn('unshare', ['--net', '--mount', 'sh', '-c', script], { env, stdio: ['pipe', 'pipe', 'inherit'] })
  ended(holder)
  await Promise.race([once(holder.stdout, 'data'), once(holder, 'close')])
  expect(holder.exitCode, 'this test needs root, to make namespaces').toBeNull()
  expect(readlinkSync(`/proc/${holder.pid}/ns/net`)).not.toBe(readlinkSync('/proc/self/ns/net'))
  const enter = ['--target', `${holder.pid}`, '--net', '--mount']
  return {
    pid: holder.pid,
    start: (...command: string[]) => ended(spawn('nsenter', [...enter, ...command], { env, stdio: 'ignore' })),
    run: async (...command: string[]) => (await promisify(execFile)('nsenter', [...enter, ...command], { env })).stdout,
  }
}

test('an instance reaches the node through the first tunnel, and then through the standby', async () => {
  const site = await machine(swanctlConfig(XML, RANGES))
  const aws = await machine(GATEWAY)
  await site.run('ip', 'link', 'add', 'wan', 'type', 'veth', 'peer', 'name', 'wan', 'netns', `${aws.pid}`)
  for (const [host, inner, links] of [
    [site, NODE, [SITE.link]],
    [aws, INSTANCE, TUNNELS.map(({ address }) => address)],
  ] as const) {
    for (const address of links) await host.run('ip', 'address', 'add', `${address}/24`, 'dev', 'wan')
    await host.run('ip', 'address', 'add', `${inner}/32`, 'dev', 'lo')
    for (const link of ['lo', 'wan']) await host.run('ip', 'link', 'set', link, 'up')
    host.start('/usr/lib/ipsec/charon')
  }
  site.start(
    process.execPath,
    '-e',
    `http.createServer((q, r) => r.end(q.socket.remoteAddress)).listen(4711, '${NODE}')`,
  )
  const askNode = () => aws.run('curl', '--silent', '--show-error', '--max-time', '2', `http://${NODE}:4711`)
  await expect(askNode()).rejects.toThrow(/connect/i)

  for (const host of [aws, site])
    await expect.poll(() => host.run('swanctl', '--load-all')).toContain('loaded 2 connections')
  await expect.poll(askNode).toBe(INSTANCE)
  const first = await site.run('swanctl', '--list-sas')
  expect(first).toMatch(/peerbatch-1: .*INSTALLED.*ESP:AES_CBC-256\/HMAC_SHA2_256_128/)
  expect(first).toMatch(/in +\w+, +[1-9]\d* bytes/)
  expect(first).not.toContain('peerbatch-2')

  await site.run('swanctl', '--terminate', '--force', '--ike', 'peerbatch-1')
  await site.run('swanctl', '--initiate', '--child', 'peerbatch-2')
  await expect.poll(askNode).toBe(INSTANCE)
  const second = await site.run('swanctl', '--list-sas')
  expect(second).toMatch(/peerbatch-2: .*INSTALLED/)
  expect(second).not.toContain('peerbatch-1')
})

test('a description whose key could break out of the file is refused, and the key is not shown', () => {
  const write = () => swanctlConfig(XML.replace('first.tunnel_Key1', 'secret" }'), RANGES)
  expect(write).toThrow(/no usable vpn_connection.ipsec_tunnel.0.ike.pre_shared_key/)
  expect(write).not.toThrow(/secret/)
})
