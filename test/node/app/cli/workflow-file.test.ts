import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { scratch } from '../../documents/scratch.ts'
import { peerbatch } from './in-process.ts'

async function dryRun(text: string, cwd = scratch()) {
  writeFileSync(join(cwd, 'job.yaml'), text)
  return peerbatch(cwd, 'submit', '--dry-run', '--json', 'job.yaml')
}

const steps = (...lines: string[]) =>
  `steps:\n${lines.map((line) => `  ${line.replace('{', '{ command: [x],')}\n`).join('')}`

test.each([
  [steps('a: { needs: [b] }', 'b: { needs: [a] }'), /:3:\d+: steps.b.needs\[0\]: .*cycle \(a needs b, b needs a\)/],
  [steps('a: { needs: [a] }'), /:2:\d+: .*cycle \(a needs a\)/],
  [steps('a: { }', 'b: { needs: [constructor] }'), /:3:\d+: .*no step named "constructor": the steps are a, b/],
  [steps('a: { }', 'b: { needs: a }'), /:3:\d+: steps.b.needs: expected a list/],
  [steps('a: { array: 1-2 }', 'b: { needs: [{ step: a, taskByTask: true }] }'), /:3:\d+: .*steps of one size/],
  [steps('a: { }', 'b: { needs: [{ step: a, previousRound: true }] }'), /:3:\d+: .*put both in one group/],
  [steps('a.b: { }'), /:2:3: .*a step's name is/],
  [steps('a: { deadline: 1h }'), /:2:\d+: steps.a.deadline: unknown field/],
  [steps('a: { inputs: [absent] }'), /:2:\d+: input .*absent: no such file/],
  ['steps:\n  a: { array: 1-2 }', /:2:3: steps.a.command: a step needs a command/],
  [`array: 1-2\n${steps('a: { }')}`, /:1:1: array: .*move it into a step/],
  [`${steps('a: { }')}repeat: { steps: [b], rounds: 2 }`, /:3:\d+: .*no step named "b"/],
  [`${steps('a: { array: 1-9999 }')}repeat: { steps: [a], rounds: 9999 }`, /tasks in all are more than/],
  [
    `${steps('a: { }', 'x: { needs: [a] }', 'b: { needs: [x] }')}repeat: { steps: [a, b], rounds: 2 }`,
    /cycle \(b needs x, x needs a\): .*repeat it with the group/,
  ],
])('refuses %j', async (text, message) => {
  expect(await dryRun(text)).toMatchObject({ status: 2, stderr: expect.stringMatching(message) })
})

test('a step has inputs of its own for each round, and the printed spec reads back as itself', async () => {
  const cwd = scratch()
  mkdirSync(join(cwd, 'seen'))
  for (const name of ['shared', 'seen/1', 'seen/2', 'seen/3']) writeFileSync(join(cwd, name), name)
  const both = steps('007: { array: 1-4 }', 'b: { needs: [007], inputs: ["seen/{round}"] }')
  const printed = JSON.parse((await dryRun(`inputs: [shared]\n${both}repeat: { steps: [b], rounds: 2 }`, cwd)).stdout)
  expect(printed).toMatchObject({
    taskCount: 6,
    spec: {
      inputs: [{ path: 'shared' }],
      steps: { b: { needs: [{ step: '007' }], inputs: [{ path: 'seen/1' }, { path: 'seen/2' }] } },
    },
  })
  expect(JSON.parse((await dryRun(JSON.stringify(printed.spec), cwd)).stdout)).toEqual(printed)
})
