/** Checks a new task for all that can be told without reading its image or inputs. */
import pMap from 'p-map'
import type { JobSpec } from '../../../protocols/job-spec.ts'
import type { TesInput, TesTask } from '../../../protocols/tes.ts'
import { plainPath } from '../../../protocols/tes-paths.ts'
import { EMPTY_SHA256 } from '../../../protocols/tree.ts'
import { InputError } from '../../base/errors.ts'
import { inField } from './failures.ts'
import type { Locations } from './locations.ts'
import { jobOf, type TaskImage } from './task-job.ts'

const CHECKED_AT_ONCE = 8

const NOT_PULLED_YET: TaskImage = {
  image: {
    name: '',
    arch: process.arch,
    tree: { sha256: EMPTY_SHA256, sizeBytes: 0, packedBytes: 0, unpackedBytes: 0 },
  },
  filledFolders: [],
  links: [],
}

/** The task's job, but for its images and inputs. */
export function outlineOfJob(task: TesTask): JobSpec {
  assertNoClash(task.inputs ?? [])
  return jobOf(
    { ...task, inputs: [] },
    task.executors.map(() => NOT_PULLED_YET),
    [],
  )
}

export async function assertReachable(
  { inputs = [], outputs = [], executors }: TesTask,
  locations: Locations,
): Promise<void> {
  const checkInput = ({ url, content, type }: TesInput, at: number): Promise<void> =>
    inField(`inputs[${at}].url`, async () => {
      if (content || !url) return
      if ((await locations.ofFile(url, 'read')).kind !== 'web' || type !== 'DIRECTORY') return
      throw new InputError('a web server lists no folders: name each file, or use s3://')
    })
  const options = { concurrency: CHECKED_AT_ONCE }
  await pMap(inputs, checkInput, options)
  await pMap(outputs, ({ url }, at) => inField(`outputs[${at}].url`, () => locations.ofFile(url, 'write')), options)
  await pMap(executors, ({ image }, at) => inField(`executors[${at}].image`, () => locations.ofImage(image)), options)
}

/** Snakemake may send one file both as content and by its address. Whether those two differ shows once they are read. */
function assertNoClash(inputs: TesInput[]): void {
  const sources = new Map<string, string | undefined>()
  for (const [at, { path, url, content }] of inputs.entries()) {
    const key = `${content ? 'content' : 'url'} ${plainPath(path)}`
    const source = content || url
    if (sources.has(key) && sources.get(key) !== source) {
      throw new InputError(`inputs[${at}].path: two different inputs would both be ${path}: rename one`)
    }
    sources.set(key, source)
  }
}
