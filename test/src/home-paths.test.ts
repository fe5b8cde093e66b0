import { expect, test } from 'vitest'
import { OWN_CAPABILITIES, SAME_FILES } from '../../protocols/capabilities.ts'
import { JobSpec } from '../../protocols/job-spec.ts'
import { addCloud, federation, HOUR, MINUTE } from '../support/federation.ts'
import { step } from '../support/workflows.ts'

function submit({ sites: [home], world }, spec, fields) {
  const record = { id: 'job', user: 'owner', name: 'job', inputBytes: {}, submittedMs: world.nowMs }
  home.dispatch({ type: 'submit', job: { ...record, spec: JobSpec.parse(spec), ...fields } })
}

test("a job that names a path of its home's rents nothing, and goes only to peers that see the same files", () => {
  const net = federation([2, 8, { cpus: 2, capabilities: [...OWN_CAPABILITIES, SAME_FILES] }])
  const cloud = addCloud(net.sites[0])
  submit(net, step(MINUTE, { array: '1-100', budgetUsd: 20 }), { homePath: '/data/x', deadlineMs: 10 * MINUTE })
  net.runFor(HOUR)
  expect(net.runs).toHaveLength(100)
  expect(new Set(net.runs.map(({ site }) => site))).toEqual(new Set(['site-1', 'site-3']))
  expect(cloud.billUsd).toBe(0)
})

test('the other steps of its workflow travel', () => {
  const net = federation([1, 8])
  const steps = { a: step(MINUTE), b: step(MINUTE), c: step(MINUTE), d: step(MINUTE) }
  const homePathsOfSteps = ['b', 'd'].map((name) => [name, '/data/x'])
  submit(net, { steps }, { homePathsOfSteps })
  net.runFor(HOUR)
  const siteOf = Object.fromEntries(net.runs.map(({ launch, site }) => [launch.env.PEERBATCH_STEP, site]))
  expect(siteOf).toMatchObject({ b: 'site-1', c: 'site-2', d: 'site-1' })
})
