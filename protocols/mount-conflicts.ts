/** The rules that `mounts`, `cwd` and `deliver` have with the other fields of a job or step. */

import type { JobFields } from './job-fields.ts'
import { mountedPathOf, whyNoMountAt } from './mount-rules.ts'
import type { Conflict } from './steps.ts'
import { foldersAbove, isFolder, isLink } from './tree.ts'

type Fields = Pick<
  JobFields,
  'mounts' | 'cwd' | 'deliver' | 'workdir' | 'inputs' | 'image' | 'software' | 'datasets' | 'resources'
>

export function* mountConflicts(spec: Fields): Generator<Conflict> {
  const { mounts = {}, cwd, image, software = [], datasets = [], inputs } = spec
  for (const field of ['mounts', 'cwd', 'deliver'] as const) {
    if (spec.workdir && spec[field]) {
      return yield [
        [field],
        `a task with workdir runs in place, and has no folder of its own: remove ${field}, or workdir`,
      ]
    }
  }
  if (cwd && !image && mountedPathOf(cwd, mounts) === undefined) {
    yield [['cwd'], `no site would have ${cwd}: add it to mounts, as in { ${cwd}: . }`]
  }
  if (Object.keys(mounts).length === 0) return
  if ((spec.resources.nodes ?? 1) > 1) {
    yield [['mounts'], "only one of a task's machines would have its mounts: leave them out, or ask for one machine"]
  }
  const files = new Map(inputs.filter((input) => !isFolder(input)).map((input) => [input.path, input]))
  for (const [target, source] of Object.entries(mounts)) {
    const place = ['mounts', target]
    const why = whyNoMountAt(target, { hasImage: image !== undefined })
    if (why) yield [place, `${why}: name another path`]
    if (software.some(({ path, partial }) => path === target && !partial)) {
      yield [place, `${target} is also software, which is read-only: leave out one of the two`]
    }
    const onTheWay = foldersAbove(source).find((path) => files.has(path) || datasets.includes(path))
    if (onTheWay) yield [place, `${onTheWay} is not a plain folder, so nothing in it can be mounted: mount it whole`]
    if (isLink(files.get(source) ?? { path: source })) yield [place, `${source} is a link: mount what it points to`]
  }
}
