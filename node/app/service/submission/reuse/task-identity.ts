/** What decides a task's result, as a hash: two tasks with the same one do the same work. */
import type { InputEntry } from '../../../../../protocols/files.ts'
import type { JobSpec } from '../../../../../protocols/job-spec.ts'
import { textsOf } from '../../../../../protocols/placeholders.ts'
import { describeBatchScript } from '../../../../../src/model/jobs/batch-script.ts'
import { JobInputs, sized } from '../../../../../src/model/jobs/inputs.ts'
import { fillIn, type Parameters, TaskList, textsToFillIn } from '../../../../../src/model/jobs/parameters.ts'
import { sha256Of } from '../../../../files/hash-file.ts'

/** These say only where, when and with how much a task runs. Any other field counts, a future one too. */
const SCHEDULING = new Set(
  `name size maxParallel retries whenUnreachable placement project after deadline budgetUsd goal siteCaps notify
   resources batch grace checkpoint`.split(/\s+/),
)
/** These count by what they come to for one task. */
const FOR_EACH_TASK = new Set(['array', 'sweep', 'inputs', 'command', 'env', 'outputs'])

/** For a job without steps, or one round of a step. */
export class TaskIdentities {
  readonly spec: JobSpec
  readonly list: TaskList
  readonly #round: Parameters
  readonly #inputs: JobInputs
  readonly #texts: string[]
  readonly #common: string
  readonly #sharedInputs: bigint

  constructor(spec: JobSpec, round?: number) {
    const env = Object.fromEntries(Object.entries(spec.env).sort(byName))
    const { command, outputs } = spec
    const fields = Object.entries(spec).filter(([name]) => !SCHEDULING.has(name) && !FOR_EACH_TASK.has(name))
    const given = fields.filter(([, value]) => value !== undefined && !(Array.isArray(value) && value.length === 0))
    this.spec = spec
    this.list = new TaskList(spec)
    this.#round = round === undefined ? {} : { round: String(round) }
    this.#inputs = new JobInputs(sized(spec.inputs, {}))
    this.#texts = textsOf(textsToFillIn({ ...spec, env }))
    this.#common = hashOf([Object.fromEntries(given), command?.length, Object.keys(env), outputs?.length])
    this.#sharedInputs = sumOf(this.#inputs.shared)
  }

  /** Its command, variables and outputs, filled in, and its values. */
  textsOf(task: number): string[] {
    const [index, parameters] = [this.list.indexOf(task), this.#parametersOf(task)]
    return [
      ...this.#texts.map((text) => fillIn(text, index, parameters)),
      ...Object.entries(parameters).sort(byName).flat(),
    ]
  }

  /** `readsRange` says that it reads the first and last index or the count, which a batch script is told. */
  of(task: number, readsRange: boolean): string {
    const { array, batchScript } = this.spec
    const index = this.list.indexOf(task)
    const inputs = this.#sharedInputs + sumOf(this.#inputs.ownOf(index, this.#parametersOf(task)))
    const range = readsRange && describeBatchScript(this.spec, '', this.list)?.indexes
    // Only its index tells a task of an array from the others.
    return hashOf([this.#common, this.textsOf(task), String(inputs), array || batchScript ? index : null, range])
  }

  #parametersOf(task: number): Parameters {
    return { ...this.list.parametersOf(task), ...this.#round }
  }
}

/** A sum is the same in any order. A file that was only touched is the same file. */
function sumOf(inputs: InputEntry[]): bigint {
  return inputs.reduce((sum, { path, sha256, link, mode = 0, executable }) => {
    return sum + BigInt(`0x${hashOf([path, sha256, link, executable === true || (mode & 0o100) > 0])}`)
  }, 0n)
}

function byName([a]: [string, unknown], [b]: [string, unknown]): number {
  return a < b ? -1 : 1
}

function hashOf(value: unknown): string {
  const inOrder = (_name: string, part: unknown): unknown =>
    part && typeof part === 'object' && !Array.isArray(part)
      ? Object.fromEntries(Object.entries(part).sort(byName))
      : part
  return sha256Of(JSON.stringify(value, inOrder))
}
