/** How the steps of a workflow hang together: their needs, their repetition, and the order that follows. */
import { z } from 'zod'
import { TreeEntry } from './files.ts'
import { LIMITS } from './limits.ts'
import { Scalar } from './notation.ts'
import { firstFew } from './units.ts'

/** It names a folder, where a dot would set off the round. */
export const StepName = z
  .string()
  .regex(/^[A-Za-z0-9][\w-]{0,99}$/, "a step's name is up to 100 letters, digits, dashes and underscores")

const NeedFields = z.strictObject({
  step: Scalar.describe('Its name'),
  taskByTask: z.boolean().optional().describe('Each task needs only the task in the same position, not all'),
  previousRound: z.boolean().optional().describe('Of a step that is repeated with this one. The first round has none'),
  files: z
    .array(Scalar.pipe(TreeEntry.shape.path))
    .max(LIMITS.inputFilesPerJob)
    .optional()
    .describe('The files and folders to take from each needed task. Default: all that it made'),
})
export type Need = z.infer<typeof NeedFields>

export const Needs = z
  .array(
    z.union([Scalar.transform((step): Need => ({ step })), NeedFields], {
      error: "expected a step's name, or { step, taskByTask, previousRound, files }",
    }),
    { error: ({ code }) => (code === 'invalid_type' ? 'expected a list, as in [prepare]' : undefined) },
  )
  .max(LIMITS.stepsPerJob)

const Group = z.strictObject({
  steps: z.array(Scalar, { error: 'expected a list, as in [forecast, analyse]' }).min(1).describe('Their names'),
  rounds: z.int().positive({ abort: true }).max(LIMITS.stepsPerJob).describe('How many times they run'),
})

export const Repeat = z.union([Group.transform((group) => [group]), z.array(Group).max(LIMITS.stepsPerJob)], {
  error: 'expected { steps: [NAME, ...], rounds: N }, or a list of such groups',
})

export interface Graph {
  steps?: Record<string, { needs: Need[] }>
  repeat?: z.infer<typeof Repeat>
}

/** Steps that are repeated together, or a step by itself. Each comes after those that it needs in the same round. */
export interface Block {
  steps: string[]
  /** Absent unless it is repeated. */
  rounds?: number
}

export type Conflict = [path: (string | number)[], message: string]

const NAMES_LISTED = 12
/** Each message lists the steps, which takes as long as there are steps. */
const MISNAMED_TOLD = 10

/** What keeps `blocksOf` from working: unknown names first, and only then cycles. */
export function* graphConflicts(graph: Graph): Generator<Conflict> {
  const misnamed: Conflict[] = []
  for (const conflict of nameConflicts(graph)) if (misnamed.push(conflict) === MISNAMED_TOLD) break
  if (misnamed.length > 0) return yield* misnamed
  const order = sortSteps(graph)
  if ('cycle' in order) return yield cycleConflict(graph, order.cycle)
  let stages = 0
  let needs = 0
  for (const block of order.blocks) {
    const { first, last } = seamOf(graph, block)
    const written = block.steps.reduce((sum, step) => sum + needsOf(graph, step).length, 0)
    stages += (block.rounds ?? 1) * block.steps.length
    needs += (block.rounds ?? 1) * (written + first.length * last.length)
  }
  const where = [graph.repeat ? 'repeat' : 'steps']
  if (stages > LIMITS.stepsPerJob) {
    yield [where, `${stages} steps, with their rounds, are more than the ${LIMITS.stepsPerJob} of one job: split it`]
  } else if (needs > LIMITS.needsPerJob) {
    yield [where, `${needs} needs, with their rounds, are more than the ${LIMITS.needsPerJob} of one job: use arrays`]
  }
}

function* nameConflicts({ steps = {}, repeat = [] }: Graph): Generator<Conflict> {
  const unknown = (name: string): string =>
    `there is no step named "${name}": the steps are ${firstFew(Object.keys(steps), NAMES_LISTED)}`
  const groupOf = new Map<string, number>()
  for (const [group, { steps: names }] of repeat.entries()) {
    for (const [at, name] of names.entries()) {
      const path = ['repeat', group, 'steps', at]
      if (!Object.hasOwn(steps, name)) yield [path, unknown(name)]
      else if (groupOf.has(name)) yield [path, `${name} is repeated already: name each step once`]
      groupOf.set(name, group)
    }
  }
  for (const [name, { needs }] of Object.entries(steps)) {
    const seen = new Set<string>()
    for (const [at, { step, previousRound }] of needs.entries()) {
      const path = ['steps', name, 'needs', at]
      if (!Object.hasOwn(steps, step)) yield [path, unknown(step)]
      else if (seen.has(step)) yield [path, `${name} needs ${step} twice, and has one folder for it: keep one`]
      else if (previousRound && (!groupOf.has(name) || groupOf.get(name) !== groupOf.get(step))) {
        yield [path, `${step} has no previous round for ${name}: put both in one group under repeat`]
      }
      seen.add(step)
    }
  }
}

