/** A user's folder, home and image cache, for one test. */
import {
  existsSync,
  lstatSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  writeFileSync,
} from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, vi } from 'vitest'
import { type ImageOptions, obtainImage } from '../../node/app/software/images/obtain-image.ts'
import { buildImage, file, type Member, ociMembers, tarOf } from './image-files.ts'

/** The least that an image must have. `contentsOf` leaves it out. */
export const BASE = [file('bin/sh', '', 0o755), file('bin/env', '', 0o755)]

export function newDesk() {
  const dir = mkdtempSync(join(tmpdir(), 'peerbatch-'))
  onTestFinished(() => {
    vi.unstubAllEnvs()
    rmSync(dir, { recursive: true })
  })
  for (const name of ['HOME', 'XDG_RUNTIME_DIR']) vi.stubEnv(name, dir)
  for (const name of ['DOCKER_CONFIG', 'REGISTRY_AUTH_FILE', 'XDG_CONFIG_HOME']) vi.stubEnv(name, undefined)
  const cache = join(dir, 'cache')
  const cached = () => (existsSync(cache) ? readdirSync(cache).sort() : [])
  const obtain = (reference: string, options: Partial<ImageOptions> = {}) =>
    obtainImage(reference, { folder: dir, cache, onProgress() {}, onRemark() {}, ...options })
  let files = 0
  function write(bytes: Buffer | string, name = `image${files++}.tar`) {
    writeFileSync(join(dir, name), bytes)
    return name
  }
  return {
    dir,
    cache,
    cached,
    obtain,
    write,
    /** Resolves to the name of an OCI archive of these layers, over `BASE`. */
    async save(...layers: (Member[] | Buffer)[]) {
      return write(await tarOf(ociMembers({ 1: await buildImage([BASE, ...layers]) })))
    },
    /** The image is bad input, and leaves nothing in the cache. */
    async refuses(reference: string, words: string | RegExp, options: Partial<ImageOptions> = {}) {
      const before = cached()
      const error = await obtain(reference, options).catch((thrown) => thrown)
      expect(error.message).toMatch(words)
      expect(error.message).toContain(`cannot use the image ${reference}: `)
      expect(error.name).toBe('InputError')
      expect(cached()).toEqual(before)
    },
  }
}

/** A file's text, `-> TARGET` for a link, and `/` for an empty folder. */
export function contentsOf(root: string, below = ''): Record<string, string> {
  const path = join(root, below)
  const stats = lstatSync(path)
  if (stats.isSymbolicLink()) return { [below]: `-> ${readlinkSync(path)}` }
  if (!stats.isDirectory()) return { [below]: stats.isFile() ? readFileSync(path, 'utf8') : 'special' }
  const names = readdirSync(path).filter((name) => join(below, name) !== 'bin')
  if (names.length === 0 && below) return { [below]: '/' }
  return Object.assign({}, ...names.map((name) => contentsOf(root, join(below, name))))
}
