/** What needs neither root nor bubblewrap. The rest is in test/real/isolation.test.ts. */
import { describe, expect, test } from 'vitest'
import { isolatesEnough } from '../../../../node/execution/probe/remote-isolation.ts'
import { IsolationConfig } from '../../../../protocols/isolation.ts'
import { PLAIN_LAUNCH, startRunner } from '../../runners/test-runner.ts'

test("a worker that was told of no isolation runs nobody's task but the owner's", async () => {
  const site = await startRunner()
  for (const origin of [
    { site: 'elsewhere', user: 'owner', isGuest: true },
    { site: 'lab', user: 'ada', isGuest: false },
  ]) {
    const outcome = await site.run({ script: 'echo ran > "$OUT/ran"', origin })
    expect(outcome).toMatchObject({ result: 'fault', reason: expect.stringContaining('cannot isolate') })
  }
  expect(site.lines('ran')).toEqual([])
})

test.each([
  [{ kind: 'bubblewrap', network: true }, ['bubblewrap']],
  [{ network: false }, ['bubblewrap']],
  ['account', ['bubblewrap', 'account']],
  [{}, ['bubblewrap', 'account', 'none']],
  ['none', ['bubblewrap', 'account', 'none', undefined]],
])('a site with the isolation %j sends guests only to workers with %j', (config, kinds) => {
  const offers = ['bubblewrap', 'account', 'none', undefined]
  expect(offers.filter((offered) => isolatesEnough(offered, IsolationConfig.parse(config)))).toEqual(kinds)
})

describe.runIf(process.platform === 'linux')('a task with no isolation', () => {
  const asking = (resources) => ({ ...PLAIN_LAUNCH.resources, ...resources })

  test('is held to the memory that it asked for, and its neighbour carries on', async () => {
    const site = await startRunner()
    const resources = asking({ memoryMiB: 32 })
    const neighbour = site.launch({ script: 'until [ -e "$OUT/go" ]; do sleep 0.05; done', resources })
    const hog = await site.run({ script: 'head -c 64M /dev/zero | tail -c 64M | sleep 600', resources })
    expect(hog).toMatchObject({ result: 'failed', reason: 'memory limit of 32 MiB reached' })
    await site.run({ script: 'touch "$OUT/go"' })
    expect((await site.ended(neighbour)).result).toBe('succeeded')
  })

  test("is kept to the CPUs that it asked for, unless it is the owner's", async () => {
    const site = await startRunner()
    const count = 'taskset -cp $$ | grep -c "[0-9][,-]"'
    const origin = { site: 'elsewhere', user: 'owner', isGuest: true }
    const isolation = { ...IsolationConfig.parse('none'), hidden: [] }
    const guests = await site.run({ script: `while ${count}; do sleep 0.05; done`, origin, isolation })
    const owners = await site.run({ script: `sleep 0.5; ${count}` })
    expect([guests.result, site.text(owners.stdout)]).toEqual(['succeeded', '1\n'])
  })

  test('is held to the disk that it asked for, beyond its inputs', async () => {
    const site = await startRunner()
    const launch = { inputs: [site.input('in', 'x'.repeat(2 ** 21))], resources: asking({ diskMiB: 1 }) }
    expect((await site.run({ ...launch, script: 'head -c 500000 in > out' })).result).toBe('succeeded')
    expect((await site.run({ ...launch, script: 'cp in "$TMPDIR"' })).reason).toBe('disk limit of 1 MiB reached')
  })
})