function cycleConflict(graph: Graph, cycle: Link[]): Conflict {
  const { step, at } = cycle.at(-1) as Link
  const neededBy = (link: Link): string | undefined => needsOf(graph, link.step)[link.at]?.step
  const links = cycle.map((link) => `${link.step} needs ${neededBy(link)}`)
  const needed = new Set(cycle.map(neededBy))
  const isClosed = cycle.every((link) => needed.has(link.step))
  const fix = isClosed
    ? 'remove one of these needs; for a loop, use repeat'
    : 'a step outside a repeated group runs before its first round or after its last, so repeat it with the group'
  return [['steps', step, 'needs', at], `the steps form a cycle (${firstFew(links, NAMES_LISTED)}): ${fix}`]
}

/** Of the steps that are repeated. */
export function roundsOf({ repeat = [] }: Graph): Map<string, number> {
  return new Map(repeat.flatMap(({ steps, rounds }) => steps.map((step) => [step, rounds] as const)))
}

export function needsOf({ steps }: Graph, step: string): Need[] {
  return steps?.[step]?.needs ?? []
}

/** Stages are numbered, and so stored, in this order: it must never change for a given graph. */
export function blocksOf(graph: Graph): Block[] {
  const order = sortSteps(graph)
  if ('cycle' in order) throw new RangeError('a graph with a cycle has no order')
  return order.blocks
}

/** Unless a group says what it needs of the previous round, its first steps need all of its last. */
export function seamOf(graph: Graph, { steps, rounds }: Block): { first: string[]; last: string[] } {
  const needs = rounds === undefined ? [] : steps.flatMap((step) => needsOf(graph, step))
  if (rounds === undefined || needs.some((need) => need.previousRound)) return { first: [], last: [] }
  const inside = new Set(steps)
  const needed = new Set(needs.map((need) => need.step))
  return {
    first: steps.filter((step) => !needsOf(graph, step).some((need) => inside.has(need.step))),
    last: steps.filter((step) => !needed.has(step)),
  }
}

/** A need, by its step and its position there. */
interface Link {
  step: string
  at: number
}

function sortSteps(graph: Graph): { blocks: Block[] } | { cycle: Link[] } {
  const linksOf = (step: string): (Link & { to: string })[] =>
    needsOf(graph, step)
      .map((need, at) => (need.previousRound ? undefined : { step, at, to: need.step }))
      .filter((link) => link !== undefined)
  const steps = depthFirst(Object.keys(graph.steps ?? {}), linksOf)
  if ('cycle' in steps) return steps
  if (!graph.repeat) return { blocks: steps.order.map((step) => ({ steps: [step] })) }

  const blockOf = new Map<string, Block>(steps.order.map((step) => [step, { steps: [] }]))
  for (const { steps: names, rounds } of graph.repeat) {
    const block = { steps: [], rounds }
    for (const name of names) blockOf.set(name, block)
  }
  for (const step of steps.order) blockOf.get(step)?.steps.push(step)
  const blocks = depthFirst([...new Set(blockOf.values())], (block) =>
    block.steps
      .flatMap(linksOf)
      .map((link) => ({ ...link, to: blockOf.get(link.to) as Block }))
      .filter(({ to }) => to !== block),
  )
  return 'cycle' in blocks ? blocks : { blocks: blocks.order }
}

/** Each node after those that it links to, and otherwise as given. A long chain would overflow a recursion. */
function depthFirst<T>(nodes: T[], linksOf: (node: T) => (Link & { to: T })[]): { order: T[] } | { cycle: Link[] } {
  const done = new Set<T>()
  const path: { node: T; links: (Link & { to: T })[]; next: number }[] = []
  const depths = new Map<T, number>()
  const enter = (node: T): void => {
    if (!done.has(node)) depths.set(node, path.push({ node, links: linksOf(node), next: 0 }) - 1)
  }
  for (const root of nodes) {
    enter(root)
    for (let top = path.at(-1); top; top = path.at(-1)) {
      const link = top.links[top.next++]
      if (!link) {
        done.add(top.node)
        depths.delete(top.node)
        path.pop()
      } else if (depths.has(link.to)) {
        return { cycle: path.slice(depths.get(link.to)).map(({ links, next }) => links[next - 1] as Link) }
      } else enter(link.to)
    }
  }
  return { order: [...done] }
}
