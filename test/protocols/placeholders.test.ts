// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are shell texts
import { expect, test } from 'vitest'
import { JobSpec } from '../../protocols/job-spec.ts'
import { federation, MINUTE } from '../support/federation.ts'

const SEEDS = { sweep: { seed: ['1', '2'] } }
const sh = (text) => ({ command: ['sh', '-c', text] })
const problems = (spec) =>
  JobSpec.safeParse(spec).error?.issues.map(({ path, message }) => `${path.join('.')}: ${message}`)

test.each([
  [{ array: '12,22', ...sh('echo "${index}"') }, /^command.2: .* write \{index\} for the task's value/],
  [{ ...SEEDS, ...sh('true'), env: { A: '${seed}' } }, /^env.A: .* write \{seed\}/],
  [{ ...SEEDS, ...sh('echo $seed') }, /^command.2: \$seed is not set .* \$PEERBATCH_PARAM_SEED/],
  [{ ...SEEDS, script: 'echo "{seed}"' }, /^script: .* "\$PEERBATCH_PARAM_SEED"/],
  [{ ...SEEDS, script: 'echo "${seed}"' }, /^script: .* "\$PEERBATCH_PARAM_SEED"/],
  [{ ...SEEDS, script: 'echo "{seed}" > out', outputs: ['{seed}'] }, /^script: /],
  [{ array: '1-2', script: 'echo {index}' }, /^script: .* "\$PEERBATCH_TASK_INDEX"/],
  [{ sweep: { Rate: ['1'] }, ...sh('echo {rate}') }, /^command.2: \{rate\} is no placeholder.* write \{Rate\}/],
  [{ ...SEEDS, ...sh('echo "seed=$seed" > out-{seed}') }, /^command.2: \$seed is not set/],
  [{ array: '1-2', ...sh('echo ${index:-0} > out-{index}') }, /^command.2: \$index is not set/],
  [{ ...SEEDS, env: { S: '{seed}' }, script: 'echo "seed=${seed}"' }, /^script: \$seed is not set/],
  [{ ...SEEDS, ...sh('echo {sed}') }, /^command.2: \{sed\} is no placeholder/],
  [{ ...SEEDS, ...sh('echo {seed} {seed:03d}') }, /^command.2: \{seed:03d\} would not be filled in/],
  [{ steps: { a: { ...SEEDS, script: 'echo {seed}' } } }, /^steps.a.script: /],
])('a spelling that would give tasks a wrong value is refused: %j', (spec, problem) => {
  expect(problems(spec)).toEqual([expect.stringMatching(problem)])
})

test.each([
  sh('echo "${index}"'),
  { ...SEEDS, ...sh('seed={seed}; echo ${{seed}} ${HOME}') },
  { ...SEEDS, script: 'python3 -c \'import os; seed = os.environ["PEERBATCH_PARAM_SEED"]; print(f"{seed}")\'' },
  { ...SEEDS, env: { seed: '{seed}' }, script: 'echo ${seed}' },
  { ...SEEDS, ...sh("Rscript -e 'print(runs$seed)' {seed}") },
  { ...SEEDS, command: ['Rscript', '-e', 'print(runs$seed)', '{seed}'] },
  { ...SEEDS, command: ['python3', '-c', 'seed = {seed}; print(f"{seed:03d}")'] },
  { array: '1-2', script: 'for index in 1 2; do echo ${index}; done' },
])('a spelling that works is accepted: %j', (spec) => {
  expect(problems(spec)).toBeUndefined()
})

test.each([
  [{}, 'f"{index}" {{index}} {a}', 'f"{index}" {{index}} {a}'],
  [{ array: '7' }, '{index} {{index}} {{{index}}} {{a}}', '7 {index} {{index}} {{a}}'],
  [{ sweep: { a: ['{index}'] } }, '{a} {{a}} {index}', '{index} {a} 0'],
])('with %j, a task is given %s as %s', (tasks, typed, given) => {
  const net = federation([1])
  const job = net.submit(0, { ...tasks, command: ['sleep', '1', typed], env: { TEXT: typed } })
  net.runFor(MINUTE)
  expect(job.runs().map(({ launch }) => [launch.command[2], launch.env.TEXT])).toEqual([[given, given]])
})
