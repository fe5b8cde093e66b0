/** The README and the pages of docs/, as the tests of the manual read them. */
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { globSync } from 'glob'

export const ROOT = fileURLToPath(new URL('../..', import.meta.url))

const FENCE = /^( *)```(\w*)\n(.*?)^ *```$/gms

export function readPage(path: string) {
  const text = readFileSync(join(ROOT, path), 'utf8')
  const prose = text.replace(FENCE, '')
  const blocks = [...text.matchAll(FENCE)].map(({ 1: indent, 2: language, 3: code, index }) => ({
    place: `${path}:${text.slice(0, index).split('\n').length}`,
    heading: [...text.slice(0, index).matchAll(/^## (.*)/gm)].at(-1)?.[1],
    language,
    code: code.replace(new RegExp(`^${indent}`, 'gm'), ''),
  }))
  const spans = [...prose.matchAll(/`([^`]+)`/g)].map(([, span]) => span.replace(/\s+/g, ' '))
  return { path, text, prose, blocks, spans }
}

export const PAGES = ['README.md', ...globSync('docs/**/*.md', { cwd: ROOT }).sort()].map(readPage)

export function blocksIn(...languages: string[]) {
  return PAGES.flatMap(({ blocks }) => blocks.filter(({ language }) => languages.includes(language)))
}
