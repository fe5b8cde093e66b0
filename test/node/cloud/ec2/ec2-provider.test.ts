import { writeFileSync } from 'node:fs'
import { createServer, type RequestListener } from 'node:http'
import type { AddressInfo } from 'node:net'
import { describe, expect, onTestFinished, test } from 'vitest'
import { writeCloudState } from '../../../../node/cloud/ec2/cloud-state.ts'
import { startEc2StandIn } from '../../../../testnet/ec2/stand-in.ts'
import { providerAt, request, signal } from '../../../support/provider.ts'

async function standIn(options = {}) {
  const ec2 = await startEc2StandIn({ runsUserData: false, bootMs: 0, readLagMs: 0, launchBurst: 100, ...options })
  onTestFinished(() => ec2.stop())
  return ec2
}

async function serve(listener: RequestListener) {
  const server = createServer(listener)
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve))
  onTestFinished(() => {
    server.closeAllConnections()
    server.close()
  })
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`
}

describe('a launch', () => {
  test('whose reply is lost is unknown, and a restarted node finds the same instance', async () => {
    const ec2 = await standIn()
    const spot = request('k', { market: 'spot' })
    ec2.inject({ kind: 'lost-reply', times: 1 })
    expect(await (await providerAt(ec2)).provider.launch(spot, signal)).toMatchObject({ result: 'unknown' })
    expect(ec2.state().calls.RunInstances).toBe(1)

    const { provider } = await providerAt(ec2)
    const again = await provider.launch(spot, signal)
    expect(ec2.state().instances).toMatchObject([{ market: 'spot', terminatesOnShutdown: true }])
    expect(again).toEqual({ result: 'launched', id: ec2.state().instances[0]?.id })
    expect(await provider.launch({ ...spot, type: 'c6i.large' }, signal)).toMatchObject({ result: 'unknown' })
  })

  test.each([
    ['InsufficientInstanceCapacity', 500, 'no-capacity'],
    ['SpotMaxPriceTooLow', 400, 'no-capacity'],
    ['Unsupported', 400, 'no-capacity'],
    ['VcpuLimitExceeded', 400, 'quota'],
    ['UnauthorizedOperation', 403, 'rejected'],
    ['AuthFailure', 401, 'rejected'],
    ['RequestLimitExceeded', 503, 'throttled'],
    ['RequestLimitExceeded', 400, 'throttled'],
    ['InternalError', 500, 'unknown'],
    ['IdempotentInstanceTerminated', 400, 'unknown'],
  ])('that meets %s (%i) is %s, and is sent once', async (code, status, result) => {
    const ec2 = await standIn()
    ec2.inject({ kind: 'error', code, status })
    const { provider } = await providerAt(ec2)
    expect(await provider.launch(request('k'), signal)).toEqual({ result, message: expect.stringContaining(code) })
    expect(ec2.state().calls.RunInstances).toBe(1)
  })

  test('that is given up while its reply is held is unknown', async () => {
    const ec2 = await standIn()
    ec2.inject({ kind: 'held-reply' })
    const giveUp = new AbortController()
    const answer = (await providerAt(ec2)).provider.launch(request('k'), giveUp.signal)
    await expect.poll(() => ec2.state().instances).toHaveLength(1)
    giveUp.abort()
    expect(await answer).toMatchObject({ result: 'unknown' })
  })

  test("waits its turn, where a burst would pass EC2's allowance", async () => {
    const ec2 = await standIn({ launchBurst: 6 })
    const { provider } = await providerAt(ec2)
    // The first also looks up the image and the network.
    const first = await provider.launch(request('a'), signal)
    const others = await Promise.all([...'bcdefg'].map((key) => provider.launch(request(key), signal)))
    expect([first, ...others].map(({ result }) => result)).toEqual(Array(7).fill('launched'))
  })

  test('for the private network is refused outside it', async () => {
    const ec2 = await standIn()
    const { provider } = await providerAt(ec2)
    expect(await provider.launch(request('k', { network: 'private' }), signal)).toMatchObject({ result: 'rejected' })
    expect(ec2.state().instances).toEqual([])
  })
})

test("a proxy's page proves nothing about a launch, and is no empty listing", async () => {
  for (const status of [200, 403]) {
    const { provider } = await providerAt(
      await serve((_, reply) => reply.writeHead(status).end('<html><p>Sign in</p></html>')),
    )
    expect(await provider.launch(request('k'), signal)).toMatchObject({ result: 'unknown' })
    await expect(provider.list(signal)).rejects.toThrow()
  }
})

describe('a listing', () => {
  test("has every page of this site's instances, and no other site's", async () => {
    const ec2 = await standIn({ pageSize: 2 })
    const { provider } = await providerAt(ec2)
    await (await providerAt(ec2, {}, 'site-b')).provider.launch(request('other'), signal)
    for (const key of 'abcde') await provider.launch(request(key), signal)
    const seen = await provider.list(signal)
    expect(seen.map(({ key }) => key).sort()).toEqual([...'abcde'])

    await provider.terminate(seen[0]?.id ?? '', signal)
    await expect
      .poll(async () => (await provider.list(signal)).filter(({ state }) => state === 'terminated'))
      .toHaveLength(1)
  })

  test('may lack a new instance, and ending that is no error', async () => {
    const ec2 = await standIn({ readLagMs: 3_600_000 })
    const { provider } = await providerAt(ec2)
    await provider.launch(request('k'), signal)
    expect(await provider.list(signal)).toEqual([])
    await expect(provider.terminate(ec2.state().instances[0]?.id ?? '', signal)).resolves.toBeUndefined()
  })

  test("takes ages from EC2's clock, rounded up", async () => {
    const instance = `<instanceId>i-1</instanceId><instanceType>c6a.large</instanceType>
      <instanceState><name>running</name></instanceState><launchTime>2001-01-01T00:00:00.000Z</launchTime>
      <tagSet><item><key>peerbatch:key</key><value>k</value></item></tagSet>`
    const body = `<DescribeInstancesResponse><reservationSet><item><instancesSet><item>${instance}</item></instancesSet></item></reservationSet></DescribeInstancesResponse>`
    const url = await serve((_, reply) => reply.writeHead(200, { date: 'Mon, 01 Jan 2001 00:01:00 GMT' }).end(body))
    expect(await (await providerAt(url)).provider.list(signal)).toMatchObject([{ id: 'i-1', ageMs: 61_000 }])
  })
})

describe('the catalog', () => {
  const noPricing = { kind: 'error', action: 'GetProducts', code: 'AccessDeniedException', status: 400 } as const

  test('counts the volume and address, bids for spot, and knows what tasks get', async () => {
    const settings = { spot: true, types: ['c6a.large', 't4g.medium'], maxTasks: { 't4g.medium': 1 } }
    const { provider } = await providerAt(await standIn(), settings)
    const { catalog, problems } = await provider.catalog(signal)
    const extrasUsd = 0.005 + (30 * 0.08) / 672
    expect(problems).toEqual([])
    expect(catalog.zones).toEqual({ public: ['subnet-0000000a', 'subnet-0000000b', 'subnet-0000000c'], private: [] })
    expect(catalog.types).toMatchObject([
      {
        speed: 1,
        memoryMiB: 3448,
        usdPerHour: expect.closeTo(0.0765 + extrasUsd, 6),
        spotUsdPerHour: expect.closeTo(0.0765 / 2 + extrasUsd, 4),
      },
      { arch: 'arm64', speed: 0.2, tasks: 1 },
    ])
  })

  test("without the Pricing API has the shipped prices in their region, and elsewhere only site.yaml's", async () => {
    const ec2 = await standIn()
    ec2.inject(noPricing)
    const settings = { types: ['c6a.large', 'm6a.large'], prices: { 'm6a.large': 0.2 } }
    const home = await (await providerAt(ec2, settings)).provider.catalog(signal)
    expect(home.catalog.types).toHaveLength(2)
    expect(home.problems).toMatchObject([{ isMinor: true, text: expect.stringContaining('2026-01-19') }])

    const abroad = await (await providerAt(ec2, { ...settings, region: 'eu-west-1' })).provider.catalog(signal)
    expect(abroad.catalog.types).toMatchObject([{ name: 'm6a.large' }])
    expect(abroad.problems.at(-1)?.text).toMatch(/c6a.large cannot be rented: give cloud.prices/)
  })

  test('keeps what it knew through an outage', async () => {
    const ec2 = await standIn()
    const { provider } = await providerAt(ec2)
    const { catalog: before } = await provider.catalog(signal)
    ec2.inject({ kind: 'error', action: 'DescribeSubnets', code: 'Unavailable', status: 503 })
    expect(await provider.catalog(signal)).toMatchObject({ catalog: before, problems: [{ topic: 'subnets' }] })
  })

  test('offers no type without a fit image, nor any while cloud.json is damaged', async () => {
    const { provider, folder } = await providerAt(await standIn(), {
      types: ['c6a.large', 'c7g.large', 'g6.xlarge'],
    })
    writeCloudState(folder, { images: { x64: 'ami-arm1' } })
    expect(await provider.catalog(signal)).toMatchObject({
      catalog: { types: [{ name: 'c7g.large' }] },
      problems: [{ text: expect.stringContaining('GPU drivers') }, { text: expect.stringContaining('is for arm64') }],
    })
    writeFileSync(folder.cloud, '{"version": 2}')
    expect(await provider.catalog(signal)).toMatchObject({
      catalog: { types: [] },
      problems: [{ text: expect.stringContaining('newer peerbatch') }],
    })
  })
})
