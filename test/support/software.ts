/** Packed trees for tests, made from lists of entries with no folder behind them. */
import { mkdirSync, writeFileSync } from 'node:fs'
import { dirname } from 'node:path'
import { blobPath } from '../../node/files/blob-path.ts'
import { encodePack, headOf } from '../../node/files/packs/pack-format.ts'
import { indexOf } from '../../node/files/packs/tree-index.ts'
import { foldersAbove } from '../../protocols/tree.ts'

export const DATE_MS = 1_600_000_000_123

/** One pack of these entries, in this order. A file has `content` in place of a size. */
export function packOf(members) {
  const contents = members.map(({ content }) => Buffer.from(content ?? ''))
  const entries = members.map(({ content, ...entry }, at) => ({
    modifiedMs: DATE_MS,
    ...(content !== undefined && { kind: 'file', sizeBytes: contents[at].length }),
    ...entry,
  }))
  return encodePack(Buffer.concat([headOf(entries), ...contents]))
}

/** Each path has its content, or `-> TARGET` for a link. Whatever starts with `#!`, or is not text, can be run. */
export async function treeOf(files) {
  const paths = [...new Set(Object.keys(files).flatMap((path) => [...foldersAbove(path), path]))]
  const inOrder = (path) => path.replaceAll('/', '\0')
  const members = paths
    .sort((a, b) => (inOrder(a) < inOrder(b) ? -1 : 1))
    .map((path) => {
      const content = files[path]
      if (content === undefined) return { path, kind: 'folder' }
      if (typeof content !== 'string') return { path, content, executable: true }
      if (content.startsWith('-> ')) return { path, kind: 'link', to: content.slice(3) }
      return { path, content, executable: content.startsWith('#!') }
    })
  const { pack, bytes } = await packOf(members)
  const index = indexOf([pack])
  return {
    tree: index.tree,
    blobs: [
      { blob: pack, bytes },
      { blob: index.tree, bytes: index.bytes },
    ],
  }
}

/** Puts the tree straight into a site's store. */
export async function storeTree(site, files) {
  const { tree, blobs } = await treeOf(files)
  for (const { blob, bytes } of blobs) {
    const path = blobPath(site.folder.blobs, blob.sha256)
    mkdirSync(dirname(path), { recursive: true })
    writeFileSync(path, bytes)
  }
  return tree
}

export async function uploadTree(client, files) {
  const { tree, blobs } = await treeOf(files)
  for (const { bytes } of blobs) await client.uploadBytes(bytes)
  return tree
}

/** A folder of software with one program, `greet`, which prints `words`. `withTree` stores or uploads it. */
export async function greeter(path, withTree, words = 'hello') {
  const tree = await withTree({ 'bin/greet': `#!/bin/sh\ncat '${path}/share/words'`, 'share/words': words })
  return { path, tree, searchPaths: { PATH: [`${path}/bin`] } }
}
