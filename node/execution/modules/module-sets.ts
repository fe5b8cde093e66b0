/** Loads a task's modules. A batch script loads its own as it goes, so each list that it may have is worked out. */
import type { Launch } from '../../../protocols/worker.ts'
import { type LoadedModules, loadInSteps, loadModules, NO_MODULES } from './loading.ts'

/** `setup` is a batch runner's. What it resolves to is loaded when the task starts. */
export async function loadModulesOf(launch: Launch, setup?: string): Promise<LoadedModules | undefined> {
  const { modules = [] } = launch
  const lists = launch.batchScript?.standIns?.moduleSets
  if (!lists) return modules.length > 0 ? loadModules(modules, setup) : undefined
  // Only `modules` was matched against what this site lends.
  const unnamed = lists.flat().find((name) => !modules.includes(name))
  if (unnamed) throw new Error(`cannot load the module ${unnamed}: the job's \`modules\` does not name it`)
  const sets: LoadedModules[] = []
  for (const names of lists) {
    // One login shell serves all the lists with which a longer one starts.
    const extended = lists.filter((other) => names.every((name, at) => other[at] === name))
    const longest = extended.reduce((one, other) => (other.length > one.length ? other : one))
    sets.push((names.length > 0 && (await loadInSteps(longest, setup))[names.length - 1]) || NO_MODULES)
  }
  return { ...(sets[0] ?? NO_MODULES), needed: [...new Set(sets.flatMap(({ needed }) => needed))], sets }
}
