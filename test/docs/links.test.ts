/** The manual points only at what exists, and every page can be found. */
import { existsSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { PAGES, ROOT, readPage } from './manual.ts'

/** As GitHub makes them. */
function anchorsOf(path: string) {
  const headings = [...readPage(path).prose.matchAll(/^#+ (.*)/gm)].map(([, heading]) => heading)
  return headings.map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  )
}

function linksOf({ path, prose }) {
  return [...prose.matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, file, anchor]) => ({
    from: path,
    to: file ? join(dirname(path), file) : path,
    anchor,
  }))
}

test('every link leads to a file, and to a heading in it', () => {
  const isBroken = ({ to, anchor }) => !existsSync(join(ROOT, to)) || (anchor && !anchorsOf(to).includes(anchor))
  expect(PAGES.flatMap(linksOf).filter(isBroken)).toEqual([])
})

test('every path of the source that a page names exists', () => {
  const named = PAGES.flatMap(({ path, spans }) =>
    spans.filter((span) => /^(protocols|src|node|testnet|test|examples)\/[\w./-]*$/.test(span)).map((to) => [path, to]),
  )
  expect(named.filter(([, to]) => !existsSync(join(ROOT, to)))).toEqual([])
})

test('the README leads to every page', () => {
  const listed = new Set(['README.md', ...linksOf(readPage('README.md')).map(({ to }) => to)])
  expect(PAGES.map(({ path }) => path).filter((path) => !listed.has(path))).toEqual([])
})
