/** From a job's software and image as they were written, to the packed trees that its spec names. */
import { statSync } from 'node:fs'
import { resolve } from 'node:path'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import type { Image, PackedTree, Software } from '../../../../protocols/software.ts'
import { counted, formatSize } from '../../../../protocols/units.ts'
import { InputError } from '../../../base/errors.ts'
import type { Client } from '../../client/index.ts'
import { withHome } from '../home-path.ts'
import { note } from '../output.ts'
import { folderEntries } from './folder-entries.ts'
import { bytesOf, takeSnapshot } from './snapshot.ts'
import type { SoftwareRequest, Written } from './software-request.ts'
import { userCache } from './user-cache.ts'

type Packed = Pick<JobSpec, 'software' | 'image'>

export async function packSoftware(
  requests: SoftwareRequest[],
  client: Client | undefined,
): Promise<[SoftwareRequest, Packed][]> {
  const packed: [SoftwareRequest, Packed][] = []
  for (const request of requests) {
    const image = request.image && (await packImage(request.image, client))
    const software = request.software && (await packFolders(request.software, client))
    packed.push([request, { software, image }])
  }
  return packed
}

async function packFolders(
  { value, folder, place }: Written<(string | Software)[]>,
  client: Client | undefined,
): Promise<Software[]> {
  const software: Software[] = []
  for (const entry of value.filter((entry) => entry !== 'none')) {
    if (typeof entry !== 'string') {
      software.push(entry)
      continue
    }
    const path = resolve(folder, withHome(entry))
    if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) {
      throw new InputError(`${place}: there is no folder ${path}: check the path`)
    }
    software.push({ path, tree: await pack(path, path, client), searchPaths: { PATH: [`${path}/bin`] } })
  }
  return software
}

async function packImage({ value, folder }: Written<string | Image>, client: Client | undefined): Promise<Image> {
  if (typeof value !== 'string') return value
  const { obtainImage } = await import('./images/obtain-image.ts')
  const options = { folder, cache: userCache('images'), onProgress: (): void => {} }
  const { root, variables, arch } = await obtainImage(withHome(value), options)
  return { name: value, tree: await pack(root, value, client), variables, arch }
}

function pack(root: string, name: string, client: Client | undefined): Promise<PackedTree> {
  const entries = folderEntries(root)
  note(`${name} travels with the job: ${counted(entries.length, 'file')}, ${formatSize(bytesOf(entries))}`)
  return takeSnapshot(root, entries, { client, onProgress: (): void => {} })
}
