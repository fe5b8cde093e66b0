/** Random trees, and how to put one on disk and read it back, without the product's own code. */
import {
  chmodSync,
  lstatSync,
  lutimesSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs'
import { join, posix } from 'node:path'
import fc from 'fast-check'

const ODD = [
  ' a ',
  '-rf',
  '*',
  '[x]',
  '{index}',
  '$(id)',
  'a\nb',
  '"',
  "'",
  '\\',
  'é',
  'e\u0301',
  '名',
  '🙂',
  '...',
  '.h',
  'A',
  'a',
]
const name = fc.oneof(fc.constantFrom(...ODD), fc.stringMatching(/^[a-z]{1,6}$/))
const seconds = fc
  .integer({ min: 0, max: 2 ** 31 - 1 })
  .chain((whole) => fc.constantFrom(whole, whole + 0.5, whole + 0.125))
const mode = (least) => fc.integer({ min: 0, max: 0o777 }).map((bits) => bits | least)
const file = fc.record({ content: fc.string(), mode: mode(0o400), seconds })
const link = fc.record({ target: fc.nat(), seconds })
const folder = (depth) => {
  const inner = fc.oneof(file, link, ...(depth > 0 ? [folder(depth - 1)] : []))
  const entries = fc.uniqueArray(fc.tuple(name, inner), { selector: ([one]) => one, maxLength: 6 })
  return fc.record({ entries, mode: mode(0o500), seconds })
}

export const trees = folder(3)

/** Each link points to some path of the tree, or to one that is missing. */
export function plant(root, tree) {
  const paths = (node, at) => [at, ...(node.entries ?? []).flatMap(([one, inner]) => paths(inner, `${at}/${one}`))]
  const targets = [...paths(tree, root), `${root}/missing`]
  const make = (node, path) => {
    if (node.entries) {
      mkdirSync(path)
      for (const [one, inner] of node.entries) make(inner, join(path, one))
    } else if ('content' in node) writeFileSync(path, node.content)
    else symlinkSync(posix.relative(posix.dirname(path), targets[node.target % targets.length]) || '.', path)
    if (node.mode) chmodSync(path, node.mode)
    lutimesSync(path, node.seconds, node.seconds)
  }
  make(tree, root)
}

export function survey(path) {
  const stats = lstatSync(path, { bigint: true })
  const microseconds = Number(stats.mtimeNs / 1000n)
  if (stats.isSymbolicLink()) return { link: readlinkSync(path), microseconds }
  const common = { mode: (stats.mode & 0o7777n).toString(8), microseconds }
  if (stats.isFile()) return { ...common, content: readFileSync(path, 'utf8') }
  return { ...common, entries: Object.fromEntries(readdirSync(path).map((one) => [one, survey(join(path, one))])) }
}
