/** Turns the layers of a Docker or OCI image into one tree. */
import { decompressed } from './decompress.ts'
import { checked } from './digest.ts'
import { ImageError } from './image-error.ts'
import type { ImageConfig } from './manifests.ts'
import { RootTree } from './root-tree.ts'
import { readTar } from './tar-entries.ts'
import { SizeCount, type Workspace } from './workspace.ts'

export interface UnpackedImage {
  tree: RootTree
  workdir?: string
  /** Is given the folder to which the tree has been written. */
  readVariables(root: string): Promise<Record<string, string>>
}

/** Each of `layers` gives the path of its file, once that is there. */
export async function flatten(
  { layerDigests, variables, workdir }: ImageConfig,
  layers: (() => Promise<string>)[],
  workspace: Workspace,
  onRead: (bytes: number) => void,
): Promise<UnpackedImage> {
  if (layers.length !== layerDigests.length) {
    throw new ImageError('its manifest and its config list different numbers of layers. Build the image again')
  }
  const count = new SizeCount()
  const tree = new RootTree(count)
  for (const [at, fileOf] of layers.entries()) {
    const what = `layer ${at + 1}`
    const chunks = checked(decompressed(await fileOf(), onRead), layerDigests[at] ?? '', what)
    tree.applyLayer(await readTar(chunks, what, workspace, count))
  }
  return { tree, workdir, readVariables: async () => variables }
}
