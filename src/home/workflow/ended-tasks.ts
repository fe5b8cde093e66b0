/** Ended tasks are only on disk, so a workflow asks for those whose outputs it must hand on. */
import type { EndedTask, TaskRange } from '../../model/records/home.ts'
import type { Home } from '../state/home.ts'
import type { Workflow } from '../state/workflow.ts'

/** How many tasks one read covers. */
export const TASKS_PER_READ = 1_000

/** `onRead` gets, for each range, those of its tasks that have ended. It is not called once a retry has outdated them. */
export function read(
  home: Home,
  workflow: Workflow,
  ranges: TaskRange[],
  onRead: (ended: EndedTask[][]) => void,
): void {
  const { epoch } = workflow
  const ticket = ++home.lastRead
  home.reads.set(ticket, (ended) => {
    if (workflow.epoch !== epoch) return
    for (const { site, outputs } of ended.flat()) if (site) workflow.fileLocations.madeAt(site, outputs)
    onRead(ended)
    home.changedWorkflows.add(workflow)
  })
  home.context.effects.actions.push({ type: 'read', ticket, ranges })
}

export function onRead(home: Home, ticket: number, ended: EndedTask[][]): void {
  home.reads.get(ticket)?.(ended)
  home.reads.delete(ticket)
}
