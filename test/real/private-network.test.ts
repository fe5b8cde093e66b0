/** `cloud network` and `cloud image` against moto. The tunnels' addresses are moto's inventions: never load them. */
import { execFile } from 'node:child_process'
import { appendFileSync, existsSync, mkdtempSync, readFileSync, rmSync, statSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import type { Tag } from '@aws-sdk/client-ec2'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { createSite } from '../../node/app/setup/create-site.ts'
import { Account } from '../../node/cloud/ec2/account.ts'
import { readCloudState } from '../../node/cloud/ec2/cloud-state.ts'
import { KEY_TAG, SITE_TAG } from '../../node/cloud/ec2/ec2-client.ts'
import { buildImage } from '../../node/cloud/ec2/image/build.ts'
import { removeImages } from '../../node/cloud/ec2/image/remove.ts'
import { type AddressFlags, chooseAddresses } from '../../node/cloud/ec2/network/addresses.ts'
import { networkDown } from '../../node/cloud/ec2/network/down.ts'
import { networkUp } from '../../node/cloud/ec2/network/up.ts'
import { emptyAnswer, refusal, startEc2Proxy } from '../support/ec2-proxy.ts'
import { type Moto, startMoto } from '../support/moto.ts'

process.env.AWS_EC2_METADATA_DISABLED = 'true'

const FLAGS = { publicIp: '203.0.113.7', localCidr: '192.168.77.0/24' }
const WHOLE = ['cgw', 'rtb', 'sg', 'subnet', 'subnet', 'subnet', 'vgw', 'vpc', 'vpce', 'vpn']

let server: Moto
beforeAll(async () => {
  server = await startMoto()
})
afterAll(() => server.stop())

async function newSite() {
  const proxy = await startEc2Proxy(server.endpoint)
  const parent = mkdtempSync(join(tmpdir(), 'peerbatch-network-'))
  onTestFinished(() => {
    proxy.stop()
    rmSync(parent, { recursive: true })
  })
  const { folder, id } = await createSite({ dir: join(parent, 'lab'), name: 'lab', listen: 'none', rpc: '127.0.0.1:0' })
  appendFileSync(folder.config, `cloud: { region: us-east-1, endpoint: "${proxy.url}" }\n`)
  const { moto } = proxy
  const Filters = [{ Name: `tag:${SITE_TAG}`, Values: [id] }]
  const instances = async () =>
    (await moto.describeInstances({ Filters })).Reservations?.flatMap((r) => r.Instances ?? []) ?? []

  /** Plays the builder's script, which ends by powering off. */
  let poweredOff: Promise<unknown> = Promise.resolve()
  const onProgress = (line: string) => {
    const builder = /(i-\w+) to install/.exec(line)?.[1]
    if (builder) poweredOff = moto.stopInstances({ InstanceIds: [builder] })
  }
  const run = <T>(work: (account: Account) => Promise<T>) =>
    Account.use(folder, onProgress, work).finally(() => poweredOff)

  const kind = <T extends { Tags?: Tag[]; State?: string }>(name: string, all: T[] = []) =>
    all.filter(({ Tags, State }) => State !== 'deleted' && Tags?.some(({ Value }) => Value === id)).map(() => name)
  return {
    proxy,
    folder,
    Filters,
    instances,
    run,
    up: (flags: AddressFlags = FLAGS) => run((account) => networkUp(account, chooseAddresses(account, flags))),
    down: () => run(networkDown),
    build: () => run((account) => buildImage(account, 'x64')),
    owned: async () => [
      ...kind('cgw', (await moto.describeCustomerGateways()).CustomerGateways),
      ...kind('rtb', (await moto.describeRouteTables()).RouteTables),
      ...kind('sg', (await moto.describeSecurityGroups()).SecurityGroups),
      ...kind('subnet', (await moto.describeSubnets()).Subnets),
      ...kind('vgw', (await moto.describeVpnGateways()).VpnGateways),
      ...kind('vpc', (await moto.describeVpcs()).Vpcs),
      ...kind('vpce', (await moto.describeVpcEndpoints()).VpcEndpoints),
      ...kind('vpn', (await moto.describeVpnConnections()).VpnConnections),
    ],
    /** Runs a command until it succeeds, while each change that it makes loses its reply and so ends that run. */
    async despiteLostReplies(command: () => Promise<unknown>) {
      proxy.changes = []
      proxy.losesReplies = true
      for (let cuts = 0; cuts < 30; cuts++) {
        const failure = await command().then(() => undefined, String)
        if (failure) expect(failure).toContain('no answer from AWS')
        else {
          expect(cuts).toBe(proxy.changes.length)
          proxy.losesReplies = false
          return proxy.changes.map((query) => query.get('Action'))
        }
      }
      throw new Error('the command makes no progress')
    },
  }
}

test('the commands make a network, say its cost and how to load it, and remove only their own', async () => {
  const [site, other] = [await newSite(), await newSite()]
  await other.up()
  const peerbatch = (...args: string[]) =>
    promisify(execFile)(process.execPath, ['bin/peerbatch.js', 'cloud', 'network', ...args, '--dir', site.folder.root])

  const { stdout, stderr } = await peerbatch(
    'up',
    '--public-ip',
    FLAGS.publicIp,
    '--local-cidr',
    FLAGS.localCidr,
    '--json',
  )
  expect(stderr).toMatch(/by the hour.*outside peerbatch's budgets.*swanctl --load-all.*workers\.announce/s)
  const { swanctl, usdPerHour: _, ...network } = JSON.parse(stdout)
  expect(readCloudState(site.folder).network).toEqual(network)
  expect(statSync(swanctl).mode & 0o777).toBe(0o600)
  expect(readFileSync(swanctl, 'utf8')).toMatch(/peerbatch-1 \{.*peerbatch-2 \{.*local_ts = 192\.168\.77\.0\/24/s)
  const [table] = (await site.proxy.moto.describeRouteTables({ Filters: site.Filters })).RouteTables ?? []
  expect(table?.Associations?.map(({ SubnetId }) => SubnetId).sort()).toEqual([...network.subnetIds].sort())
  expect(table?.Routes).toContainEqual(
    expect.objectContaining({ DestinationCidrBlock: FLAGS.localCidr, GatewayId: expect.stringMatching(/^vgw-/) }),
  )

  expect((await peerbatch('down')).stdout).toBe('removed the private network\n')
  expect(await site.owned()).toEqual([])
  expect(readCloudState(site.folder)).toEqual({})
  expect(existsSync(swanctl)).toBe(false)
  expect(await other.owned()).toEqual(WHOLE)
})

test('cut after each change in turn, up makes each part once and down leaves none', async () => {
  const site = await newSite()
  expect(await site.despiteLostReplies(() => site.up())).toHaveLength(17)
  expect(await site.owned()).toEqual(WHOLE)
  expect(await site.up({})).toEqual(readCloudState(site.folder).network)
  expect((await site.despiteLostReplies(site.down))[0]).toBe('DeleteVpnConnection')
  expect(await site.owned()).toEqual([])
  expect(readCloudState(site.folder)).toEqual({})
})

test.each(['up', 'down'] as const)(
  '%s waits for a part whose reply was lost and which is not listed yet',
  async (next) => {
    const site = await newSite()
    site.proxy.losesReplies = true
    await expect(site.up()).rejects.toThrow('could not create the VPC')
    site.proxy.losesReplies = false
    let hidden = 3
    site.proxy.intercept = (action) => (action === 'DescribeVpcs' && hidden-- > 0 ? emptyAnswer(action) : undefined)
    await site[next]()
    expect(await site.owned()).toEqual(next === 'up' ? WHOLE : [])
  },
)

test('down refuses while an instance is there, and later waits for its subnet to be free', async () => {
  const site = await newSite()
  const { moto } = site.proxy
  const network = await site.up()
  const { Instances } = await moto.runInstances({
    ImageId: 'ami-12c6146b',
    MinCount: 1,
    MaxCount: 1,
    SubnetId: network.subnetIds[1],
  })
  const id = `${Instances?.[0]?.InstanceId}`
  await expect(site.down()).rejects.toThrow(id)
  expect(await site.owned()).toEqual(WHOLE)
  expect(readCloudState(site.folder).network).toEqual(network)

  await moto.terminateInstances({ InstanceIds: [id] })
  let busy = 2
  site.proxy.intercept = (action) =>
    action === 'DeleteSubnet' && busy-- > 0 ? refusal('DependencyViolation') : undefined
  await site.down()
  expect(await site.owned()).toEqual([])
})

test('bad addresses, changed addresses and a second command are refused before any change', async () => {
  const site = await newSite()
  for (const [flags, message] of [
    [{ publicIp: undefined }, 'needs --public-ip'],
    [{ publicIp: 'lab.example' }, 'not an IPv4 address'],
    [{ publicIp: '192.168.1.1' }, "the router's outside address"],
    [{ localCidr: '192.168.1.10' }, 'not an IPv4 range'],
    [{ localCidr: '192.168.1.10/24' }, 'write 192.168.1.0/24, or 192.168.1.10/32'],
    [{ localCidr: '10.0.0.0/8' }, 'overlaps'],
    [{ vpcCidr: '10.0.0.0/8' }, 'from a /16 to a /24'],
  ] as const) {
    await expect(site.up({ ...FLAGS, ...flags })).rejects.toThrow(message)
  }
  await expect(site.run(site.down)).rejects.toThrow('is running on')
  expect(site.proxy.changes).toEqual([])

  site.proxy.intercept = (action) => (action === 'CreateVpc' ? refusal('UnauthorizedOperation') : undefined)
  await expect(site.up()).rejects.toThrow('docs/iam-policy-admin.json')
  await expect(site.up({ localCidr: '192.168.5.0/24' })).rejects.toThrow('first run `peerbatch cloud network down`')
  expect(await site.down()).toEqual([])
})

test('cut after each change in turn, one builder makes one image, and remove leaves no snapshot', async () => {
  const site = await newSite()
  const { proxy, Filters } = site
  expect(await site.despiteLostReplies(site.build)).toEqual(['RunInstances', 'CreateImage', 'TerminateInstances'])
  expect(proxy.changes[0]?.get('InstanceInitiatedShutdownBehavior')).toBe('stop')
  expect(atob(`${proxy.changes[0]?.get('UserData')}`)).toMatch(/shutdown -h \+\d+\n.*dnf install.*image is ready/s)
  const [builder] = await site.instances()
  expect(builder?.State?.Name).toBe('terminated')
  expect(builder?.Tags?.map(({ Key }) => Key)).not.toContain(KEY_TAG)
  const { Images } = await proxy.moto.describeImages({ Filters })
  expect(readCloudState(site.folder)).toEqual({ images: { x64: Images?.[0]?.ImageId } })

  expect(await site.despiteLostReplies(() => site.run(removeImages))).toEqual(['DeregisterImage', 'DeleteSnapshot'])
  expect((await proxy.moto.describeSnapshots({ Filters })).Snapshots).toEqual([])
  expect(readCloudState(site.folder)).toEqual({})
})

test('remove ends the builder of a build that was cut short', async () => {
  const site = await newSite()
  site.proxy.losesReplies = true
  await expect(site.build()).rejects.toThrow('could not create the x64 builder')
  site.proxy.losesReplies = false
  await site.run(removeImages)
  expect((await site.instances()).map(({ State }) => State?.Name)).toEqual(['terminated'])
})

test('a builder that powers off without Node makes no image, and its last words are shown', async () => {
  const site = await newSite()
  site.proxy.console = 'cloud-init[9]: Error: Failed to download metadata\r\nreboot: Power down'
  await expect(site.build()).rejects.toThrow(/could not install Node.*Failed to download metadata/s)
  expect(site.proxy.changes.map((query) => query.get('Action'))).toEqual(['RunInstances', 'TerminateInstances'])
  expect(readCloudState(site.folder)).toEqual({})
})

test('up waits for the VPN connection, which AWS takes minutes to make', async () => {
  const site = await newSite()
  site.proxy.pendingReads = 3
  await site.up()
  expect(site.proxy.pendingReads).toBeLessThan(0)
  expect(await site.owned()).toEqual(WHOLE)
})
